"""Each example spec trains on generated rows in its data set's published layout."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from bidcast import Predictor
from bidcast.spec import Spec
from bidcast.training.pipeline import train

EXAMPLES = Path(__file__).parents[1] / "examples"
ROWS = 1500


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def trained(tmp_path):
    def on(example, columns, header=()):
        rows = [header] * bool(header) + list(zip(*columns, strict=True))
        (tmp_path / "log.txt").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
        train([tmp_path / "log.txt"], Spec.load(EXAMPLES / example), tmp_path / "m.bidcast")
        return Predictor.load(tmp_path / "m.bidcast")

    return on


def with_gaps(rng, column):
    return np.where(rng.random(ROWS) < 0.2, "", column.astype(str))


def p_click(predictor, **features):
    return predictor.predict({"features": features})["candidates"][0]["p_click"]


def test_sharechat(trained, rng):
    categories = rng.integers(0, 2, (31, ROWS)) + 3346
    click = rng.random(ROWS) < np.where(categories[0] == 3346, 0.8, 0.1)
    columns = [np.arange(ROWS), rng.integers(45, 67, ROWS), *categories, *rng.integers(0, 2, (9, ROWS))]
    columns += [with_gaps(rng, column) for column in rng.exponential(size=(38, ROWS))]
    header = [f"f_{number}" for number in range(80)] + ["is_clicked", "is_installed"]
    predictor = trained("sharechat.toml", [*columns, click * 1, (rng.random(ROWS) < 0.2) * 1], header)
    assert (predictor.tasks, len(predictor.spec.features)) == (["click", "install"], 78)
    assert p_click(predictor, f_2=3346) > p_click(predictor, f_2=3347)


def test_criteo(trained, rng):
    hashes = rng.choice(["68fd1e64", "05db9164"], (26, ROWS))
    click = rng.random(ROWS) < np.where(hashes[-1] == "68fd1e64", 0.8, 0.1)
    counts = [with_gaps(rng, column) for column in rng.geometric(0.1, (13, ROWS)) - 2]
    predictor = trained("criteo.toml", [click * 1, *counts, *(with_gaps(rng, column) for column in hashes)])
    assert predictor.tasks == ["click"]
    assert p_click(predictor, C26="68fd1e64") > p_click(predictor, C26="05db9164")


def test_ipinyou(trained, rng):
    exchange = rng.integers(1, 3, ROWS)
    before = ["b1", "20130606080104008", 1, "u1", "Mozilla/5.0 (KHTML, like Gecko)", "192.0.2.*", 15, 16]
    between = ["trqRT", "url1", "null", "mm_1", 300, 250, 0, 0, 5, "c1", 300]
    price = rng.poisson(np.where(exchange == 1, 40, 160))
    columns = np.broadcast_arrays(*before, exchange, *between, price, "page1", 3358, "10006,10063")
    predictor = trained("ipinyou.toml", columns)
    market = predictor.manifest.win_price
    assert market.wins_only
    assert market.period[0] == pytest.approx(datetime(2013, 6, 6, 0, 1, 4, tzinfo=UTC).timestamp(), abs=1)
    cheap, dear = (predictor.predict({"features": {"adexchange": each}})["median_price"] for each in (1, 2))
    assert cheap < 100 < dear
