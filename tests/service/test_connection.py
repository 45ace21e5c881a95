import socket
import time
from contextlib import suppress

import pytest

from bidcast import limits

HEAD = b"POST /v1/predict HTTP/1.1\r\nHost: localhost\r\n"


def test_a_request_that_comes_a_byte_at_a_time_is_answered(service):
    client = service.connect()
    client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for byte in client.request("/v1/predict", {"id": "slow"}):
        client.socket.sendall(bytes([byte]))
        time.sleep(0.001)
    assert client.receive()[1]["id"] == "slow"


def test_a_chunked_body_is_answered_or_refused_by_its_size(service):
    client = service.connect()
    client.socket.sendall(HEAD + b'Transfer-Encoding: chunked\r\n\r\n6\r\n{"id":\r\n2\r\n7}\r\n0\r\n\r\n')
    assert client.receive()[1]["id"] == 7
    client.socket.sendall(HEAD + b"Transfer-Encoding: chunked\r\n\r\n" + (b"1000\r\n" + b" " * 4096 + b"\r\n") * 1000)
    assert client.receive()[0] == 413


def test_pipelined_requests_are_answered_in_order(service):
    client = service.connect()
    turn = [("/healthz",), ("/v1/predict", b"{"), ("/v1/predict",)]
    requests = [request for k in range(100) for request in [("/v1/predict", {"id": k}), *turn]]
    client.socket.sendall(b"".join(client.request(*request) for request in requests))
    replies = [client.receive() for _ in requests]
    assert [status for status, _ in replies] == [200, 200, 400, 405] * 100
    assert [reply["id"] for _, reply in replies[::4]] == list(range(100))
    assert client.ask("/healthz")[0] == 200


def test_a_client_that_expects_100_continue_gets_it_unless_the_body_is_too_large(service):
    client = service.connect()
    client.socket.sendall(HEAD + b"Expect: 100-continue\r\nContent-Length: 2\r\n\r\n")
    assert client.receive()[0] == 100
    client.socket.sendall(b"{}")
    assert client.receive()[0] == 200
    client.socket.sendall(HEAD + b"Expect: 100-continue\r\nContent-Length: 99999999999\r\n\r\n")
    assert client.receive()[0] == 413


def test_a_client_that_sends_all_of_a_huge_body_still_sees_the_refusal(service):
    assert service.ask("/v1/predict", b" " * (20 * limits.BODY_BYTES))[0] == 413
    assert service.metric("bidcast_requests_total", route="/v1/predict", status="413")


def test_endless_headers_are_refused(service):
    client = service.connect()
    client.socket.sendall(HEAD + b"X-Padding: " + b"a" * (3 * limits.BODY_BYTES))
    assert client.receive()[0] == 413


def test_an_offer_of_http2_as_java_makes_it_is_ignored(service):
    client = service.connect()
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAA"}
    assert [client.ask("/v1/predict", {"id": k}, offer)[1]["id"] for k in range(3)] == [0, 1, 2]


@pytest.mark.parametrize(
    "sent",
    [
        b"\x16\x03\x01\x02\x00\x01",
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        b"CONNECT localhost:1 HTTP/1.1\r\n\r\n",
        HEAD + b"Content-Length: -1\r\n\r\n",
        HEAD + b"Content-Length: 2\r\nContent-Length: 3\r\n\r\n{}",
        HEAD + b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n{}",
    ],
)
def test_what_is_not_http_gets_400_and_the_connection_ends(service, sent):
    client = service.connect()
    client.socket.sendall(sent)
    assert client.receive()[0] == 400
    assert client.has_ended()


@pytest.mark.parametrize("start", [b"1.0\r\n", b"1.0\r\nConnection: keep-alive\r\n", b"1.1\r\nConnection: close\r\n"])
def test_a_connection_that_is_not_kept_says_so_and_ends(service, start):
    client = service.connect()
    client.socket.sendall(b"POST /v1/predict HTTP/" + start + b"Content-Length: 2\r\n\r\n{}")
    assert client.receive()[0] == 200
    assert client.headers["connection"] == "close"
    assert client.has_ended()


def test_a_client_that_closes_its_half_gets_its_replies(service):
    client = service.connect()
    client.socket.sendall(client.request("/v1/predict", {}) + client.request("/v1/model"))
    client.socket.shutdown(socket.SHUT_WR)
    assert [client.receive()[0], client.receive()[0]] == [200, 200]
    assert client.has_ended()


def test_head_gets_no_body(service):
    client = service.connect()
    client.send("/readyz", method="HEAD")
    assert client.receive(head_only=True)[0] == 200
    assert client.ask("/healthz") == (200, {"status": "alive"})


def test_small_replies_on_a_reused_connection_do_not_wait_for_an_acknowledgement(service):
    """That wait is 40 ms or more for every pair of replies, so the quickest pair tells, however busy the machine."""
    client, seconds = service.connect(), []
    for _ in range(60):
        start = time.perf_counter()
        client.socket.sendall(client.request("/v1/predict", {}) * 2)
        client.receive(), client.receive()
        seconds.append(time.perf_counter() - start)
    assert min(seconds[30:]) < 0.035


def test_a_pooled_connection_idle_for_minutes_is_still_open(serve, bundle):
    fast_clock = "import time; real = time.monotonic; time.monotonic = lambda: real() * 100"
    client = serve(bundle, prelude=fast_clock).connect()
    assert client.ask("/v1/predict", {})[0] == 200
    time.sleep(1.3)
    assert client.ask("/v1/predict", {})[0] == 200


def test_stalled_clients_are_cut_off_and_others_are_not(serve, bundle, example, until):
    service = serve(bundle, "--stall-timeout", 1)
    idle, in_head, in_body, dripping, deaf = (service.connect() for _ in range(5))
    [worker] = service.workers
    in_head.socket.sendall(HEAD)
    in_body.socket.sendall(HEAD + b"Content-Length: 100\r\n\r\n{")
    dripping.socket.sendall(HEAD + b"X-Slow: ")
    deaf.socket.sendall(deaf.request("/v1/openrtb", {"imp": [{}] * 100}) * 200)  # 20 MB of replies
    until(lambda: service.metric("bidcast_connections") >= 5)

    def only_the_idle_one_is_left():
        with suppress(OSError):
            dripping.socket.sendall(b"a")
        return sum(own.status != "LISTEN" for own in worker.net_connections()) == 1

    until(only_the_idle_one_is_left)
    assert [in_head.receive()[0], in_body.receive()[0]] == [408, 408]
    assert service.metric("bidcast_requests_total", route="/v1/openrtb") < 200
    assert idle.ask("/v1/predict", example)[0] == 200


def test_the_idlest_connections_make_room_before_file_descriptors_run_out(serve, bundle):
    service = serve(bundle, prelude="import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200))")
    clients = [service.connect() for _ in range(130)]
    assert clients[0].has_ended()
    assert clients[-1].ask("/healthz")[0] == 200
