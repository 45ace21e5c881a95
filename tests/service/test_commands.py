import json
import os
import subprocess

import pytest


@pytest.mark.parametrize(
    ("arguments", "env", "named"),
    [
        (["--rate", "EUR=1,08"], {}, "EUR=1,08"),
        (["--rate", "USD=2"], {}, "own currency"),
        ([], {"BIDCAST_RATE": "EUR=0"}, "EUR=0"),
        ([], {"BIDCAST_TOKEN": ""}, "BIDCAST_TOKEN"),
        ([], {"BIDCAST_WORKERS": "0"}, "--workers"),
        (["--max-wait-ms", "nan"], {}, "--max-wait-ms"),
    ],
)
def test_a_bad_option_stops_serve_with_a_message(cli, bundle, arguments, env, named):
    done = cli("serve", bundle, "--port", 0, *arguments, env=os.environ | env, check=False, timeout=60)
    assert done.returncode != 0
    assert named in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


def test_a_damaged_bundle_stops_serve_with_one_line(cli, live):
    live.write_bytes(live.read_bytes()[:-100])
    done = cli("serve", live, "--port", 0, check=False, timeout=60)
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1
    assert f"{live}: damaged" in done.stderr


def test_a_second_bidcast_does_not_share_the_port(cli, bundle, service):
    done = cli("serve", bundle, "--port", service.port, check=False, timeout=60)
    assert done.returncode == 1
    assert "already in use" in done.stderr


def test_options_come_from_variables_and_the_command_line_wins(serve, bundle):
    env = {"BIDCAST_BUNDLE": str(bundle), "BIDCAST_RATE": "EUR=2, JPY=0.5", "BIDCAST_WORKERS": "2"}
    service = serve("--rate", "EUR=3", "--port", 0, env=env | {"BIDCAST_PORT": "tcp://127.0.0.1:80"})
    assert service.ask("/v1/model")[1]["rates"].items() >= {"EUR": 3, "JPY": 0.5}.items()
    assert len(service.workers) == 2


def test_the_demo_prints_a_curl_line_that_works_and_serves_without_torch(serve):
    service = serve(command="demo", prelude="from bidcast_cli import demo; demo._ROWS = 3000")
    [line] = [line for line in service.log.splitlines() if line.startswith("curl ")]
    reply = json.loads(subprocess.run(line, shell=True, capture_output=True, check=True).stdout)
    assert reply["candidates"][0]["bid"] > 0
    assert "warnings" not in reply
    assert not [mapped for mapped in service.process.memory_maps() if "torch" in mapped.path]
