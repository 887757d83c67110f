"""Every recorded vector of the machine language, on the real engine with a hand-turned clock."""

import json
from pathlib import Path

import pytest

from support.machines import Driven, pending_calls

LINES = (Path(__file__).parent / "vectors" / "machines.jsonl").read_text("utf-8").splitlines()
VECTORS = [json.loads(line) for line in LINES]


def exact(value):
    """Numbers as doubles, and booleans apart from them."""
    if isinstance(value, dict):
        return {key: exact(item) for key, item in value.items()}
    if isinstance(value, list):
        return [exact(item) for item in value]
    return ("number", float(value)) if type(value) in (int, float) else value


@pytest.mark.parametrize("vector", VECTORS, ids=lambda vector: vector["name"])
def test_vector(bench, vector):
    if vector["expect"].get("parse_error"):
        assert bench.send("graph.define", "g", source=vector["graph"])["code"] == "bad_graph"
        return
    machine = Driven(bench, vector["graph"], vector["ctx"])
    for step in vector["steps"]:
        if "advance_ms" in step:
            bench.advance(step["advance_ms"])
        else:
            machine.send("trigger", trigger=step["trigger"], payload=step["values"])
        while pending_calls(bench):  # no outside action exists here
            machine.refuse("no such action")
    found = machine.get()
    assert exact({field: found[field] for field in vector["expect"]}) == exact(vector["expect"])
    assert not bench.partitions[0].dispatcher.dead_letters
