"""The report's figures. Each function draws on a figure of its own."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from bidcast.bundle import Manifest
from bidcast.curve import Curves
from bidcast.evaluation.diagnosis import curves_of
from bidcast.evaluation.evaluate import Evaluation
from bidcast.evaluation.facts import EVENTS, Facts
from bidcast.evaluation.replay import FACTORS, Replayed
from bidcast.features import Floats, Ints

BLUE, ORANGE, GREEN, GREY, INK = "#2563b0", "#d9730d", "#1a7f5a", "#8a93a0", "#1d2530"
_COLOURS = (BLUE, ORANGE)  # The bundle, and the one that it is held against.
_TITLES = {"win": "Winning at the logged bid", "click": "Clicks", "install": "Installs"}
_PRICE_ROWS = 5_000
_FEATURES_SHOWN = 15


class Market(NamedTuple):
    """Sampled rows that say something about the price, and each bundle's curves for them."""

    facts: Facts
    curves: dict[str, Curves]
    currency: str

    def typical(self, quantiles: Sequence[float], among: Ints) -> Ints:
        """Rows from the cheap to the dear, by what the model expects and not by how well it did."""
        order = among[next(iter(self.curves.values())).expected_price()[among].argsort()]
        return np.array([*dict.fromkeys(order[(np.array(quantiles) * len(order)).astype(int)])])


def market_of(evaluation: Evaluation) -> Market:
    tables = evaluation.sample.tables()
    facts = evaluation.rules.facts(tables[0])[0]
    known = ~np.isnan(facts.low)
    known &= known.cumsum() <= _PRICE_ROWS
    curves = {
        name: curves_of(predictor, table.filter(known))
        for name, predictor, table in zip(_names(evaluation.manifests), evaluation.predictors, tables, strict=True)
        if predictor.bins
    }
    return Market(facts.take(known), curves, evaluation.results.currency)


def win_curves(market: Market) -> Figure:
    figure, (single, mean) = _panels(1, 2, 3.7)
    facts, own = market.facts, next(iter(market.curves.values()))
    share = facts.weight / facts.weight.sum()
    bids = np.linspace(0, _reach(own, own.rows, share, 0.95), 300)
    rows = market.typical([0.03, 0.3, 0.6, 0.85, 0.97], own.rows)
    for row, colour in zip(rows, ("#8fbce8", "#5b97d6", BLUE, "#184682", "#0c2545"), strict=False):
        label = f"expected price {own.expected_price()[row]:.3g}, floor {own.floor[row]:.3g}"
        single.plot(bids, own.win_probability(row, bids), color=colour, lw=1.8, label=label)
    least, most = (share @ (bound[:, None] <= bids) for bound in (facts.high, facts.low))
    mean.fill_between(bids, least, most, color=GREY, alpha=0.3, lw=1.5, label="what the log allows")
    for (name, curves), colour in zip(market.curves.items(), _COLOURS, strict=False):
        mean.plot(bids, share @ curves.win_probability(curves.rows[:, None], bids), color=colour, lw=1.8, label=name)
    for axes, title in ((single, "Single requests, from cheap to dear"), (mean, "All requests, beside the log")):
        _label(axes, title, f"bid ({market.currency} CPM)", "chance of winning")
        axes.set(xlim=(0, bids[-1]), ylim=(0, 1.02))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(loc="lower right", frameon=False, fontsize=9)
    return figure


def reliability(evaluation: Evaluation) -> Figure:
    events = [event for event in EVENTS if f"{event}_log_loss" in evaluation.results.scores]
    figure, panels = _panels(1, len(events), 3.6, width=3.7 * len(events))
    cards = [card for role, card in evaluation.cards.items() if role != "baseline"]
    for axes, event in zip(panels, events, strict=True):
        for card, name, colour in zip(cards, _names(evaluation.manifests), _COLOURS, strict=False):
            if card.rows[f"{event}_log_loss"]:
                groups = card.reliability(event)
                points = [(g.predicted, g.happened.value, g.happened.high - g.happened.value) for g in groups]
                x, y, margin = np.array(points).T
                axes.errorbar(x, y, margin, fmt="o", ms=4.5, elinewidth=1, color=colour, label=name)
        end = 1.02 if event == "win" else min(max(axes.get_xlim()[1], axes.get_ylim()[1]), 1.02)
        axes.plot([0, end], [0, end], color=GREY, lw=1, ls="--", zorder=1)
        ticks = [0, 0.25, 0.5, 0.75, 1]
        if event != "win":  # Most rates crowd near 0, and a square root spreads them.
            for set_scale in (axes.set_xscale, axes.set_yscale):
                set_scale("function", functions=(lambda rate: np.sqrt(np.maximum(rate, 0)), np.square))
            ticks = [float(f"{end * (0.9 * tick) ** 2:.1g}") for tick in ticks]
        labels = [f"{100 * tick:g}%" for tick in ticks]
        axes.set(xticks=ticks, yticks=ticks, xticklabels=labels, yticklabels=labels)
        axes.set(xlim=(0, end), ylim=(0, end))
        _label(axes, _TITLES[event], "predicted", "happened")
    panels[0].legend(loc="upper left", frameon=False, fontsize=9)
    return figure


def distributions(market: Market) -> Figure:
    """A row of panels for each bundle, and a column for each request."""
    facts = market.facts
    priced = np.flatnonzero(~np.isnan(facts.price))
    rows = market.typical([0.15, 0.4, 0.65, 0.9], priced if len(priced) else np.arange(len(facts.low)))
    figure, panels = _panels(len(market.curves), len(rows), 0.5 + 2.4 * len(market.curves), sharey="col")
    for column, row in enumerate(rows):
        one = np.array([row]), np.ones(1)
        reach = max(min(_reach(c, *one, 0.95), 3 * _reach(c, *one, 0.6)) for c in market.curves.values())
        edges = np.asarray(MaxNLocator(45, steps=[1, 2, 2.5, 5]).tick_values(0, max(reach, 1.1 * facts.low[row])))
        for axes, (name, curves), colour in zip(
            panels[column :: len(rows)], market.curves.items(), _COLOURS, strict=False
        ):
            chance = np.diff(curves.win_probability(row, edges[1:].round(12)), prepend=0)
            axes.stairs(chance, edges, fill=True, color=colour, alpha=0.6)
            if len(priced):
                axes.axvline(facts.low[row], color=INK, lw=1.5, label="true price")
            else:
                span = facts.low[row], min(facts.high[row], edges[-1])
                axes.axvspan(*span, color=GREY, alpha=0.25, lw=0, label="where the log puts the true price")
            axes.axvline(curves.median_price()[row], color=GREEN, lw=1.5, ls="--", label="estimated price (median)")
            title = f"{'Second' if facts.second[row] else 'First'} price, floor {curves.floor[row]:.3g}"
            _label(axes, title, f"price ({market.currency} CPM)", "" if column else name)
            axes.set_xlim(0, edges[-1])
            axes.yaxis.set(major_locator=MaxNLocator(4), major_formatter=lambda rate, _: f"{100 * rate:g}%")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False)
    return figure


def importance(rises: dict[str, dict[str, float]]) -> Figure:
    longest = min(max(map(len, rises.values())), _FEATURES_SHOWN)
    figure, panels = _panels(1, len(rises), 1.2 + 0.21 * longest, width=3.7 * len(rises))
    for axes, (target, by_feature) in zip(panels, rises.items(), strict=True):
        names = sorted(by_feature, key=by_feature.__getitem__, reverse=True)[:longest]
        axes.barh(range(len(names)), [100 * by_feature[name] for name in names], 0.7, color=BLUE)
        # A name is the user's text: no control character may break the SVG, and no dollar sign start a formula.
        shown = ["".join(filter(str.isprintable, name[:24])) + "…" * (len(name) > 24) for name in names]
        axes.set_yticks(range(len(names)), shown, parse_math=False)
        axes.set_ylim(longest - 0.4, -0.6)
        axes.grid(False, axis="y")
        _label(axes, target.capitalize(), "rise in loss when shuffled (%)", "")
    return figure


def training(manifest: Manifest) -> Figure:
    models = {"Win price": manifest.win_price, " and ".join(manifest.tasks).capitalize(): manifest.response}
    histories = {title: model.history for title, model in models.items() if model}
    figure, panels = _panels(1, 2 * len(histories), 2.6, width=5.5 * len(histories))
    for k, (title, history) in enumerate(histories.items()):
        epochs, *losses = np.reshape([(c.epoch, c.training_loss, c.validation_loss) for c in history], (-1, 3)).T
        for axes, kind, loss, colour in zip(
            panels[2 * k :], ("training", "validation"), losses, (GREY, BLUE), strict=False
        ):
            axes.plot(epochs, loss, "o-", color=colour, ms=3)
            axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            _label(axes, title, "epoch", f"{kind} loss")
    return figure


def replay(replayed: Replayed, manifests: Sequence[Manifest], currency: str) -> Figure:
    figure, panels = _panels(1, 2, 3.6)
    least, most = np.array([policy.surplus for policy in replayed.by_factor]).T
    estimated = [policy.estimated_surplus.value for policy in replayed.by_factor]
    if (least < most).any():
        panels[0].fill_between(FACTORS, least, most, color=GREY, alpha=0.2, lw=0, label="what the log allows")
    panels[0].plot(FACTORS, estimated, "o-", color=GREY, ms=3, label="a fixed share of the value")
    for policy, name, colour in zip(replayed.policies[:-2], _names(manifests), _COLOURS, strict=False):
        panels[0].axhline(policy.estimated_surplus.value, color=colour, lw=1.8, label=name)
    panels[0].legend(loc="best", frameon=False, fontsize=9)
    panels[0].set_ylim(bottom=min(0, least.min()))
    unit = f"surplus ({currency} per thousand auctions)"
    _label(panels[0], "Against every shading factor", "shading factor", unit)

    policies = replayed.policies
    colours = [*_COLOURS[: len(policies) - 2], GREY, GREY]
    panels[1].barh([p.name for p in policies], [p.estimated_surplus.value for p in policies], 0.55, color=colours)
    for k, policy in enumerate(policies):
        if policy.undecided:
            panels[1].plot(policy.surplus, [k, k], "|-", color=INK, lw=1, ms=8)
    panels[1].invert_yaxis()
    panels[1].grid(False, axis="y")
    _label(panels[1], "Surplus" + ", and what the log allows" * any(p.undecided for p in policies), unit, "")
    return figure


def _names(manifests: Sequence[Manifest]) -> list[str]:
    return [f"{role} {manifest.model}" for role, manifest in zip(("model", "against"), manifests, strict=False)]


def _reach(curves: Curves, rows: Ints, share: Floats, chance: float) -> float:
    """A bid at which these rows win with about this chance, so that a long tail does not squeeze the picture."""
    ends = curves.bins.end[:-1]
    reached = (share @ curves.win_probability(rows[:, None], ends)).searchsorted(chance)
    return 1.05 * float(ends[min(int(reached), len(ends) - 1)] or curves.bins.top)


def _panels(rows: int, columns: int, height: float, width: float = 11, **sharing: Any) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width, height), layout="constrained")
    panels: list[Axes] = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[:].set_color(GREY)
        axes.grid(color="#e8ebef")
        axes.set_axisbelow(True)
        axes.tick_params(color=GREY, labelcolor=INK, labelsize=9)
    return figure, panels


def _label(axes: Axes, title: str, x: str, y: str) -> None:
    axes.set_title(title, loc="left", fontsize=10.5, fontweight="bold", color=INK)
    axes.set_xlabel(x, fontsize=9.5, color=INK)
    axes.set_ylabel(y, fontsize=9.5, color=INK)
