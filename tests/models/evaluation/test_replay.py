import numpy as np
import pytest

from bidcast.curve import Bins, Curves
from bidcast.errors import BidcastError
from bidcast.evaluation.evaluate import Evaluation
from bidcast.evaluation.replay import outcomes
from bidcast.wire import Value


def told(log, saved):
    """The same log, had the exchanges told every market price."""
    price = log["true_price"]
    return saved(log, "told.parquet", min_to_win=price, price=price, won=np.ones(len(log), bool))


@pytest.mark.parametrize(
    ("second", "low", "high", "expected"),
    [  # A bid of 4 for a value of 6: undecided, then the least and most wins, spend and surplus, then the estimate.
        (False, 4, 4, [0, 1, 1, 4, 4, 2, 2, 2]),
        (False, 5, np.inf, [0, 0, 0, 0, 0, 0, 0, 0]),
        (False, 0, 3, [0, 1, 1, 4, 4, 2, 2, 2]),
        (False, 0, 8, [1, 0, 1, 0, 4, 0, 2, 1]),
        (True, 3, 3, [0, 1, 1, 3, 3, 3, 3, 3]),
        (True, 1, 3, [1, 1, 1, 1, 3, 3, 5, 4]),
        (True, 2, np.inf, [1, 0, 1, 0, 4, 0, 4, 0.75]),
    ],
)
def test_a_bid_against_what_the_log_knows_of_a_uniform_price(second, low, high, expected):
    curves = Curves(Bins([(0, 0), (0, 10)]), np.array([[0, 1, 0]], np.float32), np.zeros(1))
    bids, bounds = np.array([[4], [np.nan]]), np.array([[low], [high]], float)
    found = outcomes(curves, bids, np.array([6.0]), np.array([second]), *bounds)
    assert found[1:, 0, 0] == pytest.approx(expected)
    assert not found[1:, 1, 0].any(), "no bid wins nothing"


def test_the_ranges_hold_the_truth_and_the_estimate_is_near_it(predictor, log, saved):
    censored, known = (Evaluation(predictor, logs).results.replay for logs in (saved(log), told(log, saved)))
    assert censored.policies[0].undecided > 0.1
    for bounded, truth in zip(
        [censored.policies[0], *censored.by_factor], [known.policies[0], *known.by_factor], strict=True
    ):
        for field in ("win_rate", "spend", "surplus"):
            least, most = getattr(bounded, field)
            assert least - 1e-9 <= getattr(truth, field)[0] <= getattr(truth, field)[1] <= most + 1e-9
        assert bounded.estimated_surplus.value == pytest.approx(truth.surplus[0], rel=0.1)


def test_the_replay_earns_what_the_served_bids_would_have(predictor, log, saved):
    rows = [row for row in log[:300].to_pylist() if row["loss_code"] != 200]
    weights, value = np.random.default_rng(0).uniform(1, 5, len(rows)), {"cpm": 1.5, "click": 0.05}
    earned = {"recommended": [], "full value": []}
    for row in rows:
        request = {key: row[key] for key in ("auction", "floor")} | {"time": row["time"].timestamp()}
        features = {name: row[name] for name in predictor.spec.features}
        (ad,) = predictor.predict(request | {"features": features, "candidates": [{"value": value}]})["candidates"]
        worth = ad["value"] if row["click"] is None else 1.5 + 50 * row["click"]
        for name, bid in {"recommended": ad["bid"], "full value": ad["value"]}.items():
            paid = row["true_price"] if row["auction"] == "second" else bid
            earned[name].append(worth - paid if bid is not None and bid >= row["true_price"] else 0)

    table = log.from_pylist(rows, log.schema).append_column("weight", [weights])
    exact = told(table, saved)
    policies = {p.name: p for p in Evaluation(predictor, exact, value=Value(**value)).results.replay.policies}
    for name, amounts in earned.items():
        assert policies[name].undecided == 0
        assert policies[name].surplus == pytest.approx([np.average(amounts, weights=weights)] * 2, rel=1e-4)
    assert policies["best fixed shading"].estimated_surplus.value >= policies["full value"].estimated_surplus.value


def test_at_first_price_the_full_value_earns_nothing(predictor, log, saved):
    policies = Evaluation(predictor, saved(log), as_first_price=True).results.replay.policies
    assert policies[-1].surplus == (0, 0)
    assert policies[0].surplus[0] > 0


def test_a_value_for_a_task_that_the_bundle_lacks_is_refused(altered, log, saved):
    with pytest.raises(BidcastError, match=r"--value-click: .* does not predict clicks"):
        Evaluation(altered(response=None), saved(log), value=Value(click=1))
