import base64
import io
import json
import os
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pyarrow.compute as pc
import pytest
from playwright.sync_api import sync_playwright

from bidcast import Predictor
from bidcast.bundle import Bundle
from bidcast.evaluation import figures
from bidcast.evaluation.diagnosis import Diagnosis
from bidcast.evaluation.evaluate import Evaluation
from bidcast.evaluation.report import render

MARKUP = "<img src=x onerror=document.title='run'></td>&amp;"


def diagnose(predictor, logs):
    evaluation = Evaluation(predictor, logs)
    return Diagnosis(predictor, evaluation.rules, evaluation.sample.tables()[0])


def test_a_planted_fault_is_the_worst_segment(predictor, log, saved):
    planted = pc.equal(log["country"], "DE").to_numpy() & (np.arange(len(log)) % 2 == 0)
    worst = diagnose(predictor, saved(log, click=np.where(planted, 1, log["click"].to_numpy()))).worst_segments(1)
    (segment,) = worst["click"]
    assert (segment.feature, segment.value.upper()[:2], segment.beyond_chance) == ("country", "DE", True)
    assert segment.actual == pytest.approx(0.5, abs=0.1)


def test_importance_finds_what_sets_the_simulated_price(predictor, log, saved):
    rises = diagnose(predictor, saved(log[:2000])).importance()["market price"]
    assert min(rises["domain"], rises["country"], rises["height"]) > 0.01 > abs(rises["os"])
    assert "creative" not in rises


def test_a_feature_name_is_drawn_as_text():
    svg = io.BytesIO()
    figures.importance({"clicks": {"$\\cost^$ <&\x01": 0.1}}).savefig(svg, format="svg")
    assert ElementTree.fromstring(svg.getvalue()).tag.endswith("svg")


@pytest.mark.parametrize(("lacks", "rows"), [("win_price", 300), ("response", 1)])
def test_a_bundle_with_one_model_gets_the_sections_that_apply(altered, log, saved, lacks, rows):
    page = render(Evaluation(altered(**{lacks: None}), saved(log[:rows])))
    assert ('id="win_curves"' in page) == ('id="replay"' in page) == (lacks == "response")
    assert 'id="reliability"' in page


@pytest.mark.skipif(not shutil.which("chromium") and not os.environ.get("CI"), reason="Chromium is not installed")
def test_the_page_works_offline_in_a_browser_and_shows_the_logs_values_as_text(
    bundle, other_bundle, log, saved, tmp_path
):
    # The model's exchange x1 is renamed to markup, and gets so many clicks that it is the worst segment.
    whole, in_x1 = Bundle.read(bundle), pc.equal(log["exchange"], "x1")
    renamed = whole.vocabularies.replace(b'"x1"', json.dumps(MARKUP).encode())
    columns = {"exchange": pc.if_else(in_x1, MARKUP, log["exchange"]), "click": pc.if_else(in_x1, 1, log["click"])}
    logs = saved(log[:1500], "<b>log.parquet", **{name: column[:1500] for name, column in columns.items()})
    evaluation = Evaluation(Predictor(replace(whole, vocabularies=renamed)), logs, Predictor.load(other_bundle))
    path = tmp_path / "report.html"
    path.write_text(render(evaluation), encoding="utf-8")

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests, messages = browser.new_page(offline=True, viewport={"width": 420, "height": 800}), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: messages.append(message.text))
        page.goto(path.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert messages == []
        drawn = dict(page.evaluate("[...document.images].map(image => [image.parentElement.id, image.naturalWidth])"))
        assert drawn.keys() == {"replay", "win_curves", "reliability", "distributions", "importance", "training"}
        assert min(drawn.values()) > 500
        assert MARKUP in page.locator("#segments td").all_inner_texts()
        assert "<b>log.parquet" in page.locator("header").inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") == 420
        svg = base64.b64decode(page.locator("#distributions img").get_attribute("src").partition(",")[2]).decode()
    assert all(text in svg for text in ("true price", evaluation.results.model, evaluation.results.against))
