"""What can be checked of the deployment files without a Docker engine or a cluster."""

import os
import re
import shutil
import subprocess
from argparse import ArgumentParser
from pathlib import Path

import pytest
import yaml

from bidcast_cli import serve

ROOT = Path(__file__).parents[1]
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
KUBERNETES = {
    manifest["kind"]: manifest
    for path in (ROOT / "deploy/kubernetes").glob("*.yaml")
    for manifest in yaml.safe_load_all(path.read_text())
}


@pytest.mark.skipif(not shutil.which("promtool") and not os.environ.get("CI"), reason="Prometheus is not installed")
@pytest.mark.parametrize("command", ["check config prometheus.yml", "test rules alerts.test.yml"])
def test_promtool_accepts_the_configuration_and_the_alerts_pass_their_tests(command):
    subprocess.run(["promtool", *command.split()], cwd=ROOT / "deploy/prometheus", check=True)


def test_compose_pins_its_images_publishes_on_loopback_and_names_what_exists():
    stages = re.findall(r"^FROM .* AS (\S+)$", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    for service in COMPOSE.values():
        assert service["build"]["target"] in stages if "build" in service else re.search(r":v?\d+\.", service["image"])
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        mounted = [volume.split(":")[0] for volume in service["volumes"]]
        assert all((ROOT / source).is_dir() for source in mounted if source.startswith("."))


def test_every_variable_that_a_deployment_sets_is_one_that_serve_reads():
    parser = ArgumentParser()
    serve.declare(parser)
    read = {f"BIDCAST_{name.upper()}" for name in vars(parser.parse_args(["model.bidcast"]))} | {"BIDCAST_TOKEN"}
    for name in ("Dockerfile", "docker-compose.yml", "deploy/kubernetes/deployment.yaml", "docs/operations.md"):
        assert set(re.findall(r"BIDCAST_[A-Z_]+", (ROOT / name).read_text())) <= read


def test_kubernetes_selects_its_pods_and_gives_them_time_to_drain():
    template = KUBERNETES["Deployment"]["spec"]["template"]
    selectors = [KUBERNETES[kind]["spec"]["selector"]["matchLabels"] for kind in ("Deployment", "PodDisruptionBudget")]
    assert [*selectors, KUBERNETES["Service"]["spec"]["selector"]] == [template["metadata"]["labels"]] * 3
    [container] = template["spec"]["containers"]
    drain = next(float(variable["value"]) for variable in container["env"] if variable["name"] == "BIDCAST_DRAIN")
    parser = ArgumentParser()
    serve.declare_options(parser)
    assert template["spec"]["terminationGracePeriodSeconds"] > drain + parser.get_default("stall_timeout")
