"""`/metrics`: the sum over all workers, by Prometheus' conventions."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from bidcast_service.metrics import BANDS, OPENRTB, PREDICT, PRICES, RATES, ROUTES, SECONDS, SHED, SIZES, Metrics

Series = Iterable[tuple[Sequence[str], Any]]  # label values, and a number or a histogram's row


class Exposition(Collector):
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics

    def collect(self) -> Iterator[Metric]:
        yield from self._traffic()
        yield from self._processes()
        yield from self._predictions()
        yield from self._outcomes()

    def _traffic(self) -> Iterator[Metric]:
        requests = self._total("requests")
        shown = requests > 0
        shown[np.ix_([PREDICT, OPENRTB], [200, 422, 500, 503])] = True  # `rate` misses a series' first value.
        counts = [((ROUTES[route], str(status)), requests[route, status]) for route, status in np.argwhere(shown)]
        yield _counter("requests", "Requests answered.", ["route", "status"], counts)
        latency = _each(ROUTES[: OPENRTB + 1], self._total("latency")[: OPENRTB + 1])
        yield _histogram("request_duration_seconds", "From first byte to reply.", ["route"], SECONDS, latency)
        yield _histogram("batch_size", "Requests scored together.", [], SIZES, [((), self._total("batches"))])
        yield _counter("shed_requests", "Requests dropped unscored.", ["reason"], _each(SHED, self._total("shed")))
        yield _counter("busy_seconds", "Time with predictions to make.", [], [((), self._total("busy")[0])])

    def _processes(self) -> Iterator[Metric]:
        rows, supervisor = self._metrics.rows, self._metrics.supervisor
        ready = {str(slot): row for slot, row in enumerate(rows) if row["model"]}
        models = {(row["model"].decode(),): row["trained_at"] for row in ready.values()}
        yield _gauge("model_info", "The model being served.", ["model"], [(model, 1) for model in models])
        yield _gauge("model_trained_timestamp_seconds", "When it was trained.", ["model"], models.items())
        reloads = _each(("failure", "success"), supervisor["reloads"])
        yield _counter("reloads", "Attempts to load a changed bundle file.", ["result"], reloads)
        yield _gauge("last_reload_successful", "0 while the file is bad.", [], [((), 1 - supervisor["file_is_bad"])])
        yield _gauge("workers", "Workers that are serving.", [], [((), len(ready))])
        yield _counter("worker_restarts", "Workers that were replaced.", [], [((), supervisor["restarts"])])
        connections = [((slot,), row["connections"]) for slot, row in ready.items()]
        yield _gauge("connections", "Open connections.", ["worker"], connections)

    def _predictions(self) -> Iterator[Metric]:
        counts = self._total("gaps")
        gaps = [(name.decode(errors="ignore").split(" ", 1), at) for name, at in self._metrics.gap_places().items()]
        for kind, meaning in (("unseen", "Values that training did not keep."), ("missing", "Values not sent.")):
            series = [((feature,), counts[at]) for (own, feature), at in gaps if own == kind]
            yield _counter(f"feature_{kind}", meaning, ["feature"], series)
        for field, bounds in (("expected_price", PRICES), ("p_click", RATES), ("p_install", RATES)):
            yield _histogram(field, f"A sample of the replies' {field}.", [], bounds, [((), self._total(field))])

    def _outcomes(self) -> Iterator[Metric]:
        sums = {
            "outcomes": "Outcomes reported, by the band of the predicted probability.",
            "outcomes_predicted": "The sum of their predicted probabilities.",
            "outcomes_actual": "How many of them happened.",
        }
        for (name, meaning), table in zip(sums.items(), self._total("outcomes").swapaxes(0, 1), strict=True):
            series = [
                ((event, f"{band:g}"), number)
                for (event, bands), numbers in zip(BANDS.items(), table, strict=True)
                for band, number in zip(bands, numbers, strict=True)
            ]
            yield _counter(name, meaning, ["event", "band"], series)

    def _total(self, field: str) -> NDArray[np.float64]:
        total: NDArray[np.float64] = self._metrics.rows[field].sum(0)
        return total


def _each(labels: Sequence[str], numbers: NDArray[np.float64]) -> Series:
    return [((label,), number) for label, number in zip(labels, numbers, strict=True)]


def _counter(name: str, meaning: str, labels: list[str], series: Series) -> Metric:
    return _filled(CounterMetricFamily(f"bidcast_{name}", meaning, labels=labels), series)


def _gauge(name: str, meaning: str, labels: list[str], series: Series) -> Metric:
    return _filled(GaugeMetricFamily(f"bidcast_{name}", meaning, labels=labels), series)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, series: Series) -> Metric:
    for values, number in series:
        family.add_metric(values, float(number))
    return family


def _histogram(name: str, meaning: str, labels: list[str], bounds: Sequence[float], series: Series) -> Metric:
    family = HistogramMetricFamily(f"bidcast_{name}", meaning, labels=labels)
    ends = [*map(str, map(float, bounds)), "+Inf"]
    for values, row in series:
        family.add_metric(values, list(zip(ends, row[:-1].cumsum().tolist(), strict=True)), float(row[-1]))
    return family
