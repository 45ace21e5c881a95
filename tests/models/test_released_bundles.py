"""tests/bundles keeps a bundle of each released format, trained on simulated rows, beside the answers that it gave."""

import json
from pathlib import Path

import pytest

from bidcast import Predictor
from bidcast.bundle import FORMAT
from bidcast.logs.simulator import write_market
from bidcast.training.pipeline import train

BUNDLES = Path(__file__).parents[1] / "bundles"


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_released_bundle_answers_as_it_did_and_can_be_trained_on(number, same, tmp_path):
    path = BUNDLES / f"format-{number}.bidcast"
    released = Predictor.load(path)
    write_market(tmp_path, 500, 0)
    # One model is trained further. The other is built anew from the old weights, so it must not change.
    train([tmp_path / "train.parquet"], released.spec, tmp_path / "next.bidcast", start=path, only="win_price")
    continued = Predictor.load(tmp_path / "next.bidcast")

    for case in json.loads(path.with_suffix(".json").read_text()):
        assert same(released.predict(case["request"]), case["reply"])
        reply = continued.predict(case["request"])
        assert same(reply["candidates"][1], case["reply"]["candidates"][1])
        assert reply["expected_price"] == pytest.approx(case["reply"]["expected_price"], rel=0.3)
