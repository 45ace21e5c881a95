import os
import signal
import time

import psutil
import pytest

from bidcast_service import cpus


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/pod/app", {"pod/app/cpu.max": "max 100000", "pod/cpu.max": "300000 100000"}, 3),
        ("4:cpu,cpuacct:/docker/1f", {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ("4:cpu:/\n3:cpuset:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ("", {}, 64),
    ],
)
def test_the_default_number_of_workers_follows_the_containers_limit(tmp_path, monkeypatch, groups, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{n}": t for n, t in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n" * bool(text))
    assert cpus.usable(tmp_path) == expected


def test_a_service_held_to_one_core_starts_one_worker(serve, bundle):
    prelude = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    assert len(serve(bundle, env={"BIDCAST_WORKERS": ""}, prelude=prelude).workers) == 1


def test_a_worker_is_small_has_no_thread_pool_or_torch_and_only_listens_on_loopback(service, example):
    assert service.ask("/v1/predict", example)[0] == 200
    for process in (service.process, *service.workers):
        assert process.num_threads() <= 2  # the loop, and the loader
        assert not [mapped.path for mapped in process.memory_maps() if "torch" in mapped.path]
        assert {tuple(own.laddr) for own in process.net_connections()} == {("127.0.0.1", service.port)}
    assert service.process.memory_info().rss < 150e6


def test_no_traffic_uses_no_cpu(service):
    def used():
        return sum(sum(process.cpu_times()[:2]) for process in (service.process, *service.workers))

    before = used()
    time.sleep(1)
    assert used() - before < 0.05


def test_workers_share_connections_and_a_killed_one_costs_only_its_own(serve, bundle, until):
    service = serve(bundle, "--workers", 2)
    clients = [service.connect() for _ in range(100)]
    assert {client.ask("/v1/predict", {"features": {"os": "new"}})[0] for client in clients} == {200}
    victim = service.workers[0]
    ports = {own.raddr.port for own in victim.net_connections() if own.raddr}
    spared = [client for client in clients if client.socket.getsockname()[1] not in ports]
    assert 25 < len(spared) < 75

    victim.kill()
    until(lambda: has_ended(victim))
    assert {client.ask("/v1/predict", {})[0] for client in spared} == {200}
    assert {service.ask("/v1/predict", {})[0] for _ in range(20)} == {200}

    until(lambda: service.metric("bidcast_workers") == 2)
    for _ in range(8):  # whichever worker is scraped
        assert service.metric("bidcast_requests_total", route="/v1/predict") == 100 + len(spared) + 20
    assert service.metric("bidcast_feature_unseen_total", feature="os") == 100
    assert service.metric("bidcast_worker_restarts_total") == 1
    until(lambda: len(spared) <= service.metric("bidcast_connections") <= len(spared) + 2)


def test_a_stuck_worker_is_replaced(serve, bundle):
    service = serve(bundle, "--stall-timeout", 1)
    service.workers[0].suspend()
    assert service.ask("/v1/predict", {})[0] == 200
    assert service.events("worker is stuck")


def test_no_worker_outlives_its_parent(serve, bundle, until):
    service = serve(bundle, "--workers", 2, "--drain", 600)
    workers = service.workers
    service.process.kill()
    until(lambda: all(map(has_ended, workers)))


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_turns_readiness_off_finishes_what_was_accepted_and_exits_0(serve, bundle, until, stop):
    service = serve(bundle, "--drain", 1)
    idle, unfinished, workers = service.connect(), service.connect(), service.workers
    request = unfinished.request("/v1/predict", {"id": "last"})
    unfinished.socket.sendall(request[:-1])

    for process in (service.process, *workers) if stop == signal.SIGINT else [service.process]:  # Ctrl-C reaches all.
        process.send_signal(stop)
    until(lambda: service.ask("/readyz")[0] == 503)
    assert service.ask("/v1/predict", {})[0] == 200
    assert idle.has_ended()
    unfinished.socket.sendall(request[-1:])

    assert unfinished.receive()[1]["id"] == "last"
    assert unfinished.headers["connection"] == "close"
    assert service.process.wait(30) == 0
    assert all(map(has_ended, workers))
    assert '"error"' not in service.log


def test_connections_that_are_still_queued_when_the_port_closes_are_answered(serve, bundle):
    service = serve(bundle)
    [worker] = service.workers
    worker.suspend()
    clients = [service.connect() for _ in range(400)]
    for client in clients:
        client.send("/healthz")
    for process in (service.process, worker):
        process.terminate()
    time.sleep(0.3)  # for the supervisor to close its copy of the socket
    worker.resume()
    assert {client.receive()[0] for client in clients} == {200}
