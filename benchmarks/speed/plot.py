"""Requests per core with bid recommendation, one panel for each number of candidates."""

from pathlib import Path
from statistics import median

from benchmarks.speed.cases import SIZES, Case
from benchmarks.speed.report import Results
from matplotlib.figure import Figure

_LABELS = {
    "bidcast": "bidcast",
    "mosec-predictor": "mosec, batched, around bidcast's Predictor",
    "mosec-graph": "mosec, batched, with bidcast's graph",
    "mosec-batched": "mosec, batched",
    "mosec": "mosec",
    "triton": "Triton, batched",
    "fastapi-tuned": "FastAPI, tuned",
    "fastapi-tutorial": "FastAPI, tutorial style",
}
_COLOURS = {"bidcast": "#1f6feb", "mosec-predictor": "#a9c8f7", "mosec-graph": "#a9c8f7"}


def draw(results: Results, path: Path) -> None:
    figure = Figure(figsize=(11, 3.2), layout="constrained")
    panels = figure.subplots(1, len(SIZES), sharey=True)
    for axes, size in zip(panels, SIZES, strict=True):
        for server, label in _LABELS.items():
            if rates := results.values("throughput", server, Case("small", "flat", size, True).name, "per_core"):
                middle = median(rates)
                spread = [[middle - min(rates)], [max(rates) - middle]]
                bars = axes.barh(label, middle, xerr=spread, color=_COLOURS.get(server, "#9aa4af"), ecolor="#444")
                axes.bar_label(bars, [f"{middle:,.0f}"], padding=3)
        axes.set_title(f"{size} candidate{'s' * (size > 1)}")
        axes.margins(x=0.25)
        axes.locator_params("x", nbins=4)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel("Requests for each second of CPU, with a bid for each candidate (median and range)", fontsize=10)
    figure.savefig(path, dpi=130)
