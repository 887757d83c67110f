"""The package as users get it: built from the tracked files, and run outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.hosts import clean_env

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    env = {name: value for name, value in clean_env().items() if not name.startswith("GIT_")}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def clone(tmp_path):
    """A repository of the working tree, so that what is not yet committed is tested too."""
    clone = tmp_path / "clone"
    for name in run("git", "ls-files", "-coz", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, clone / name)
    run("git", "init", cwd=clone)
    run("git", "add", ".", cwd=clone)
    settings = ["-c", "user.name=test", "-c", "user.email=test", "-c", "commit.gpgsign=false"]
    run("git", *settings, "commit", "-m", "The working tree", cwd=clone)
    return clone


def from_a_wheel(clone):
    run("uv", "build", cwd=clone)  # by way of the source archive, which is thus tested too
    return next(clone.glob("dist/*.whl"))


def from_a_git_url(clone):
    return f"foldbox @ git+{clone.as_uri()}"


@pytest.mark.parametrize("requirement", [from_a_wheel, from_a_git_url])
def test_the_installed_package_runs_the_demo(requirement, clone, tmp_path):
    run("uv", "venv", "--python", sys.executable, "env", cwd=tmp_path)
    run("uv", "pip", "install", "--python", "env", requirement(clone), cwd=tmp_path)
    shutil.rmtree(clone)

    assert "shipped" in run(tmp_path / "env/bin/foldbox", "demo", cwd=tmp_path)
    assert list(tmp_path.glob("env/lib/*/site-packages/foldbox/py.typed"))
