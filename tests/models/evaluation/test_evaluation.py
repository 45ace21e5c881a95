import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pyarrow import parquet
from sklearn import metrics

from bidcast import Predictor
from bidcast.errors import BidcastError
from bidcast.evaluation import sample
from bidcast.evaluation.evaluate import Evaluation
from bidcast.logs import reader
from bidcast.logs.predictions import write_predictions


def warned(results, text):
    return any(text in warning for warning in results.warnings)


def test_weighted_scores_match_scikit_learn(predictor, bundle, log, saved, tmp_path):
    weight = np.random.default_rng(0).uniform(1, 20, len(log))
    logs = saved(log, weight=weight)
    scores = Evaluation(predictor, logs).results.scores
    write_predictions(bundle, logs, tmp_path / "out.parquet")
    predicted, won = parquet.read_table(tmp_path / "out.parquet"), log["won"].to_numpy() == 1

    for task in ("click", "install"):
        p, y, w = predicted[f"p_{task}"].to_numpy()[won], log[task].to_numpy()[won], weight[won]
        rate = np.average(y, weights=w)
        loss, plain, trained = (
            metrics.log_loss(y, np.broadcast_to(q, y.shape), sample_weight=w)
            for q in (p, rate, predictor.manifest.response.rates[task])
        )
        assert scores[f"{task}_log_loss"].value == pytest.approx(loss)
        assert scores[f"{task}_ne"].value == pytest.approx(loss / plain)
        assert scores[f"{task}_ne"].baseline.value == pytest.approx(trained / plain)
        assert scores[f"{task}_auc"].value == pytest.approx(metrics.roc_auc_score(y, p, sample_weight=w), abs=1e-3)
        assert scores[f"{task}_calibration"].value == pytest.approx(np.average(p, weights=w) / rate)
        assert (scores[f"{task}_auc"].rows, scores[f"{task}_auc"].covers) == (won.sum(), "won auctions only")

    second = log["auction"].to_numpy() == "second"
    seen = np.where(second, won, ~np.isnan(log["min_to_win"].to_numpy()))
    prices = log["true_price"].to_numpy()[seen], predicted["median_price"].to_numpy()[seen]
    assert scores["mae"].value == pytest.approx(metrics.mean_absolute_error(*prices, sample_weight=weight[seen]))
    assert scores["interval_loss"].high < scores["interval_loss"].baseline.low


def test_the_scores_of_winning_are_those_of_the_served_curve(predictor, log, saved):
    rows = [row for row in log[:400].to_pylist() if row["loss_code"] != 200]
    requests = [
        {key: row[key] for key in ("auction", "floor")}
        | {
            "time": row["time"].timestamp(),
            "bids": [row["bid"]],
            "features": {n: row[n] for n in predictor.spec.request},
        }
        for row in rows
    ]
    p = np.array([predictor.predict(request)["curve"]["win_probability"][0] for request in requests])
    won = np.array([row["won"] for row in rows])
    scores = Evaluation(predictor, saved(log[:400])).results.scores
    assert scores["win_log_loss"].value == pytest.approx(metrics.log_loss(won, p), rel=1e-4)
    assert scores["win_calibration"].value == pytest.approx(p.sum() / won.sum(), rel=1e-4)
    gaps = np.bincount(np.minimum(20 * p, 19).astype(int), p - won)
    assert scores["win_ece"].value == pytest.approx(np.abs(gaps).sum() / len(p), rel=1e-3)


def test_small_chunks_give_the_same_scores_and_a_bounded_sample_of_the_same_weight(predictor, log, saved, monkeypatch):
    whole = Evaluation(predictor, saved(log)).results
    monkeypatch.setattr(reader, "CHUNK_ROWS", 700)
    monkeypatch.setattr(sample, "_ROWS", {False: 200, True: 20})
    parts = Evaluation(predictor, saved(log[:1500], "a.parquet") + saved(log[1500:], "b.parquet"))
    for name, score in parts.results.scores.items():
        assert (score.value, score.low) == pytest.approx((whole.scores[name].value, whole.scores[name].low), rel=1e-4)
    (kept,) = parts.sample.tables()
    assert len(kept) == 220
    assert pc.sum(kept["weight"]).as_py() == pytest.approx(len(log))


def test_a_worse_bundle_fails_the_gate_and_a_better_or_equal_one_passes(predictor, other_bundle, log, saved):
    other, logs = Predictor.load(other_bundle), saved(log)
    worse = Evaluation(other, logs, predictor).results
    assert "interval_loss is significantly worse" in worse.worse
    assert worse.scores["crps"].verdict is None, "the prices that were seen are the cheap ones"
    assert not Evaluation(predictor, logs, other).results.worse
    assert not Evaluation(predictor, logs, predictor).results.worse
    assert not Evaluation(other, logs, predictor, tolerance=1).results.worse


def test_a_bundle_that_has_lost_a_model_fails_the_gate(predictor, altered, log, saved):
    no_prices, no_clicks = altered(win_price=None), altered(response=None)
    assert Evaluation(no_prices, saved(log), predictor).results.worse == ["it does not predict prices"]
    gained = Evaluation(predictor, saved(log), no_clicks).results
    assert not gained.worse
    assert gained.scores["click_ne"].against is None


def test_each_bundle_reads_the_log_by_its_own_spec(predictor, altered, log, saved):
    logs = saved(log, other_floor=pa.repeat(0.0, len(log)))
    other = altered({"columns": {"floor": "other_floor"}})
    alone, beside = Evaluation(other, logs).results, Evaluation(predictor, logs, other).results
    assert beside.scores["click_ne"].against.value == pytest.approx(alone.scores["click_ne"].value)


def test_bundles_in_different_currencies_are_not_compared(predictor, altered, log, saved):
    with pytest.raises(BidcastError, match="USD and JPY"):
        Evaluation(predictor, saved(log), altered({"currency": "JPY"}))


def test_rows_of_the_training_period_are_counted(predictor, market, log, saved):
    trained = parquet.read_table(market / "train.parquet")[1000:1300]
    assert warned(Evaluation(predictor, saved(trained, "a.parquet") + saved(log)).results, "in 300 of 4,300 rows")
    assert Evaluation(predictor, saved(log)).results.warnings == []
    assert warned(Evaluation(predictor, saved(log.drop_columns("time"))).results, "cannot be checked")


def test_the_newest_rows_leave_the_install_scores_only(altered, log, saved):
    time, won = log["time"].to_numpy(), log["won"].to_numpy() == 1
    newest_first = saved(log.take(np.arange(len(log))[::-1]))
    scores = Evaluation(altered({"install_window": "1d"}), newest_first).results.scores
    assert scores["install_ne"].rows == (won & (time <= time.max() - np.timedelta64(1, "D"))).sum()
    assert scores["click_ne"].rows == won.sum()


def test_a_log_of_wins_is_labelled_and_first_price_payments_are_not_market_prices(predictor, altered, log, saved):
    wins = log.filter(pc.field("won") == 1)
    market = predictor.manifest.win_price.model_copy(update={"wins_only": True})
    results = Evaluation(altered(win_price=market), saved(wins)).results
    assert {score.covers for score in results.scores.values()} == {"won auctions only"}
    assert warned(results, "wins_only")
    paid = Evaluation(predictor, saved(wins.filter(pc.field("auction") == "first").drop_columns("min_to_win"))).results
    assert {name.partition("_")[0] for name in paid.scores} == {"click", "install"}
    assert paid.replay is None


def test_a_log_with_no_click_gives_null_and_says_why(predictor, log, saved):
    results = Evaluation(predictor, saved(log[:200], click=np.zeros(200, int))).results
    assert msgspec.json.decode(msgspec.json.encode(results))["scores"]["click_auc"]["value"] is None
    assert warned(results, "too few clicks")


def test_a_log_with_no_outcome_is_refused(predictor, log, saved):
    with pytest.raises(BidcastError, match="nothing to score"):
        Evaluation(predictor, saved(log.select(list(predictor.spec.features))))
