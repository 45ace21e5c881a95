"""Requests that a given model can answer: for `/docs`, for the demo's `curl` line, and for warming up."""

from statistics import median
from typing import Any

from bidcast.predictor import Predictor


def flat(predictor: Predictor, known_values: bool = True) -> dict[str, Any]:
    """A body for `/v1/predict`. Without `known_values` it shows nothing from the training log."""
    price = _typical_price(predictor) if known_values else 1.0
    response = predictor.manifest.response
    value = {"cpm": 2 * price}
    if response and known_values:
        task, rate = next(iter(response.rates.items()))
        value = {task: _rounded(2 * price / (1000 * rate))}
    return {
        "id": "r-1",
        "floor": _rounded(price / 10),
        "features": _features(predictor, "request", known_values),
        "bids": [price / 2, price, 2 * price],
        "candidates": [{"id": "a", "features": _features(predictor, "ad", known_values), "value": value}],
    }


def openrtb(predictor: Predictor, known_values: bool = True) -> dict[str, Any]:
    """A body for `/v1/openrtb`."""
    own = flat(predictor, known_values)
    imp = {"id": "1", "banner": {"w": 300, "h": 250}, "bidfloor": own["floor"], "bidfloorcur": predictor.spec.currency}
    request = {
        "id": own["id"],
        "at": 1,
        "imp": [imp],
        "site": {"domain": "news.example"},
        "device": {"devicetype": 4, "os": "Android", "geo": {"country": "USA"}},
    }
    return {"request": request, "bids": own["bids"], "candidates": own["candidates"]}


def _features(predictor: Predictor, side: str, known_values: bool) -> dict[str, object]:
    found: dict[str, object] = {}
    for name, feature in (predictor.spec.request if side == "request" else predictor.spec.ad).items():
        known = predictor.encoder.vocabularies.get(name, ()) if known_values else ()
        text = next((value for value in known if value is not None), "text")
        found[name] = 1 if feature.type == "number" else [text] if feature.type == "tags" else text
    return found


def _typical_price(predictor: Predictor) -> float:
    market = predictor.manifest.win_price
    return _rounded(median(market.grid)) if market else 1.0


def _rounded(amount: float) -> float:
    return float(f"{amount:.2g}")
