"""The examples in the pages on boxes and sets run as they are written."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.hosts import clean_env

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", ["boxes.md", "sets.md"])
def test_the_python_runs(page, tmp_path):
    program = "\n".join(blocks(page, "python"))
    assert "assert" in program
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=clean_env(), check=True)


@pytest.mark.parametrize("page", ["boxes.md", "sets.md"])
def test_the_commands_are_applied(page, bench):
    bench.now = 1_800_000_000_000
    commands = [block for block in blocks(page, "json") if "op" in json.loads(block)]
    assert {bench.append(block.encode())[0]["outcome"] for block in commands} == {"applied"}
