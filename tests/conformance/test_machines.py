"""Every vector runs on a hand-turned clock, and those that need no clock on each host too."""

import re

import pytest

from foldbox import draft
from support.machines import Driven, pending_calls


def exact(value):
    """Numbers as doubles, and booleans apart from them."""
    if isinstance(value, dict):
        return {key: exact(item) for key, item in value.items()}
    if isinstance(value, list):
        return [exact(item) for item in value]
    return ("number", float(value)) if type(value) in (int, float) else value


def assert_as_expected(machine, case):
    assert exact({field: machine[field] for field in case["expect"]}) == exact(case["expect"])


def is_broken(case):
    return "parse_error" in case["expect"]


def needs_no_host_service(case):
    """Neither a clock nor a worker's word that an action does not exist."""
    return not is_broken(case) and not re.search("startTimer|noSuchAction", case["graph"])


@pytest.mark.vectors("machines", where=is_broken)
def test_a_broken_graph_is_refused(db, case):
    assert db.apply(draft.graph(db.key()).define(case["graph"])).code == "bad_graph"


@pytest.mark.vectors("machines", where=needs_no_host_service)
def test_a_machine_ends_as_recorded_on_each_host(db, case):
    key = db.key()
    machine = draft.machine(key)
    db.graph(graph := db.key("graph")).define(case["graph"])
    triggers = [machine.trigger(s["trigger"], s["values"]) for s in case["steps"] if "trigger" in s]
    db.batch([machine.launch(graph, case["ctx"]), *triggers])
    assert_as_expected(db.get("machines", key), case)


@pytest.mark.vectors("machines", where=lambda case: not is_broken(case))
def test_a_machine_ends_as_recorded_on_a_fake_clock(bench, case):
    machine = Driven(bench, case["graph"], case["ctx"])
    for step in case["steps"]:
        if "advance_ms" in step:
            bench.advance(step["advance_ms"])
        else:
            machine.send("trigger", trigger=step["trigger"], payload=step["values"])
        while pending_calls(bench):  # no outside action exists here
            machine.refuse("no such action")
    assert_as_expected(machine.get(), case)
