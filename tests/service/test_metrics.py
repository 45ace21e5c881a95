import json
import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import httpx
import pytest
import yaml

DEPLOY = Path(__file__).parents[2] / "deploy"
needs_prometheus = pytest.mark.skipif(
    not shutil.which("prometheus") and not os.environ.get("CI"), reason="Prometheus is not installed"
)


def test_unseen_and_missing_values_are_counted_by_feature(service, example):
    def counts():
        return {
            (kind, sample.labels["feature"]): sample.value
            for kind in ("unseen", "missing")
            for sample in service.samples(f"bidcast_feature_{kind}_total")
        }

    [known] = example["candidates"]
    new = {"features": known["features"] | {"creative": "new"}}
    features = example["features"] | {"os": None, "viewability": None, "categories": ["new", "newer"], "stray": 1}
    assert service.ask("/v1/predict", example | {"features": features, "candidates": [known] * 2})[0] == 200
    before = counts()
    service.ask("/v1/predict", example | {"features": features, "candidates": [known, new, new, new]})
    added = {key: count - before[key] for key, count in counts().items() if count > before[key] and "." not in key[1]}
    assert added == {
        ("unseen", "categories"): 2,
        ("unseen", "creative"): 3,
        ("missing", "os"): 1,
        ("missing", "viewability"): 1,
    }


def test_the_spread_of_the_predictions_is_that_of_the_replies(service, example):
    def sums():
        return [service.metric(f"bidcast_{name}_sum") for name in ("expected_price", "p_click", "p_install")]

    before = sums()
    reply = service.ask("/v1/predict", example)[1]
    expected = [reply["expected_price"], reply["candidates"][0]["p_click"], reply["candidates"][0]["p_install"]]
    assert [now - then for now, then in zip(sums(), before, strict=True)] == pytest.approx(expected)


def test_nothing_that_a_caller_sends_becomes_a_label_or_a_log_line(service):
    service.ask("/private-value?private-value")
    service.ask("/v1/predict", {"id": "private-value", "features": {"private-value": 1, "os": "private-value"}})
    for body in ({"floor": "private-value"}, {"auction": "private-value"}, {"time": "private-value"}):
        assert "private-value" not in str(service.ask("/v1/predict", body))
    assert "private-value" not in service.ask("/metrics")[1] + service.log
    assert all(json.loads(line)["level"] == "info" for line in service.log.splitlines())


def test_outcomes_are_summed_by_band_and_a_lost_auction_is_no_missed_click(serve, bundle):
    service = serve(bundle)
    outcomes = [
        {"win_probability": 0.59, "won": 1, "p_click": 0.004, "click": 0},
        {"win_probability": 0.51, "won": False, "p_click": 0.004, "click": 0},
        {"win_probability": 1, "won": True, "p_click": 0.005, "click": 1, "p_install": 0.001},
        {"p_install": 0, "install": 1},
    ]
    assert service.ask("/v1/outcomes", {"outcomes": outcomes}) == (200, {"win": 3, "click": 2, "install": 1})
    assert service.ask("/v1/outcomes", {"outcomes": [*outcomes, {"p_click": 1.5, "click": 1}]})[0] == 422

    def sums(**labels):
        return [service.metric(f"bidcast_outcomes{kind}_total", **labels) for kind in ("", "_predicted", "_actual")]

    assert sums(event="win", band="0.6") == pytest.approx([2, 1.1, 1])
    assert sums(event="click") == pytest.approx([2, 0.009, 1])
    assert sums(event="install", band="1e-05") == [1, 0, 1]


@needs_prometheus
def test_the_metrics_follow_prometheus_conventions(service):
    subprocess.run(["promtool", "check", "metrics"], input=service.ask("/metrics")[1], text=True, check=True)


@needs_prometheus
def test_prometheus_sees_the_totals_of_two_workers_and_every_query_has_data(serve, bundle, example, tmp_path, until):
    service = serve(bundle, "--workers", 2)
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "200ms"
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [f"127.0.0.1:{service.port}"]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    prometheus = subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=tmp_path)
    api = httpx.Client(base_url=f"http://{address}/api/v1", trust_env=False)

    def query(expression):
        try:
            response = api.get("query", params={"query": expression})
        except httpx.ConnectError:
            return []
        found = response.json()["data"]["result"] if response.status_code == 200 else []
        return [float(series["value"][1]) for series in found if series["value"][1] != "NaN"]

    try:
        until(lambda: query("up") == [1], 60)
        outcome = {"win_probability": 0.5, "won": 1, "p_click": 0.1, "click": 0, "p_install": 0.01, "install": 0}
        for _ in range(60):
            service.ask("/v1/predict", example)
            service.ask("/v1/outcomes", {"outcomes": [outcome]})
        until(lambda: query('sum(bidcast_requests_total{route="/v1/predict"})') == [60])
        assert query('bidcast_request_duration_seconds_count{route="/v1/predict"}') == [60]
        until(lambda: query('bidcast_requests_total{route="/v1/outcomes"}') == [60])

        panels = json.loads((DEPLOY / "grafana/dashboards/bidcast.json").read_text())["panels"]
        drawn = [re.sub(r"\$__\w+", "5m", target["expr"]) for panel in panels for target in panel.get("targets", [])]
        [group] = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"]
        watched = [re.sub(r" [<>] [\d.]+$", "", rule["expr"]) for rule in group["rules"]]  # less its threshold
        assert [expression for expression in drawn + watched if not query(expression)] == []
    finally:
        api.close()
        prometheus.kill()
        prometheus.wait()
