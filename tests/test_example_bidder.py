import http.client
import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families

BIDDER = Path(__file__).parents[1] / "examples" / "bidder.py"
TOKEN = "a-token-for-this-test-only"


@pytest.fixture(scope="module")
def url(bundle):
    command = [sys.executable, "-m", "bidcast_cli", "serve", bundle, "--port", "0", "--workers", "1", "--drain", "0"]
    with subprocess.Popen(command, env=os.environ | {"BIDCAST_TOKEN": TOKEN}, stderr=subprocess.PIPE) as service:
        try:
            events = (json.loads(line) for line in service.stderr if line.startswith(b"{"))
            yield next(event["url"] for event in events if event["event"] == "ready")
        finally:
            service.terminate()


def play(url, token):
    command = [sys.executable, BIDDER, "--url", url, "--auctions", "1050"]
    return subprocess.run(command, env=os.environ | {"BIDCAST_TOKEN": token}, capture_output=True, text=True)


def test_the_bidder_earns_between_an_unshaded_one_and_the_oracle_and_reports_its_outcomes(url):
    done = play(url, TOKEN)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("1,050 simulated auctions")
    rows = {line.split()[0]: line.split()[1:] for line in done.stdout.splitlines()[3:]}
    surplus = {name: float(cells[3]) for name, cells in rows.items()}
    assert surplus["unshaded"] < surplus["bidcast"] < surplus["oracle"]

    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
    requests = [s for family in families for s in family.samples if s.name == "bidcast_requests_total"]
    answered = {s.labels["route"]: s.value for s in requests if s.labels["status"] == "200"}
    assert (answered["/v1/predict"], answered["/v1/outcomes"]) == (1050, 11)


def test_a_wrong_token_gets_one_message(url):
    done = play(url, "wrong")
    assert done.returncode == 1
    assert "set BIDCAST_TOKEN" in done.stderr
    assert "Traceback" not in done.stderr
