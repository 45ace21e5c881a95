"""From a bundle's bytes to a Predictor that is fit to serve."""

import math

from bidcast import wire
from bidcast.bundle import Bundle
from bidcast.errors import BidcastError
from bidcast.predictor import Predictor, parse_request
from bidcast_service import examples
from bidcast_service.options import Options


def load(content: bytes, options: Options) -> Predictor:
    """Check, open and warm a bundle. Raises BidcastError."""
    bundle = Bundle.parse(content, str(options.bundle))
    currency = bundle.manifest.spec.currency
    if options.rates.get(currency, 1) != 1:
        raise BidcastError(f"--rate {currency}={options.rates[currency]:g}: the model's own currency is worth 1")
    try:
        predictor = Predictor(bundle, options.rates)
        _warm(predictor)
    except Exception as error:  # Whatever the cause, this bundle must not replace one that works.
        raise BidcastError(f"{options.bundle}: the model does not work: {error}") from None
    return predictor


def _warm(predictor: Predictor) -> None:
    """Take every path once, so that imports and the runtime's first allocations are behind us."""
    known, unseen = examples.flat(predictor), examples.flat(predictor, known_values=False)
    large = known | {"candidates": known["candidates"] * 200}
    bodies = [known | {"auction": "first"}, unseen | {"auction": "second"}, {}, large]
    requests = [parse_request(wire.encode(body)) for body in bodies]
    if predictor.openrtb.extractor.names:
        requests += predictor.openrtb.plan(wire.encode(examples.openrtb(predictor))).requests
    for batch in (requests, requests[:1]):
        for reply in predictor.answer(batch):
            if isinstance(reply, Exception):
                raise reply
            numbers = [reply.expected_price, reply.candidates[0].p_click, reply.candidates[0].p_install]
            if not reply.floor and any(isinstance(number, float) and math.isnan(number) for number in numbers):
                raise ValueError("it predicts NaN")
