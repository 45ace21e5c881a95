import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

from bidcast import Predictor
from bidcast.bundle import Bundle
from bidcast_cli.main import main

TRAIN = ["train", "log.csv", "--spec", "spec.toml", "--out", "model.bidcast"]
SPEC = """
auction = "second"
request = { site = "category" }
ad = { creative = "category" }
win_price = { members = 1, epochs = 12 }
response = { members = 1, epochs = 12 }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, with a log, its spec, an older bundle and the place for scratch files."""
    rng = np.random.default_rng(0)
    site = rng.integers(2, size=2_000)
    price, click = rng.uniform(1, 2, 2_000) + site, rng.random(2_000) < 0.1 + 0.3 * site
    rows = np.column_stack([site, rng.integers(50, size=2_000), price, click])
    np.savetxt(tmp_path / "log.csv", rows, "%d,%d,%.2f,%d", header="site,creative,price,click", comments="")
    (tmp_path / "spec.toml").write_text(SPEC)
    (tmp_path / "model.bidcast").write_text("older")
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    monkeypatch.chdir(tmp_path)


def assert_nothing_is_left(*kept):
    assert set(os.listdir()) - set(kept) == {"log.csv", "spec.toml", "model.bidcast", "scratch"}
    assert not list(Path("scratch").glob("bidcast*"))


def assert_failed_cleanly(stderr, cause, *kept):
    (message,) = stderr.splitlines()
    assert cause in message
    assert Path("model.bidcast").read_text() == "older"
    assert_nothing_is_left(*kept)


def test_a_stopped_run_leaves_the_old_bundle_and_resumes_to_the_model_of_an_unbroken_one(capsys, monkeypatch):
    """The two are different processes, so this also shows that a seed fixes the model."""
    resumable = [*TRAIN, "--checkpoint", "saved"]
    with subprocess.Popen([sys.executable, "-m", "bidcast_cli", *resumable], stderr=subprocess.PIPE, text=True) as run:
        while run.poll() is None and len(list(Path().glob("saved/*.pt"))) < 2:
            time.sleep(0.005)
        run.send_signal(signal.SIGTERM)
        assert_failed_cleanly(run.communicate()[1], "interrupted", "saved")
    assert run.returncode == 130

    import torch

    loaded, load = [], torch.load
    monkeypatch.setattr(torch, "load", lambda *given, **options: loaded.append(1) or load(*given, **options))
    assert main(resumable) == 0
    resumed = Bundle.read(Path("model.bidcast")).manifest
    assert len(loaded) == 2
    assert os.listdir("saved") == []
    assert resumed.model in capsys.readouterr().out
    assert main(TRAIN) == 0
    assert Bundle.read(Path("model.bidcast")).manifest.model == resumed.model
    assert_nothing_is_left("saved")


def test_another_seed_is_another_model_and_from_needs_no_spec(monkeypatch):
    monkeypatch.setattr("bidcast.training.pipeline.export", lambda *given: b"")
    Path("spec.toml").write_text(SPEC.replace("12", "1"))
    models = []
    for arguments in ([*TRAIN, "--seed=1"], [*TRAIN, "--seed=-2"], [*TRAIN[:2], *TRAIN[4:], "--from=model.bidcast"]):
        assert main(arguments) == 0
        models.append(Bundle.read(Path("model.bidcast")).manifest.model)
    assert len(set(models)) == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([*TRAIN[:2], *TRAIN[4:]], "--spec"),
        ([*TRAIN, "--out", "log.csv"], "one of the logs"),
        (["train", "*.csv", *TRAIN[2:], "--out", "log.csv"], "one of the logs"),
        ([*TRAIN, "--out", "spec.toml"], "this is the spec"),
        ([*TRAIN, "--out", "absent/model.bidcast"], "cannot be written"),
        ([*TRAIN, "--from", "model.bidcast"], "not a bidcast bundle"),
        ([*TRAIN, "--device", "abacus"], "--device abacus"),
    ],
)
def test_a_mistake_is_one_message_and_touches_no_file(capsys, arguments, cause):
    inputs = [Path(name).read_bytes() for name in ("log.csv", "spec.toml")]
    assert main(arguments) == 1
    assert_failed_cleanly(capsys.readouterr().err, cause)
    assert [Path(name).read_bytes() for name in ("log.csv", "spec.toml")] == inputs


def test_a_run_that_diverges_says_so_and_leaves_the_old_bundle(capsys):
    Path("spec.toml").write_text(SPEC.replace("members = 1", "learning_rate = 1e30"))
    assert main(TRAIN) == 1
    assert_failed_cleanly(capsys.readouterr().err, "diverged")


@pytest.mark.parametrize(
    ("room", "options"),
    [(5_000, []), (60_000, []), (200_000, ["--checkpoint=saved"]), (200_000, [])],
    ids=["staging", "encoding", "checkpoint", "bundle"],
)
def test_a_full_disk_is_one_message_and_leaves_the_old_bundle(capsys, monkeypatch, room, options):
    """A limit on the size of a file makes a write fail as a full disk does."""
    monkeypatch.setattr("bidcast.training.pipeline.export", lambda *given: b"")
    Path("spec.toml").write_text(SPEC.replace("epochs = 12", "epochs = 0.1, width = 256"))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        status = main(TRAIN + options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1
    assert_failed_cleanly(capsys.readouterr().err, "File too large", "saved")


def test_two_processes_under_torchrun_write_one_bundle_that_has_learnt():
    Path("spec.toml").write_text(SPEC.replace("12", "5"))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    done = subprocess.run(
        [sys.executable, "-m", *torchrun, "-m", "bidcast_cli", *TRAIN, "--device=cpu"],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"},
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("wrote model.bidcast") == 1
    assert_nothing_is_left()
    replies = [Predictor.load("model.bidcast").predict({"features": {"site": site, "creative": 1}}) for site in (0, 1)]
    assert [reply["expected_price"] for reply in replies] == pytest.approx([1.5, 2.5], abs=0.15)
    assert [reply["candidates"][0]["p_click"] for reply in replies] == pytest.approx([0.1, 0.4], abs=0.1)
