"""`/v1/openrtb` in terms of `/v1/predict`: an impression is one flat request for each set of terms."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from msgspec import UNSET, Raw, structs

from bidcast import limits, terms, wire
from bidcast.errors import RequestError
from bidcast.extraction import Extractor
from bidcast.paths import as_list, shape
from bidcast.spec import Auction, Spec
from bidcast.terms import ImpressionError, Terms
from bidcast.wire import Candidate, CandidateReply, ImpError, OpenRtbCandidate, OpenRtbEnvelope, OpenRtbReply, Reply

_parse_envelope = wire.parser(OpenRtbEnvelope)
_BARE = OpenRtbEnvelope(Raw())
_ALL_BUT_BRACKETS = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[^\[\]{}"]++', re.DOTALL)


@dataclass(slots=True)
class Impression:
    id: wire.Id
    requests: list[wire.Request]  # the open auction first
    # For each candidate: which request scores it, where it stands in that request, and its own terms if it has any.
    # None where all are in the open auction.
    places: list[tuple[int, int, Terms | None]] | None = None

    def reply(self, answers: Sequence[Reply]) -> Reply:
        if self.places is not None:
            answers[0].candidates = [_under(own, answers[at].candidates[index]) for at, index, own in self.places]
        return answers[0]


@dataclass(slots=True)
class Plan:
    """The flat requests that an OpenRTB request needs answered, and how to put their answers together."""

    head: OpenRtbReply
    envelope: OpenRtbEnvelope
    imps: list[Impression | ImpError]
    requests: list[wire.Request]

    def reply(self, answers: Sequence[Reply | RequestError]) -> OpenRtbReply | RequestError:
        """`answers` are those of `requests`, in order."""
        start = 0
        for imp in self.imps:
            if isinstance(imp, ImpError):
                self.head.imps.append(imp)
                continue
            own = answers[start : (start := start + len(imp.requests))]
            for request, answer in zip(imp.requests, own, strict=True):
                if isinstance(answer, RequestError):
                    if error := self._bidders_own(request, answer):
                        return error
                    self.head.imps.append(ImpError(imp.id, str(answer)))
                    break
            else:
                self.head.imps.append(imp.reply(cast("Sequence[Reply]", own)))
        return self.head

    def _bidders_own(self, request: wire.Request, error: RequestError) -> RequestError | None:
        """The error with its path in the envelope, or None if the fault lies in the exchange's request."""
        match error.path:
            case ("features", name) if name not in (self.envelope.features or ()):
                return None
            case ("candidates", int(index), *rest) if request.candidates and self.envelope.candidates:
                bad = request.candidates[index]
                sent = (ad.features is bad.features and ad.value is bad.value for ad in self.envelope.candidates)
                return RequestError(error.message, "candidates", list(sent).index(True), *rest)
        return error


class Translator:
    def __init__(self, spec: Spec, model: str, rates: Mapping[str, float]) -> None:
        self.extractor = Extractor(spec)
        self.rates = {**spec.rates, **{code.upper(): rate for code, rate in rates.items()}, spec.currency: 1.0}
        self.default_auction: Auction = spec.auction or "second"
        self._model, self._currency = model, spec.currency
        own = [("id",), ("cur",), ("imp", "id"), ("request", "id")]
        self._parse: Callable[[bytes], Any] = wire.parser(shape([*own, *terms.PATHS, *self.extractor.paths]))

    def plan(self, body: bytes) -> Plan:
        """Raises RequestError where no impression can be answered."""
        if not self.extractor.names:
            raise RequestError(
                "no feature of this model has an `openrtb` path; add paths to its spec, or use /v1/predict"
            )
        envelope, request = self._open(body)
        candidates, sent, size = envelope.candidates, as_list(request.get("imp")), len(body)
        if not 0 < len(sent) <= limits.IMPRESSIONS:
            raise RequestError(f"expected 1 to {limits.IMPRESSIONS} impressions", "imp")
        _check_size(size * len(sent))
        # Most candidates are for any impression and have no terms of their own, and then need no sorting.
        special = [ad for ad in candidates or () if ad.imp is not None or ad.deal is not None or ad.duration]
        named = [str(ad.imp) for ad in special if ad.imp is not None]
        if (len(candidates or ()) - len(named)) * len(sent) + len(named) > limits.PAIRS:
            raise RequestError(f"more than {limits.PAIRS} pairs of an impression and a candidate", "candidates")

        warnings = []
        auction, understood = terms.auction_type(request.get("at"), self.default_auction)
        if not understood:
            warnings.append(f"`at` is not 1 or 2; answered as a {auction}-price auction")
        if (allowed := request.get("cur")) and self._currency not in [str(c).strip().upper() for c in as_list(allowed)]:
            warnings.append(f"`cur` does not allow {self._currency}, the currency of this reply")
        if named and not {str(imp.get("id")) for imp in sent if type(imp) is dict}.issuperset(named):
            warnings.append("a candidate names an impression that the request does not have")

        imps = [self._impression(envelope, request, imp, auction, bool(special)) for imp in sent]
        head = OpenRtbReply(_id(request), self._model, self._currency, [], warnings or UNSET)
        requests = [flat for imp in imps if type(imp) is Impression for flat in imp.requests]
        _check_size(size * len(requests))
        return Plan(head, envelope, imps, requests)

    def _open(self, body: bytes) -> tuple[OpenRtbEnvelope, dict[str, Any]]:
        """The body is an envelope, or an exchange's request as it was sent."""
        envelope, sent = _BARE, body
        if b'"request"' in body:
            with suppress(RequestError):  # A native impression has a field of that name too.
                sent = bytes((envelope := _parse_envelope(body)).request)
        request = self._parse(sent)
        _check_nesting(sent)
        if type(request) is not dict:
            raise RequestError("expected an object", *["request"] * (envelope is not _BARE))
        if envelope is _BARE and "request" in request and "imp" not in request:
            _parse_envelope(body)  # It was meant as an envelope, so raise what is wrong with that.
        return envelope, request

    def _impression(
        self, envelope: OpenRtbEnvelope, request: dict[str, Any], imp: Any, auction: Auction, special: bool
    ) -> Impression | ImpError:
        if type(imp) is not dict:
            return ImpError(None, "expected an object")
        features = self.extractor.features(request, imp)
        if envelope.features:
            features.update(envelope.features)
        name, ads = _id(imp), envelope.candidates
        try:
            flat = wire.Request(
                name, envelope.time, auction, terms.open_floor(imp, self.rates), features, envelope.bids
            )
            if ads and (special or terms.is_private(imp)):
                own = [ad for ad in ads if ad.imp is None or terms.same_id(name, ad.imp)]
                return self._split(flat, imp, auction, own)
        except ImpressionError as error:
            return ImpError(name, str(error))
        flat.candidates = ads  # type: ignore[assignment]  # A list is invariant, but this one is only read.
        return Impression(name, [flat])

    def _split(
        self, flat: wire.Request, imp: dict[str, Any], auction: Auction, ads: list[OpenRtbCandidate]
    ) -> Impression:
        """Score each candidate under its own floor and auction type, both of which the market depends on."""
        offers = {(ad.deal, ad.duration) for ad in ads}
        deals = terms.deals(imp)
        terms_of = {offer: terms.candidate_terms(imp, deals, auction, self.rates, *offer) for offer in offers}
        groups: dict[tuple[float, Auction], tuple[int, list[Candidate]]] = {(flat.floor or 0.0, auction): (0, [])}
        places: list[tuple[int, int, Terms | None]] = []
        for ad in ads:
            own = terms_of[ad.deal, ad.duration]
            if own.auction == "fixed":  # The same as a second-price auction in which the bid stops at the floor.
                ad = structs.replace(ad, max_bid=own.floor if ad.max_bid is None else min(own.floor, ad.max_bid))
            key = own.floor, "second" if own.auction == "fixed" else own.auction
            at, group = groups.setdefault(key, (len(groups), []))
            places.append((at, len(group), own if ad.deal is not None or ad.duration or own.barred else None))
            group.append(ad)
        requests = [
            structs.replace(flat, floor=floor, auction=kind, candidates=group, bids=[] if at else flat.bids)
            for (floor, kind), (at, group) in groups.items()
        ]
        return Impression(flat.id, requests, places)


def _check_size(repeated: int) -> None:
    if repeated > limits.REPEATED_BYTES:
        raise RequestError(f"the body's size times its impressions is over {limits.REPEATED_BYTES} bytes", status=413)


def _check_nesting(body: bytes) -> None:
    if body.count(b"{") + body.count(b"[") > limits.NESTING:
        opens = np.frombuffer(_ALL_BUT_BRACKETS.sub(b"", body), np.uint8) & 2  # set in { and [, clear in } and ]
        if (opens.astype(np.int32) - 1).cumsum().max(initial=0) > limits.NESTING:
            raise RequestError(f"nested more than {limits.NESTING} levels deep")


def _id(holder: dict[str, Any]) -> wire.Id:
    sent = holder.get("id")
    return sent if sent is None or type(sent) is str else str(sent) if type(sent) in (int, float) else None


def _under(own: Terms | None, reply: CandidateReply) -> CandidateReply:
    if own:
        reply.floor, reply.auction = own.floor, own.auction
        if own.auction == "fixed" and reply.bid == own.floor and reply.expected_cost is not UNSET:
            reply.expected_cost = own.floor  # Known even where the market is not.
        if own.barred and reply.value is not UNSET:
            reply.bid, reply.reason = None, own.barred
            if reply.win_probability is not UNSET:
                reply.win_probability = reply.expected_cost = reply.expected_surplus = None
    return reply
