"""The service's counts, in memory that all its processes share.

Each worker slot has a row, and only its worker adds to it, so there is no lock. A row outlives its worker, so totals
never fall. `exposition` sums the rows for a scrape.
"""

import mmap
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, Literal, get_args

import numpy as np
from msgspec import UNSET
from numpy.typing import NDArray

from bidcast.errors import RequestError
from bidcast.features import Encoder, Inputs
from bidcast.predictor import Predictor
from bidcast.wire import Reply

Shed = Literal["overload", "timeout", "disconnected"]
SHED: tuple[Shed, ...] = get_args(Shed)
ROUTES = ("/v1/predict", "/v1/openrtb", "/v1/outcomes", "/v1/model", "/healthz", "/readyz", "/metrics", "other")
PREDICT, OPENRTB, OTHER = 0, 1, len(ROUTES) - 1
EVENTS = ("win", "click", "install")

SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.015, 0.02, 0.05, 0.1, 0.25, 1.0)
SIZES = (1, 2, 4, 8, 16, 32, 64, 128)
PRICES = tuple(float(f"{digit}e{power}") for power in range(-3, 5) for digit in (1, 2, 5))
RATES = tuple(float(f"{digit}e{power}") for power in range(-6, 0) for digit in (1, 2, 5))
# The upper ends of the bands of predicted probability in which outcomes are counted.
_RARE = (1e-5, 1e-4, 3e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0)
BANDS = {"win": tuple(tenth / 10 for tenth in range(1, 11)), "click": _RARE, "install": _RARE}

_STATUSES = 600
_GAPS = 4096  # series of unseen and missing values, over all the models that one run serves
_SAMPLE = 8  # The spread of the predictions is taken from the first of this many replies in a batch.

# A histogram is its buckets, the bucket for what is larger, and then the sum.
_ROW = np.dtype(
    [
        ("requests", float, (len(ROUTES), _STATUSES)),
        ("latency", float, (len(ROUTES), len(SECONDS) + 2)),
        ("batches", float, len(SIZES) + 2),
        ("expected_price", float, len(PRICES) + 2),
        ("p_click", float, len(RATES) + 2),
        ("p_install", float, len(RATES) + 2),
        ("busy", float, (1,)),
        ("shed", float, len(SHED)),
        ("outcomes", float, (len(EVENTS), 3, len(_RARE))),  # how many, the sum predicted, the sum that happened
        ("gaps", float, _GAPS + 1),  # The last takes what there is no room to name.
        ("connections", float),
        ("silence", float),  # seconds since the worker's loop last showed that it runs
        ("trained_at", float),
        ("model", "S16"),  # empty while the slot has no worker that is ready
    ]
)
_SUPERVISOR = np.dtype([("reloads", float, 2), ("restarts", float), ("file_is_bad", float), ("gaps", "S256", _GAPS)])


class Metrics:
    """Made by the supervisor before it forks."""

    def __init__(self, workers: int) -> None:
        self.rows = _shared(_ROW, workers)
        self.supervisor = _shared(_SUPERVISOR, 1)[0]

    def reloaded(self, succeeded: bool) -> None:
        self.supervisor["reloads"][int(succeeded)] += 1
        self.supervisor["file_is_bad"] = not succeeded

    def vacate(self, slot: int) -> None:
        """Clear the gauges of a worker that has ended."""
        row = self.rows[slot]
        row["model"], row["connections"], row["silence"] = b"", 0, 0

    def register(self, encoder: Encoder) -> None:
        """Give each feature its counters. One that an earlier model had keeps them."""
        taken = self.gap_places()
        new = [name for name in _gap_names(encoder) if name not in taken][: _GAPS - len(taken)]
        self.supervisor["gaps"][len(taken) : len(taken) + len(new)] = new

    def gap_places(self) -> dict[bytes, int]:
        """The place in a row's `gaps` of each name, such as b"unseen domain"."""
        names = self.supervisor["gaps"]
        return {name: place for place, name in enumerate(names[names != b""].tolist())}


class Recorder:
    """One worker's row. What is counted for each request goes through memoryviews, which are faster than NumPy."""

    def __init__(self, metrics: Metrics, slot: int) -> None:
        self._metrics = metrics
        self._row = row = metrics.rows[slot]
        self._requests = [route.data for route in row["requests"]]
        self._latency = [route.data for route in row["latency"]]
        self._batches, self._busy, self._shed = row["batches"].data, row["busy"].data, row["shed"].data
        self._prices, self._clicks, self._installs = (row[n].data for n in ("expected_price", "p_click", "p_install"))
        self._gaps = row["gaps"]
        self._turn = 0
        self._scored: list[tuple[Encoder, NDArray[np.intp], Inputs]] = []

    def request(self, route: int, status: int, seconds: float) -> None:
        self._requests[route][status] += 1
        _observe(self._latency[route], SECONDS, seconds)

    def shed(self, reason: Shed) -> None:
        self._shed[SHED.index(reason)] += 1

    def batch(self, size: int, seconds: float) -> None:
        """Called once the replies have gone, so that they do not wait for the counting of gaps."""
        while self._scored:
            encoder, places, inputs = self._scored.pop()
            self._gaps[places] += encoder.gaps(inputs)
        _observe(self._batches, SIZES, size)
        self._busy[0] += seconds

    def predictions(self, replies: Sequence[Reply | RequestError]) -> None:
        for reply in replies[::_SAMPLE]:
            if isinstance(reply, Reply):
                _observe(self._prices, PRICES, reply.expected_price)
                if reply.candidates:
                    self._turn += 1  # Callers often sort their candidates, so the first would not be typical.
                    candidate = reply.candidates[self._turn % len(reply.candidates)]
                    _observe(self._clicks, RATES, candidate.p_click)
                    _observe(self._installs, RATES, candidate.p_install)

    def outcomes(self, event: str, pairs: Sequence[tuple[float, int]]) -> None:
        predicted, actual = np.array(pairs, float).reshape(-1, 2).T
        band = np.searchsorted(BANDS[event], predicted)
        sums = [np.bincount(band, weights, len(BANDS[event])) for weights in (None, predicted, actual)]
        self._row["outcomes"][EVENTS.index(event)] += sums

    def serving(self, predictor: Predictor) -> None:
        """Name this model as the worker's, and count the unseen and missing values that it meets from now on."""
        encoder, known = predictor.encoder, self._metrics.gap_places()
        places = np.array([known.get(name, _GAPS) for name in _gap_names(encoder)], np.intp)
        predictor.on_scored = lambda inputs: self._scored.append((encoder, places, inputs))
        self._row["trained_at"] = predictor.manifest.trained_at.timestamp()
        self._row["model"] = predictor.manifest.model

    def beat(self, connections: int) -> None:
        self._row["connections"], self._row["silence"] = connections, 0


def _observe(histogram: Any, bounds: Sequence[float], value: Any) -> None:
    if value is not UNSET and value >= 0:  # UNSET where the model lacks the field, NaN where it does not know.
        histogram[bisect_left(bounds, value)] += 1
        histogram[-1] += value


def _gap_names(encoder: Encoder) -> list[bytes]:
    """In the order of `Encoder.gaps`."""
    missing = [*encoder.vocabularies, *encoder.request.numbers, *encoder.ad.numbers]
    names = [f"unseen {name}" for name in encoder.vocabularies] + [f"missing {name}" for name in missing]
    return [name.encode()[:256] for name in names]


def _shared(row: np.dtype[Any], count: int) -> NDArray[Any]:
    return np.frombuffer(mmap.mmap(-1, row.itemsize * count), row)
