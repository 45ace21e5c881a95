"""Raw OpenRTB requests in a log, flattened by the code that flattens them for serving."""

from typing import Any

import msgspec
import pyarrow as pa

from bidcast import limits, terms, values
from bidcast.extraction import Extractor
from bidcast.logs.cells import TAGS, CellError
from bidcast.paths import as_list
from bidcast.spec import Spec

_KINDS = {"number": pa.float64(), "tags": TAGS}


class Flattener:
    def __init__(self, spec: Spec) -> None:
        self._extractor = Extractor(spec)
        self._types = {name: spec.features[name].type for name in self._extractor.names}
        features = {f"feature.{name}": _KINDS.get(kind, pa.string()) for name, kind in self._types.items()}
        self._columns = {"auction": pa.int8(), "floor": pa.float64()} | features
        self._rates = {**spec.rates, spec.currency: 1.0}
        self._auction = spec.auction or "second"

    def flatten(self, requests: pa.Array, imps: pa.Array, floors: pa.Array) -> dict[str, pa.Array]:
        """The `auction`, `floor` and `feature.*` columns. A row's own floor stands in for its request's."""
        rows: list[dict[str, Any]] = []
        for body, imp, floor in zip(requests.to_pylist(), imps.to_pylist(), floors.to_pylist(), strict=True):
            try:
                rows.append({} if body is None else self._row(body, imp, floor))
            except ValueError as error:
                raise CellError(len(rows), str(error)) from None
        return dict(zip(self._columns, pa.array(rows, pa.struct(self._columns)).flatten(), strict=True))

    def _row(self, body: str, imp_id: str | None, floor: float | None) -> dict[str, Any]:
        request = _parse(body)
        imp = _impression(request, imp_id)
        found = self._extractor.features(request, imp)
        row = {f"feature.{name}": _cell(value, self._types[name]) for name, value in found.items()}
        row["auction"] = 1 if terms.auction_type(request.get("at"), self._auction)[0] == "first" else 2
        row["floor"] = terms.open_floor(imp, self._rates) if floor is None else floor
        return row


def _parse(body: str) -> dict[str, Any]:
    if len(body) > limits.BODY_BYTES:
        raise ValueError(f"longer than {limits.BODY_BYTES} characters")
    try:
        request = msgspec.json.decode(body)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"expected an OpenRTB request: {error}") from None
    if type(request) is not dict:
        raise ValueError("expected an OpenRTB request, which is a JSON object")
    return request


def _impression(request: dict[str, Any], name: str | None) -> dict[str, Any]:
    imps = [imp for imp in as_list(request.get("imp")) if type(imp) is dict]
    if name is None:
        if len(imps) != 1:
            raise ValueError(f"has {len(imps)} impressions" + ", so the row needs an id in `imp`" * bool(imps))
        return imps[0]
    named = [imp for imp in imps if terms.same_id(imp.get("id"), name)]
    # A spreadsheet may have padded the id, or written 1 as 1.0.
    named = named or [imp for imp in imps if values.category(str(imp.get("id"))) == values.category(name)]
    if not named:
        raise ValueError(f"has no impression with the id {name[:60]!r}")
    if any(imp != named[0] for imp in named[1:]):
        raise ValueError(f"has {len(named)} different impressions with the id {name[:60]!r}")
    return named[0]


def _cell(value: Any, kind: str) -> Any:
    if kind == "tags":
        return [_cell(tag, "category") for tag in values.tags(value)]
    return value if kind == "number" or (type(value) is str and len(value) <= limits.TEXT) else values.category(value)
