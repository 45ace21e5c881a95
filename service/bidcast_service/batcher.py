"""The queue of prediction requests. Those that are ready together are scored together; none waits for company."""

import asyncio
from collections import deque
from collections.abc import Sequence
from time import monotonic, thread_time

from bidcast import wire
from bidcast.errors import RequestError
from bidcast.openrtb import Plan
from bidcast.predictor import Predictor, parse_request
from bidcast_service import log
from bidcast_service.connection import Call
from bidcast_service.metrics import PREDICT, Recorder, Shed
from bidcast_service.overload import Overload

FAULT = RequestError("a fault in bidcast; its log has the place", status=500)

_BATCH_SECONDS = 0.005  # Between batches the loop sends replies, and reads and sheds new requests.
_CALL_WORK = 1000  # What any call costs, as a number of bytes of body that cost the same.
_DROPPED: dict[Shed, RequestError] = {
    "overload": RequestError("overloaded", status=503),
    "timeout": RequestError("X-Timeout-Ms passed before the request could be scored", status=503),
    "disconnected": RequestError("the client has gone", status=503),
}


class Batcher:
    def __init__(self, predictor: Predictor, recorder: Recorder, max_wait: float) -> None:
        self.predictor = predictor  # Replaced by the loading thread, and so read only once for each batch.
        self._recorder, self._overload = recorder, Overload(max_wait)
        self._queue: deque[Call] = deque()
        self._work = 0
        self._scheduled = False

    def admits(self, call: Call) -> bool:
        """False if the call has been shed."""
        if self._overload.admits(len(self._queue), self._work, call.arrived):
            return True
        self._drop(call, "overload")
        return False

    def add(self, call: Call) -> None:
        self._queue.append(call)
        self._work += len(call.body) + _CALL_WORK
        if not self._scheduled:
            self._schedule(monotonic())

    def _schedule(self, now: float) -> None:
        self._scheduled = True
        asyncio.get_running_loop().call_soon(self._run, now)

    def _run(self, scheduled_at: float) -> None:
        self._scheduled = False
        calls, work = self._take()
        started = thread_time()
        self._answer(calls, self.predictor)
        now = monotonic()
        if self._queue:
            self._schedule(now)
        if calls:
            # CPU time: by the clock, a neighbour on the core would make work look dear, so batches would shrink, and
            # small batches really are dear.
            self._overload.timed(work, thread_time() - started)
            self._recorder.batch(len(calls), now - scheduled_at)

    def _take(self) -> tuple[list[Call], int]:
        """The next batch, and its work."""
        queue, now = self._queue, monotonic()
        room, stale = _BATCH_SECONDS / self._overload.cost, self._overload.stale_before(now)
        calls: list[Call] = []
        taken = 0
        while queue:
            work = len(queue[0].body) + _CALL_WORK
            if calls and taken + work > room:
                break
            call = queue.popleft()
            self._work -= work
            if call.connection.closed:
                self._drop(call, "disconnected")
            elif call.deadline <= now:
                self._drop(call, "timeout")
            elif call.arrived < stale:
                self._drop(call, "overload")
            else:
                calls.append(call)
                taken += work
        return calls, taken

    def _drop(self, call: Call, reason: Shed) -> None:
        self._recorder.shed(reason)
        call.connection.fail(call, _DROPPED[reason])

    def _answer(self, calls: Sequence[Call], predictor: Predictor) -> None:
        try:
            results = self._results(calls, predictor)
        except Exception:
            if len(calls) > 1:  # Alone, only the call that meets the fault suffers from it.
                for call in calls:
                    self._answer([call], predictor)
                return
            log.fault("prediction failed")
            results = [FAULT]
        for call, result in zip(calls, results, strict=False):
            if isinstance(result, bytes):
                call.connection.reply(call, 200, result)
            else:
                call.connection.fail(call, result)

    def _results(self, calls: Sequence[Call], predictor: Predictor) -> list[bytes | RequestError]:
        requests: list[wire.Request] = []
        parsed: list[tuple[int, Plan | RequestError | None]] = []  # where each call's requests start, and what it is
        for call in calls:
            start, plan = len(requests), None
            try:
                if call.route == PREDICT:
                    requests.append(parse_request(call.body))
                else:
                    plan = predictor.openrtb.plan(call.body)
                    requests += plan.requests
                parsed.append((start, plan))
            except RequestError as error:
                parsed.append((start, error.with_traceback(None)))
        answers = predictor.answer(requests)
        self._recorder.predictions(answers)
        replies = [
            plan.reply(answers[start : start + len(plan.requests)])
            if isinstance(plan, Plan)
            else plan or answers[start]
            for start, plan in parsed
        ]
        return [reply if isinstance(reply, RequestError) else wire.encode(reply) for reply in replies]
