"""The parent process. It holds the sockets and the last good bundle, and keeps a worker in every slot."""

import ipaddress
import multiprocessing
import signal
import socket
import sys
import time
from dataclasses import dataclass
from multiprocessing.process import BaseProcess

from bidcast.errors import BidcastError
from bidcast_service import channel, listeners, log
from bidcast_service.metrics import Metrics
from bidcast_service.options import Options
from bidcast_service.watch import Watch
from bidcast_service.worker import Worker

_POLL_SECONDS = 0.1
_RESTART_SECONDS = 1.0  # the least time between two starts in one slot


@dataclass
class Child:
    process: BaseProcess
    channel: socket.socket
    started: float


class Supervisor:
    def __init__(self, options: Options) -> None:
        """Raises BidcastError for a bad bundle, or a port that is taken."""
        self._options = options
        self._metrics = Metrics(options.workers)
        self._watch = Watch(options, self._metrics)
        # Held here, a socket keeps its queue of new connections while its worker is replaced.
        self._listeners = listeners.listen(options.host, options.port, options.workers)
        self._children: dict[int, Child] = {}
        self._signals: set[int] = set()
        self._patience = 2 * options.stall_timeout

    def run(self) -> None:
        """Serve until SIGTERM or SIGINT."""
        log.start()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda received, _: self._signals.add(received))
        try:
            self._start_all()
            while not self._signals - {signal.SIGHUP}:
                if forced := signal.SIGHUP in self._signals:
                    self._signals.remove(signal.SIGHUP)
                if self._watch.poll(forced):
                    self._tell_all(self._watch.content)
                for slot in self._children:
                    self._tend(slot)
                time.sleep(_POLL_SECONDS)
        finally:
            self._stop_all()

    def _start_all(self) -> None:
        for slot in range(self._options.workers):
            self._start(slot)
        while not all(self._metrics.rows["model"]):
            if not all(child.process.is_alive() for child in self._children.values()):
                raise BidcastError("a worker ended as it started; is there memory for this many --workers?")
            time.sleep(0.01)
        host, port = self._listeners[0].getsockname()[:2]
        if not self._options.token and not ipaddress.ip_address(host).is_loopback:
            log.warning("open to the network without a token; set BIDCAST_TOKEN to require one")
        log.info("ready", url=listeners.url(host, port), model=self._watch.model, workers=self._options.workers)

    def _start(self, slot: int) -> None:
        ours, theirs = socket.socketpair()
        ours.settimeout(self._patience)
        process = multiprocessing.get_context("fork").Process(target=self._work, args=(slot, ours, theirs))
        process.start()
        theirs.close()
        self._children[slot] = Child(process, ours, time.monotonic())

    def _work(self, slot: int, ours: socket.socket, theirs: socket.socket) -> None:
        """In the child. A channel ends only when every copy of the supervisor's end is closed."""
        others = [listener for listener in self._listeners if listener is not self._listeners[slot]]
        for inherited in (ours, *others, *(child.channel for child in self._children.values())):
            inherited.close()
        try:
            Worker(self._options, self._metrics, slot, self._watch.content).run(self._listeners[slot], theirs)
        except Exception:
            log.fault("worker failed")
            sys.exit(1)

    def _tend(self, slot: int) -> None:
        child, row = self._children[slot], self._metrics.rows[slot]
        if child.process.is_alive():
            # Counted in polls and not by the clock, so that a machine that was paused does not look stuck.
            row["silence"] += _POLL_SECONDS if row["model"] else 0
            if row["silence"] > self._patience:
                log.error("worker is stuck", worker=slot)
                child.process.kill()
            return
        self._metrics.vacate(slot)
        if time.monotonic() - child.started > _RESTART_SECONDS:
            log.error("replacing a worker", worker=slot, exit_code=child.process.exitcode)
            self._metrics.supervisor["restarts"] += 1
            child.channel.close()
            child.process.close()
            self._start(slot)

    def _tell_all(self, message: bytes) -> None:
        for child in self._children.values():
            try:
                channel.send(child.channel, message)
            except OSError:  # Dead or stuck. Its replacement starts from the newest bundle.
                child.process.kill()

    def _stop_all(self) -> None:
        log.info("stopping")
        for listener in self._listeners:
            listener.close()
        self._tell_all(channel.STOP)
        deadline = time.monotonic() + self._options.drain + self._options.stall_timeout + 3
        for child in self._children.values():
            child.process.join(max(0, deadline - time.monotonic()))
            child.process.kill()
            child.process.join()
        log.info("stopped")
