import socket
import struct
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bidcast_service.overload import Overload

SLOW_MODEL = """
import time
from bidcast.predictor import Predictor
answer = Predictor.answer
def slow(self, requests):
    end = time.thread_time() + 0.001 * len(requests)
    while time.thread_time() < end:
        pass
    return answer(self, requests)
Predictor.answer = slow
"""


def queue(arrivals, cost):
    """The waits of the calls that are answered, by a worker that takes `cost` seconds over each."""
    overload, waiting, waits, free_at = Overload(0.01), deque(), [], 0.0
    overload.timed(1, cost)
    for now in [*arrivals, np.inf]:
        while waiting and (start := max(free_at, waiting[0])) <= now:
            if (arrived := waiting.popleft()) >= overload.stale_before(start):
                waits.append(start - arrived)
                free_at = start + cost
        if overload.admits(len(waiting), len(waiting), now):
            waiting.append(now)
    return np.array(waits)


def poisson(rate, seconds):
    return np.random.default_rng(0).exponential(1 / rate, int(rate * seconds)).cumsum()


@pytest.mark.parametrize(("excess", "cost"), [(3, 300e-6), (1.3, 50e-6), (10, 1e-3)])
def test_under_overload_the_wait_is_bounded_and_the_worker_stays_busy(excess, cost):
    waits = queue(poisson(excess / cost, 10), cost)
    assert np.percentile(waits, 99) < 0.015
    assert len(waits) * cost > 9.9


def test_a_burst_and_a_high_steady_load_are_let_through():
    assert len(queue(np.zeros(500), 300e-6)) == 500
    assert len(queue(arrivals := poisson(0.9 / 300e-6, 10), 300e-6)) == len(arrivals)


def test_shedding_ends_with_the_overload():
    spike, calm = poisson(10_000, 1), 1.05 + poisson(1_000, 1)
    assert len(queue([*spike, *calm], 300e-6)) == len(queue(spike, 300e-6)) + len(calm)


def test_only_more_connections_than_a_worker_can_serve_get_503s_and_it_recovers_at_once(serve, bundle):
    service = serve(bundle, prelude=SLOW_MODEL)

    def statuses(connections, each):
        def keep_busy(client):
            return [client.ask("/v1/predict", {})[0] for _ in range(each)]

        with ThreadPoolExecutor(connections) as pool:
            every = pool.map(keep_busy, [service.connect() for _ in range(connections)])
            return Counter(status for own in every for status in own)

    assert statuses(64, 8) == {200: 512}
    crowded = statuses(200, 10)
    assert crowded.keys() == {200, 503}
    assert service.metric("bidcast_shed_requests_total", reason="overload") == crowded[503]
    assert statuses(1, 20) == {200: 20}


def test_work_that_is_past_its_timeout_or_whose_client_has_gone_is_not_scored(serve, bundle, until):
    service = serve(bundle, prelude=SLOW_MODEL)
    busy, late, patient, gone = (service.connect() for _ in range(4))
    for client in (busy, late, patient, gone):
        client.ask("/v1/openrtb", {"imp": [{}] * 20})  # So slow that a batch has room for one call from now on.
    [worker] = service.workers
    # Stopped while it waits for its sockets, it will read them in the order in which they were written.
    until(lambda: worker.status() == "sleeping")
    worker.suspend()
    until(lambda: worker.status() == "stopped")
    busy.send("/v1/openrtb", {"imp": [{}] * 100})
    late.send("/v1/predict", {}, {"X-Timeout-Ms": 20})
    patient.send("/v1/predict", {}, {"X-Timeout-Ms": 30_000})
    gone.send("/v1/predict", {})
    gone.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    gone.close()
    worker.resume()

    assert [client.receive()[0] for client in (busy, late, patient)] == [200, 503, 200]
    assert service.metric("bidcast_shed_requests_total", reason="timeout") == 1
    until(lambda: service.metric("bidcast_shed_requests_total", reason="disconnected") == 1)


@pytest.mark.parametrize(("given", "status"), [("0", 503), ("-5", 503), ("9000.5", 200), ("soon", 400), ("nan", 400)])
def test_the_timeout_header_is_a_number_of_milliseconds(service, given, status):
    assert service.ask("/v1/predict", {}, {"X-Timeout-Ms": given})[0] == status


def test_a_worker_that_keeps_losing_its_core_still_scores_in_batches(serve, bundle):
    prelude = """
import time
from bidcast.predictor import Predictor
answer = Predictor.answer
Predictor.answer = lambda self, requests: time.sleep(0.008) or answer(self, requests)
"""
    service = serve(bundle, prelude=prelude)
    clients = [service.connect() for _ in range(16)]
    for _ in range(30):
        for client in clients:
            client.send("/v1/predict", {})
        assert {client.receive()[0] for client in clients} == {200}
    assert service.metric("bidcast_batch_size_sum") / service.metric("bidcast_batch_size_count") > 3
