"""A server is timed only if it gives bidcast's replies, both alone and among concurrent requests."""

import json
import math
import sys
from typing import Any

from benchmarks import load
from benchmarks.speed.cases import Case
from benchmarks.speed.servers import Running
from benchmarks.speed.turns import CONNECTIONS

from bidcast import Predictor

_ALONE = 4


def expected_replies(predictor: Predictor, case: Case, bodies: list[bytes]) -> list[dict]:
    """Of the first requests, each scored by itself."""
    predict = predictor.predict_openrtb if case.form == "openrtb" else predictor.predict
    return [predict(json.loads(body)) for body in bodies[: _ALONE + CONNECTIONS]]


def check(running: Running, case: Case, bodies: list[bytes], expected: list[dict]) -> None:
    got = {number: running.ask(case, body) for number, body in enumerate(bodies[:_ALONE])}

    def keep(number: int, status: int, body: bytes) -> None:
        if status == 200:
            got[_ALONE + number] = body

    requests = running.requests(case, bodies[_ALONE : len(expected)])
    load.run(running.port, requests, len(requests) * 1024, 1 / 1024, CONNECTIONS, keep, grace=60)
    if running.server.name == "empty":
        return
    for number, reply in enumerate(expected):
        if found := _difference(running.reply(got[number]), reply, "reply") if number in got else "no reply":
            sys.exit(f"{running.server.name} differs from bidcast on request {number} of {case.name}: {found}")


def _difference(got: Any, expected: Any, path: str) -> str | None:
    if isinstance(expected, dict) and isinstance(got, dict) and got.keys() == expected.keys():
        keys = expected.keys()
    elif isinstance(expected, list) and isinstance(got, list) and len(got) == len(expected):
        keys = range(len(expected))
    elif got == expected or (
        # A surplus is a difference of two prices, so near zero only its absolute error is small.
        type(got) is type(expected) is float
        and math.isclose(got, expected, rel_tol=1e-4, abs_tol=1e-5 if path.endswith("surplus") else 1e-12)
    ):
        return None
    else:
        return f"{path} is {got}, not {expected}"
    return next(filter(None, (_difference(got[key], expected[key], f"{path}.{key}") for key in keys)), None)
