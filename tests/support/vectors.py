"""Conformance cases: one JSON object a line, in the folder that `--vectors` names."""

import json
import time
from pathlib import Path

DEFAULT = Path(__file__).parents[1] / "conformance" / "vectors"


def load(folder, name):
    """The cases in `name`.jsonl, or none if there is no such file."""
    path = Path(folder) / f"{name}.jsonl"
    lines = path.read_text("utf-8-sig").split("\n") if path.exists() else []
    return [json.loads(line) for line in lines if line.strip()]


def shift_back(times):
    """What to subtract from a case's timestamps so that none lies in the future."""
    return max(0, max(times, default=0) - time.time_ns() // 1_000_000)
