"""The one place where a bundle answers: HTTP, `predict` and `evaluate` all come through here."""

import json
import math
import time
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, chain
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from msgspec import UNSET

from bidcast import candidates as ads
from bidcast import openrtb, values, wire
from bidcast.bundle import Bundle
from bidcast.curve import Bins, Curves
from bidcast.errors import BidcastError, RequestError
from bidcast.features import HOUR, WEEKDAY, Encoder, Floats, Inputs
from bidcast.graph import Graph
from bidcast.spec import Auction
from bidcast.wire import Candidate, Curve, Reply, Request

_AUCTIONS: dict[object, Auction] = {"first": "first", 1: "first", "second": "second", 2: "second"}
_LAST_TIME = 1e11  # A later time in seconds is taken for milliseconds.

parse_request = wire.parser(Request)


class Scores(NamedTuple):
    curves: Curves | None
    rates: Floats  # [ads, tasks]


class Predictor:
    def __init__(self, bundle: Bundle, rates: Mapping[str, float] | None = None) -> None:
        """`rates` override the spec's exchange rates."""
        self.manifest = manifest = bundle.manifest
        self.spec, self.tasks, market = manifest.spec, manifest.tasks, manifest.win_price
        self.encoder = Encoder(manifest.columns, msgspec.json.decode(bundle.vocabularies), self.spec.zone)
        self.openrtb = openrtb.Translator(self.spec, manifest.model, rates or {})
        self.bins = Bins(market.bins) if market else None
        self.auction: Auction = self.spec.auction or (market.auctions[0] if market else "second")
        self.on_scored: Callable[[Inputs], None] | None = None  # for the service's metrics
        self._markets = frozenset(market.auctions if market else ("first", "second"))
        self._top = self.bins.top if self.bins else math.inf
        self._grid = np.array(market.grid if market else [])
        self._written_grid: Any = msgspec.Raw(wire.encode(self._grid.tolist()))
        self._names = self.encoder.request.names | self.encoder.ad.names | {HOUR, WEEKDAY}
        try:
            self._graph = Graph(bundle.graph)
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            raise BidcastError(f"model {manifest.model}: ONNX Runtime cannot load its graph: {error}") from None

    @classmethod
    def load(cls, path: str | PathLike[str], rates: Mapping[str, float] | None = None) -> Self:
        return cls(Bundle.read(Path(path)), rates)

    def predict(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Answer a request of `/v1/predict`. Raises RequestError."""
        return _as_dict(self.answer([parse_request(request)])[0])

    def predict_openrtb(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Answer a request of `/v1/openrtb`. Raises RequestError."""
        plan = self.openrtb.plan(json.dumps(request, default=str).encode())
        return _as_dict(plan.reply(self.answer(plan.requests)))

    def score(self, inputs: Inputs) -> Scores:
        """The one scoring of arrays. An auction type that training never saw is answered from the other's market."""
        if len(self._markets) == 1:
            inputs = inputs._replace(second=np.full(len(inputs.floor), "second" in self._markets))
        outputs = self._graph.run(inputs)
        curves = Curves(self.bins, outputs["mass"], inputs.floor) if self.bins else None
        return Scores(curves, outputs["rates"].astype(np.float64) if self.tasks else np.empty((len(inputs.owner), 0)))

    def answer(self, requests: Sequence[Request]) -> list[Reply | RequestError]:
        """Answer many requests with one run of the graph. A bad one gets its error, and the others their replies."""
        try:
            return list(self._answer(requests)) if requests else []
        except RequestError as error:
            if len(requests) == 1:
                return [error]
        half = len(requests) // 2
        return self.answer(requests[:half]) + self.answer(requests[half:])

    def _answer(self, requests: Sequence[Request]) -> list[Reply]:
        now = time.time() // values.QUARTER
        rows = [self._row(request, now) for request in requests]
        groups = [request.candidates if request.candidates is not None else _ONE_AD for request in requests]
        candidates = list(chain.from_iterable(groups))
        counts = list(map(len, groups))
        named = set[str]().union(*rows)
        ad_rows = self._ad_rows(rows, groups, candidates, named)
        auctions = [_AUCTIONS.get(request.auction, self.auction) for request in requests]
        floors = [request.floor or 0.0 for request in requests]
        try:
            inputs = Inputs(
                self.encoder.request.encode(rows),
                self.encoder.ad.encode(ad_rows),
                np.arange(len(requests)).repeat(counts),
                np.array(floors),
                np.array([auction == "second" for auction in auctions]),
            )
        except (TypeError, ValueError):
            raise self._fault(rows, candidates) from None

        curves, rates = self.score(inputs)
        answered = ads.replies(candidates, self.tasks, rates, curves, inputs)
        model, currency = self.manifest.model, self.spec.currency
        replies = [
            Reply(request.id, model, currency, auction, floor, expected, median, curve, answered[end - count : end])
            for request, auction, floor, expected, median, curve, count, end in zip(
                requests, auctions, floors, *self._market(requests, curves), counts, accumulate(counts), strict=True
            )
        ]
        strange = not self._names.issuperset(named) or not self.encoder.ad.names.issuperset(set().union(*ad_rows))
        if strange or max(floors) > self._top or not self._markets.issuperset(auctions):
            for each in zip(replies, rows, groups, strict=True):
                self._warn(*each)
        if self.on_scored:
            self.on_scored(inputs)
        return replies

    def _row(self, request: Request, now: float) -> dict[str, Any]:
        when, quarter = request.time, now
        if isinstance(when, float):
            quarter = (when if when < _LAST_TIME else when / 1000) // values.QUARTER
        elif when is not None:
            if not 1970 <= when.year < 9999:
                raise RequestError("expected a year from 1970 to 9998", "time")
            quarter = (when if when.tzinfo else when.replace(tzinfo=self.spec.zone)).timestamp() // values.QUARTER
        row: dict[str, Any] = request.features.copy() if request.features else {}
        row[HOUR] = row[WEEKDAY] = quarter
        return row

    def _ad_rows(
        self, rows: list[dict[str, Any]], groups: list[list[Candidate]], candidates: list[Candidate], named: set[str]
    ) -> list[dict[str, Any]]:
        """Each candidate's features. Those that it does not give are looked up in its request's, which are `named`."""
        names = self.encoder.ad.names
        if names.isdisjoint(named):
            return [candidate.features or _EMPTY for candidate in candidates]
        shared = [{name: row.get(name) for name in names} for row in rows]
        return [own | (ad.features or _EMPTY) for own, group in zip(shared, groups, strict=True) for ad in group]

    def _market(self, requests: Sequence[Request], curves: Curves | None) -> tuple[list[Any], list[Any], list[Any]]:
        """Each request's expected price, median price and curve."""
        if curves is None:
            absent = [UNSET] * len(requests)
            return absent, absent, absent
        on_grid = curves.win_probability(curves.rows[:, None], self._grid).tolist()
        drawn = [
            Curve(self._written_grid, on_grid[row])
            if request.bids is None
            else Curve(request.bids, curves.win_probability(curves.rows[row], np.array(request.bids)).tolist())
            for row, request in enumerate(requests)
        ]
        return curves.expected_price().tolist(), curves.median_price().tolist(), drawn

    def _warn(self, reply: Reply, row: dict[str, Any], candidates: list[Candidate]) -> None:
        of_ads = set[str]().union(*[candidate.features or _EMPTY for candidate in candidates])
        unknown = (row.keys() - self._names) | (of_ads - self.encoder.ad.names)
        warnings = [f"unknown feature ignored: {name[:100]}" for name in sorted(unknown)[:100]]
        if reply.auction not in self._markets:
            warnings.append(f"training saw no {reply.auction}-price auction; answered from the other type's market")
        if reply.floor > self._top:
            reply.curve = None
            warnings.append(ads.ABOVE_TOP)
        reply.warnings = warnings or UNSET

    def _fault(self, rows: list[dict[str, Any]], candidates: list[Candidate]) -> RequestError:
        """Name the value that could not be encoded. The path is right for a batch of one request."""
        encoder = self.encoder
        for row in rows:
            if fault := encoder.fault(encoder.request, row) or encoder.fault(encoder.ad, row):
                return RequestError(fault[1], "features", fault[0])
        for index, candidate in enumerate(candidates):
            if fault := encoder.fault(encoder.ad, candidate.features or _EMPTY):
                return RequestError(fault[1], "candidates", index, "features", fault[0])
        raise AssertionError("a batch failed to encode, yet each of its values does")


_EMPTY: dict[str, Any] = {}
_ONE_AD = [Candidate()]


def _as_dict(reply: object) -> dict[str, Any]:
    if isinstance(reply, RequestError):
        raise reply
    answer: dict[str, Any] = msgspec.json.decode(wire.encode(reply))
    return answer
