"""The commands and examples of the README and the API page, run as they are written."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from bidcast.logs.simulator import write_market

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def run(script, folder=ROOT):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def curl(command, service):
    return json.loads(run(command.replace("http://127.0.0.1:8000", f"--fail {service.url}")))


def fields(reply):
    if isinstance(reply, dict):
        return {key: fields(value) for key, value in reply.items()}
    return [fields(item) for item in reply] if isinstance(reply, list) else isinstance(reply, str)


def test_the_first_screen_leads_to_a_reply_like_the_one_shown(service):
    start, ask, _ = blocks("README.md", "sh")
    assert run(f"{start.strip()} --dry-run --no-print-directory").endswith("bidcast demo\n")
    assert fields(curl(ask, service)) == fields(json.loads(blocks("README.md", "json")[0]))


def test_the_readme_goes_from_a_log_to_a_service_and_to_python(serve, tmp_path):
    write_market(tmp_path / "demo", 1500, 0)
    _activate, *offline, last = blocks("README.md", "sh")[2].splitlines()
    run("\n".join(offline), tmp_path)
    assert "<html" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "scores.csv").read_text().splitlines()[0].count(",") == 3

    _, command, bundle, *options = shlex.split(last)
    service = serve(tmp_path / bundle, *options, "--port", 0, command=command)
    assert service.ask("/v1/model")[1]["tasks"] == ["win_price", "click", "install"]
    assert 0.5 <= float(run(f"python -c {shlex.quote(blocks('README.md', 'python')[0])}", tmp_path)) < 3


def test_the_api_page_s_requests_are_answered_without_a_warning(service):
    flat, openrtb, outcomes = (curl(command, service) for command in blocks("docs/api.md", "sh"))
    assert "warnings" not in {*flat, *openrtb, *openrtb["imps"][0]}
    assert openrtb["imps"][0]["candidates"][1]["bid"] == 2
    assert outcomes == {"win": 1, "click": 1, "install": 1}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
