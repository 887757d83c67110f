import subprocess
import sys
from pathlib import Path

from foldbox.http import openapi
from foldbox.schemas.catalog import COMMANDS
from support.hosts import Server, clean_env

CONFIG = Path(__file__).parents[3] / "schemathesis.toml"


def test_the_document_has_every_command_and_none_of_the_engines_own():
    mapping = openapi.document()["components"]["schemas"]["Command"]["discriminator"]["mapping"]
    assert set(mapping) == set(COMMANDS)


async def test_the_document_has_every_public_route(served):
    paths = {route.path for route in served.server.routes}
    public = {path for path in paths if path.startswith("/v1/")} | {
        "/healthz",
        "/readyz",
        "/metrics",
    }
    assert set((await served.get("/openapi.json")).body["paths"]) == public


def test_schemathesis_finds_no_fault(tmp_path):
    with Server(tmp_path / "data") as server:
        tool = [sys.executable, "-m", "schemathesis.cli", "--config-file", CONFIG]
        options = ["--checks", "all", "--seed", "1", "--max-examples", "10"]
        run = subprocess.run(
            [*tool, "run", f"{server.url}/openapi.json", *options],
            cwd=tmp_path,
            env=clean_env(NO_PROXY="127.0.0.1", no_proxy="127.0.0.1"),
            capture_output=True,
            text=True,
        )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "generated" in run.stdout
