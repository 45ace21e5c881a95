"""The results in words and tables, for the terminal and the report alike."""

import math
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from bidcast.evaluation.jackknife import Estimate
from bidcast.evaluation.replay import Replayed
from bidcast.evaluation.results import GROUPS, Results

_LABELS = {
    "interval_loss": "interval loss ↓",
    "crps": "CRPS ↓",
    "mae": "MAE ↓",
    "price_loss": "price loss ↓",
    "log_loss": "log loss ↓",
    "calibration": "predicted / actual",
    "ece": "ECE ↓",
    "ne": "NE ↓",
    "auc": "AUC ↑",
}
KEY = "↓ lower is better, ↑ higher is better; ± is a 95% interval"


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]  # A row of one cell is a heading.


def number(value: float, digits: int = 4, like: float | None = None) -> str:
    """To some significant digits, of the value itself or of one that it is `like`."""
    scale = abs(value if like is None else like)
    decimals = digits - 1 - math.floor(math.log10(scale)) if 0 < scale < math.inf else 0
    return f"{value:,.{min(max(decimals, 0), 8)}f}" if math.isfinite(value) else "n/a"


def _with_margin(estimate: Estimate | None, like: float | None = None, sign: str = "") -> str:
    if estimate is None:
        return ""
    like = like or estimate.value
    margin = f" ± {number(estimate.high - estimate.value, like=like)}" if math.isfinite(estimate.high) else ""
    return sign * (estimate.value > 0) + number(estimate.value, like=like) + margin


def score_table(results: Results) -> Table:
    header = ["", f"model {results.model}", "no features"]
    header += [f"against {results.against}", "difference (99%)", "gate"] if results.against else []
    rows = []
    for title, names in GROUPS.items():
        if first := results.scores.get(names[0]):
            rows.append([f"{title}: {first.rows:,} rows, {first.covers}"])
        for name in names if first else ():
            score = results.scores[name]
            cells = [_with_margin(each, score.value) for each in (score, score.baseline, score.against)]
            cells += [_with_margin(score.difference, score.value, "+"), score.verdict or ""]
            rows.append([_LABELS.get(name) or _LABELS[name.partition("_")[2]], *cells][: len(header)])
    return Table(header, rows)


def replay_table(results: Results, replay: Replayed) -> Table:
    scale = max(policy.spend[1] for policy in replay.policies)

    def span(ends: tuple[float, float], share: bool = False) -> str:
        return " to ".join(dict.fromkeys(f"{end:.1%}" if share else number(end, like=scale) for end in ends))

    suffix = {"against": f" {results.against}", "best fixed shading": f" × {replay.best_factor:g}"}
    rows = [
        [
            policy.name + suffix.get(policy.name, ""),
            f"{policy.undecided:.1%}",
            span(policy.win_rate, share=True),
            span(policy.spend),
            span(policy.surplus),
            _with_margin(policy.estimated_surplus, scale),
        ]
        for policy in replay.policies
    ]
    return Table(["bids", "undecided", "win rate", "spend", "surplus", "estimated surplus"], rows)


def replay_caption(results: Results, replay: Replayed) -> str:
    amounts = {"a thousand impressions": replay.value.cpm, "a click": replay.value.click}
    amounts |= {"an install": replay.value.install}
    worth = " and ".join(f"{amount:g} {results.currency} for {what}" for what, amount in amounts.items() if amount)
    caption = (
        f"{replay.rows:,} rows, {results.scores['interval_loss'].covers}{', as first price' * replay.as_first_price}, "
        f"at a value of {worth or 0}. Money is {results.currency} per thousand auctions."
    )
    if any(policy.undecided for policy in replay.policies):
        caption += (
            " The log cannot decide every bid: a range holds whichever way the undecided ones went, and only the"
            " estimate fills them in from the model's curve."
        )
    return caption


def notes(results: Results) -> list[str]:
    return [f"{rows:,} rows left out of {reason}" for reason, rows in results.left_out.items()]


def verdict(results: Results) -> str:
    if results.worse:
        return f"Model {results.model} is worse than {results.against}: {'; '.join(results.worse)}."
    return f"Model {results.model} is not significantly worse than {results.against}."


def describe(results: Results) -> str:
    parts = [f"{results.rows:,} rows. {KEY}.", "\n".join(_aligned(score_table(results)))]
    if replay := results.replay:
        caption = textwrap.fill(f"Replay: {replay_caption(results, replay)}", 110)
        parts.append("\n".join([caption, *_aligned(replay_table(results, replay))]))
    remarks = [f"note: {note}" for note in notes(results)] + [f"warning: {text}" for text in results.warnings]
    return "\n\n".join(filter(None, [*parts, "\n".join(remarks), results.against and verdict(results)]))


def _aligned(table: Table) -> Iterator[str]:
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*(row for row in rows if len(row) > 1), strict=True)]
    for row in rows:
        yield row[0] if len(row) == 1 else "  " + "   ".join(map(str.ljust, row, widths)).rstrip()
