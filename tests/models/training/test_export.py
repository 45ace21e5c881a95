"""Each shape of network goes through the real export, and serves what torch computes."""

import numpy as np
import pytest

from bidcast import BidcastError, Predictor
from bidcast.logs.simulator import ADS, TEST_SPAN, Market, write_market
from bidcast.predictor import parse_request
from bidcast.spec import Spec
from bidcast.training.export import Networks

BRIEF = {"epochs": 1, "members": 1}
PAPER = {"preset": "paper", "epochs": 1, "batch_size": 128}


def numbers(predictor, requests):
    found = []
    for reply in predictor.answer(list(map(parse_request, requests))):
        found += [reply.expected_price, *reply.curve.win_probability] if predictor.manifest.win_price else []
        found += [getattr(ad, f"p_{task}") for ad in reply.candidates for task in predictor.tasks]
    return np.array(found)


def assert_served_as_in_torch(served, torch, requests):
    expected = numbers(torch, requests)
    assert len(expected) >= len(requests)
    np.testing.assert_allclose(numbers(served, requests), expected, rtol=1e-4, equal_nan=False)
    alone = np.concatenate([numbers(served, [request]) for request in requests])
    np.testing.assert_allclose(alone, expected, rtol=1e-4, equal_nan=False)


def simulated():
    auctions = Market(0).draw(np.random.default_rng(2), 30, *TEST_SPAN)
    return [{"time": 0}, {"time": 0, "features": {"viewability": 1e30, "os": "new", "categories": ["new", None]}}] + [
        {
            "time": float(auctions.time[row]),
            "auction": 1 + int(auctions.second[row]),
            "floor": float(auctions.floor[row]),
            "features": auctions.features(row),
            "candidates": [{"features": ad} for ad in ADS[: row**2 % 200]],
        }
        for row in range(30)
    ]


def test_the_default_model_serves_what_torch_computes(bundle, in_torch):
    assert_served_as_in_torch(Predictor.load(bundle), in_torch(bundle), simulated())


@pytest.mark.parametrize(
    ("win_price", "response"),
    [
        (PAPER, PAPER),
        (
            PAPER | {"sigma": 0, "optimizer": "qhadam"},
            PAPER | {"noise": 0.3, "optimizer": "qhadam", "shared_tower": False, "similarity": "cosine"},
        ),
        (None, PAPER | {"optimizer": "adamw", "members": 10, "depth": 6, "width": 64}),
    ],
    ids=["as published", "one-hot, QHAdam, no shared tower, cosine", "AdamW, 10 folds, deep, wide"],
)
def test_each_variant_of_the_papers_exports_and_serves(learn, in_torch, tmp_path, win_price, response):
    write_market(tmp_path, 2_000, 0)
    spec = Spec.load(tmp_path / "spec.toml").model_dump() | {"win_price": win_price or {}, "response": response}
    model = learn(tmp_path / "train.parquet", spec, exported=True, only=None if win_price else "response")
    assert model.tasks == ["click", "install"]
    assert_served_as_in_torch(model, in_torch(model.path), simulated())


def test_a_log_with_no_features_at_all_serves_both_models(learn, in_torch, second_price, curve, rate, rng):
    log = second_price(rng.uniform(0, 4, 2_000), 3.0) | {"click": rng.random(2_000) < 0.2}
    model = learn(log, {"win_price": BRIEF, "response": BRIEF}, exported=True)
    assert [*curve(model, [1, 3]), rate(model)] == pytest.approx([0.25, 0.75, 0.2], abs=0.05)
    assert_served_as_in_torch(model, in_torch(model.path), [{"candidates": [{}] * count} for count in (1, 0, 3)])


def test_installs_alone_are_learnt_from_an_ads_tags_and_numbers_at_one_in_a_million(learn, in_torch, rng):
    topics, size = [["x", "y"], ["y"], ["z", "x", "y"], ["z"]] * 1_000, rng.random(4_000)
    install = rng.random(4_000) < np.where(np.arange(4_000) % 2, 0.1, 0.4) * (0.5 + size)
    log = {"topics": topics, "size": size, "install": install, "weight": np.where(install, 1, 300_000)}
    spec = {"ad": {"topics": "tags", "size": "number"}, "response": {"epochs": 6, "members": 1}}
    model = learn(log, spec, exported=True)
    ads = [{"features": {"topics": tags, "size": size}} for tags in ("y", "x,y") for size in (0.1, 0.9)]
    chances = np.array([0.06, 0.14, 0.24, 0.56])
    assert numbers(model, [{"candidates": ads}]) == pytest.approx(chances / (1 - chances) / 300_000, rel=0.45)
    assert_served_as_in_torch(model, in_torch(model.path), [{"candidates": ads}, {}, {"candidates": []}])


def test_nothing_is_written_where_onnx_runtime_and_torch_differ(learn, tmp_path, monkeypatch):
    run = Networks.run
    monkeypatch.setattr(Networks, "run", lambda *given: {name: x * 1.001 for name, x in run(*given).items()})
    with pytest.raises(BidcastError, match="ONNX Runtime and torch differ"):
        learn({"click": [0, 1] * 50}, {"response": BRIEF}, exported=True, out=tmp_path / "model.bidcast")
    assert not list(tmp_path.iterdir())
