"""What can be checked of `docker/` with no Docker engine."""

import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from foldbox.broker import KAFKA_VERSION
from support.hosts import Server, clean_env

DOCKER = Path(__file__).parents[1] / "docker"
COMPOSES = [["docker", "compose"], ["docker-compose"]]


def run(*command, **env):
    return subprocess.run(command, env=clean_env(**env), capture_output=True, text=True)


@pytest.fixture(scope="module")
def config():
    installed = (each for each in COMPOSES if shutil.which(each[0]))
    compose = next((each for each in installed if run(*each, "version").returncode == 0), None)
    if compose is None:
        pytest.skip("Docker Compose is not installed")
    files = ["--file", DOCKER / "compose.yaml", "--env-file", os.devnull]
    return partial(run, *compose, *files, "config", "--format", "json")


@pytest.mark.parametrize("env", [{}, {"FOLDBOX_TOKEN": ""}])
def test_the_token_has_no_default(config, env):
    refused = config(**env)

    assert refused.returncode
    assert "FOLDBOX_TOKEN" in refused.stderr


def test_workers_can_be_scaled_and_only_loopback_is_published(config):
    services = json.loads(config(FOLDBOX_TOKEN="secret").stdout)["services"]

    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert not services["worker"].keys() & {"ports", "volumes", "container_name", "hostname"}
    assert services["kafka"]["image"] == f"apache/kafka:{KAFKA_VERSION}"


def test_the_health_check_passes_only_while_the_worker_runs(tmp_path):
    def check():
        return run(sys.executable, DOCKER / "ready.py", FOLDBOX_PORT=str(server.port))

    with Server(tmp_path / "data", "--token", "secret") as server:
        assert check().returncode == 0

    assert check().returncode == 1
