"""The OpenAPI document: FastAPI's own, with the routes whose bodies msgspec reads."""

from copy import deepcopy
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from bidcast import limits, wire
from bidcast.predictor import Predictor
from bidcast_service import examples
from bidcast_service.outcomes import Counted, Outcomes


class BidRequest(Struct):
    """An OpenRTB 2.5 or 2.6 bid request, as the exchange sent it."""

    imp: Annotated[list[Any], Meta(min_length=1, max_length=limits.IMPRESSIONS)] | dict[str, Any]


class Fault(Struct):
    type: str
    loc: list[str | int]
    msg: str


class Error(Struct):
    """`detail` is a list for status 422, and text otherwise."""

    detail: str | list[Fault]


_TYPES = (wire.Request, wire.Reply, wire.OpenRtbEnvelope, wire.OpenRtbReply, wire.ImpError, BidRequest, Error)
_SCHEMAS = msgspec.json.schema_components((*_TYPES, Outcomes, Counted), ref_template="#/components/schemas/{name}")[1]
_ERRORS = {
    400: "The body is not JSON, or a header cannot be read",
    401: "The service has a token, and this is not it",
    413: "The body is too large",
    415: "The Content-Encoding is not gzip",
    422: "A field is not valid",
    503: "Overloaded, or past X-Timeout-Ms",
}
_TIMEOUT = {
    "name": "X-Timeout-Ms",
    "in": "header",
    "description": "The caller's remaining time. A request that has waited longer is dropped with a 503.",
    "schema": {"type": "number"},
}
_OUTCOMES = {"outcomes": [{"win_probability": 0.59, "won": 1, "p_click": 0.004, "click": 0}]}


def document(base: dict[str, Any], predictor: Predictor, guarded: bool) -> dict[str, Any]:
    """The document needs no token, so that of a `guarded` service shows no value from the training log."""
    flat, openrtb = examples.flat(predictor, not guarded), examples.openrtb(predictor, not guarded)
    either = {"anyOf": [_ref(wire.OpenRtbEnvelope), _ref(BidRequest)]}
    posts = {
        "/v1/predict": _post("Predict for one ad slot", _ref(wire.Request), flat, wire.Reply),
        "/v1/openrtb": _post("Predict for an OpenRTB bid request", either, openrtb, wire.OpenRtbReply),
        "/v1/outcomes": _post("Report what happened", _ref(Outcomes), _OUTCOMES, Counted),
    }
    for path in ("/v1/predict", "/v1/openrtb"):
        posts[path]["post"]["parameters"] = [_TIMEOUT]
    whole = deepcopy(base)
    whole["paths"] = posts | whole["paths"]
    whole["components"]["schemas"] |= deepcopy(_SCHEMAS)
    imps = whole["components"]["schemas"]["OpenRtbReply"]["properties"]["imps"]
    imps["items"] = {"anyOf": [_ref(wire.Reply), _ref(wire.ImpError)]}  # msgspec cannot write a union of structs.
    if guarded:
        whole["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        for path, methods in whole["paths"].items():
            for operation in methods.values() if path.startswith("/v1") else ():
                operation["security"] = [{"token": []}]
                operation["responses"]["401"] = _response(_ERRORS[401], Error)
    return whole


def _post(summary: str, schema: dict[str, Any], example: object, reply: type) -> dict[str, Any]:
    errors = {str(status): _response(meaning, Error) for status, meaning in _ERRORS.items() if status != 401}
    body = {"required": True, "content": {"application/json": {"schema": schema, "example": example}}}
    return {"post": {"summary": summary, "requestBody": body, "responses": {"200": _response("OK", reply)} | errors}}


def _response(meaning: str, kind: type) -> dict[str, Any]:
    return {"description": meaning, "content": {"application/json": {"schema": _ref(kind)}}}


def _ref(kind: type) -> dict[str, Any]:
    return {"$ref": f"#/components/schemas/{kind.__name__}"}
