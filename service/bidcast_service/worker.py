"""One worker process: uvicorn on its own socket, and a thread that loads what the supervisor sends."""

import gc
import socket
import sys
import threading

import uvloop

from bidcast.errors import BidcastError
from bidcast_service import channel, log
from bidcast_service.app import create_app
from bidcast_service.batcher import Batcher
from bidcast_service.loading import load
from bidcast_service.metrics import Metrics, Recorder
from bidcast_service.options import Options
from bidcast_service.router import Router
from bidcast_service.server import Server


class Worker:
    def __init__(self, options: Options, metrics: Metrics, slot: int, content: bytes) -> None:
        self._options = options
        self._recorder = Recorder(metrics, slot)
        self._batcher = Batcher(load(content, options), self._recorder, options.max_wait)
        app = create_app(self._batcher, metrics, self._recorder, lambda: self._server.should_exit, bool(options.token))
        self._server: Server = Server(app, Router(app, self._batcher, options.token).route, self._recorder, options)

    def run(self, listener: socket.socket, supervisor: socket.socket) -> None:
        sys.setswitchinterval(0.0005)  # The longest that the loading thread's Python keeps the loop waiting.
        gc.freeze()  # A full collection would otherwise walk every imported module, for tens of milliseconds.
        self._recorder.serving(self._batcher.predictor)
        threading.Thread(target=self._follow, args=[supervisor], daemon=True).start()
        uvloop.run(self._server.serve_on(listener))

    def _follow(self, supervisor: socket.socket) -> None:
        for message in channel.messages(supervisor):
            if message == channel.STOP:
                self._server.should_exit = True
            else:
                self._switch(message)
        # An orphan finishes what it has accepted, but frees the port at once for whatever starts in its place.
        self._server.drain = 0
        self._server.should_exit = True

    def _switch(self, content: bytes) -> None:
        try:
            predictor = load(content, self._options)
        except BidcastError as error:  # The supervisor has loaded these very bytes, so this is a lack of memory.
            log.error("worker keeps its model", reason=str(error))
        else:
            self._recorder.serving(predictor)
            self._batcher.predictor = predictor
