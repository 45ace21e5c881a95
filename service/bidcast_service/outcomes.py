"""`/v1/outcomes`: what was predicted beside what happened."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from bidcast import wire

LIMIT = 10_000

Probability = Annotated[float, Meta(ge=0, le=1)] | None
Happened = Literal[0, 1] | bool | None


class Outcome(Struct, forbid_unknown_fields=True, gc=False):
    """One bid. A prediction counts where its result is given too. A click or install counts unless `won` is 0."""

    win_probability: Probability = None
    won: Happened = None
    p_click: Probability = None
    click: Happened = None
    p_install: Probability = None
    install: Happened = None


class Outcomes(Struct, forbid_unknown_fields=True, gc=False):
    outcomes: Annotated[list[Outcome], Meta(max_length=LIMIT)]


class Counted(Struct):
    """How many pairs of a prediction and its result were counted."""

    win: int
    click: int
    install: int


_parse = wire.parser(Outcomes)


def pairs(body: bytes) -> dict[str, list[tuple[float, int]]]:
    """For each event, its predicted probabilities beside whether it happened. Raises RequestError."""
    outcomes = _parse(body).outcomes
    shown = [outcome for outcome in outcomes if outcome.won != 0]  # p_click and p_install are per shown ad.
    given = {
        "win": [(outcome.win_probability, outcome.won) for outcome in outcomes],
        "click": [(outcome.p_click, outcome.click) for outcome in shown],
        "install": [(outcome.p_install, outcome.install) for outcome in shown],
    }
    return {event: [(p, y) for p, y in sent if p is not None and y is not None] for event, sent in given.items()}
