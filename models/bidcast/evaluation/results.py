"""The scores side by side, and which differences between two bundles count."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from bidcast.evaluation.jackknife import Estimate, estimate
from bidcast.evaluation.replay import Replayed
from bidcast.evaluation.scorecard import Scorecard

WON_ONLY = "won auctions only"

# Each group's scores. The first is a loss, and the others cover the same rows.
GROUPS = {
    "Market price": ("interval_loss",),
    "Prices that were seen": ("crps", "mae", "price_loss"),
    "Winning at the logged bid": ("win_log_loss", "win_calibration", "win_ece"),
    "Clicks": ("click_log_loss", "click_ne", "click_auc", "click_calibration"),
    "Installs": ("install_log_loss", "install_ne", "install_auc", "install_calibration"),
}


class Score(Estimate, omit_defaults=True):
    """The bundle's score with its 95% interval."""

    rows: int
    covers: str
    baseline: Estimate
    against: Estimate | None = None
    difference: Estimate | None = None  # This bundle's less the other's, paired, with a 99% interval.
    verdict: Literal["better", "worse", "no clear difference"] | None = None  # Only for a score that gates.


class Results(Struct):
    """What `--json` prints."""

    model: str
    against: str | None
    currency: str
    rows: int
    left_out: dict[str, int]
    scores: dict[str, Score]
    replay: Replayed | None
    warnings: list[str]
    worse: list[str]  # Why the bundle should not replace the other; empty if it may.


def side_by_side(
    cards: Mapping[str, Scorecard], kinds: Counter[tuple[bool, bool]], tolerance: float
) -> dict[str, Score]:
    """`kinds` counts the rows that bound the market price, by whether they were won and whether it was seen."""
    scores = {role: card.scores() for role, card in cards.items()}
    lost = kinds[False, True] + kinds[False, False]
    every = "won and lost auctions" if lost else WON_ONLY
    seen = "won auctions, and lost ones with min_to_win" if kinds[False, False] else every
    covers = {"interval_loss": every, "win_log_loss": every, "crps": seen if kinds[False, True] else WON_ONLY}
    # Where a loss hides the price, those seen are the cheap ones, and their scores favour a model that guesses low.
    gates = {"interval_loss": True, "crps": not kinds[False, False], "win_log_loss": lost > 0}
    gates |= {"click_log_loss": True, "install_log_loss": True}

    compared = {}
    for names in GROUPS.values():
        for name in names if names[0] in scores["model"] else ():
            own = scores["model"][name]
            whole, rows = estimate(own), cards["model"].rows[names[0]]
            rest = rows, covers.get(names[0], WON_ONLY), estimate(scores["baseline"][name])
            score = compared[name] = Score(whole.value, whole.low, whole.high, *rest)
            if (other := scores.get("against", {}).get(name)) is not None:
                score.against, score.difference = estimate(other), estimate(own - other, 99)
                if gates.get(name) and not math.isnan(score.difference.low):
                    # Single precision alone moves a score by a millionth.
                    margin = max(tolerance, 1e-6) * score.against.value
                    worse, better = score.difference.low > margin, score.difference.high < -margin
                    score.verdict = "worse" if worse else "better" if better else "no clear difference"
    return compared
