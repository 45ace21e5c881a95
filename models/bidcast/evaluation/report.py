"""The evaluation as one HTML page that needs nothing else: no script, and no request to anywhere."""

import base64
import io
import warnings

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import style
from matplotlib.figure import Figure

from bidcast.evaluation import figures, tables
from bidcast.evaluation.diagnosis import Diagnosis
from bidcast.evaluation.evaluate import Evaluation
from bidcast.evaluation.facts import EVENTS

_SEGMENTS_SHOWN = 5


def render(evaluation: Evaluation) -> str:
    results, sample = evaluation.results, evaluation.sample.tables()[0]
    diagnosis = Diagnosis(evaluation.predictors[0], evaluation.rules, sample)
    # Text stays text in the SVG, so the browser's fonts draw any script, and matplotlib's need not have it.
    with style.context(["default", {"svg.fonttype": "none", "svg.hashsalt": "bidcast"}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        images = {name: _image(figure) for name, figure in _figures(evaluation, diagnosis).items()}
    pages = Environment(loader=PackageLoader("bidcast.evaluation", ""), autoescape=True, undefined=StrictUndefined)
    return pages.get_template("report.html").render(
        results=results,
        manifest=evaluation.manifests[0],
        logs=[log.name for log in evaluation.logs],
        sampled=len(sample),
        segments=diagnosis.worst_segments(_SEGMENTS_SHOWN),
        images=images,
        tables=tables,
    )


def _figures(evaluation: Evaluation, diagnosis: Diagnosis) -> dict[str, Figure]:
    results = evaluation.results
    drawn = {"training": figures.training(evaluation.manifests[0])}
    if "interval_loss" in results.scores and (diagnosis.facts.low >= 0).any():
        market = figures.market_of(evaluation)
        drawn |= {"win_curves": figures.win_curves(market), "distributions": figures.distributions(market)}
    if any(f"{event}_log_loss" in results.scores for event in EVENTS):
        drawn["reliability"] = figures.reliability(evaluation)
    if rises := diagnosis.importance():
        drawn["importance"] = figures.importance(rises)
    if results.replay:
        drawn["replay"] = figures.replay(results.replay, evaluation.manifests, results.currency)
    return drawn


def _image(figure: Figure) -> str:
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
