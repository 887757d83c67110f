"""Graphs and children, which cross partitions."""

import pytest

from foldbox.schemas.graphs import GraphGet, GraphList
from foldbox.schemas.machines import ChildLaunch, MachineGet, Parent
from foldbox.schemas.names import partition_of
from support.bench import Bench
from support.machines import Driven, define

ONE = "state a [start] { @go -> z { = ctx.v = 1 } } state z [finish] {}"
TWO = ONE.replace("1", "2")
KEYS = list({partition_of(key, 4): key for key in "abcdefghijklmnop"}.values())
AWAY = next(key for key in KEYS if partition_of(key, 4) != partition_of("g", 4))


@pytest.fixture
def bench(store):
    return Bench(store, partitions=4)


def sources(bench):
    return [address for address in bench.rows() if address.startswith(("y!source", "y!digest"))]


def test_a_source_keeps_its_version_and_the_last_defined_is_current(bench):
    results = [define(bench, "g", each) for each in (ONE, "\ufeff" + ONE, TWO, ONE)]
    assert [(result["outcome"], result["version"]) for result in results] == [
        ("applied", 1),
        ("no_change", 1),
        ("applied", 2),
        ("applied", 1),
    ]
    assert bench.read(GraphGet(key="g"))["source"] == ONE
    assert bench.read(GraphGet(key="g", version=2))["source"] == TWO
    assert bench.read(GraphGet(key="g", version=3)) is None


def test_a_refused_definition_names_every_error(bench):
    result = bench.send("graph.define", "g", source="state a [start] {\n@x -> b\n@y -> c }")
    assert result["code"] == "bad_graph"
    assert "line 2, column 7" in result["message"]
    assert "line 3, column 7" in result["message"]


@pytest.mark.parametrize("key", KEYS)
def test_f20_a_machine_keeps_its_version_and_new_ones_take_the_current(bench, key):
    machine = Driven(bench, ONE, key=key)
    define(bench, "g", TWO)
    machine.trigger("go")
    assert machine.ctx == {"v": 1}
    assert bench.send("machine.launch", "new", graph="g")["version"] == 2
    assert bench.send("machine.launch", "old", graph="g", version=1)["version"] == 1
    assert bench.send("machine.launch", "bad", graph="g", version=3)["code"] == "unknown_graph"


@pytest.mark.parametrize("key", KEYS)
def test_f20_a_graph_in_use_on_any_partition_cannot_be_removed(bench, key):
    machine = Driven(bench, ONE, key=key)
    assert bench.send("graph.remove", "g")["code"] == "in_use"
    machine.trigger("go")
    assert bench.send("graph.remove", "g")["outcome"] == "applied"
    assert (bench.read(GraphGet(key="g")), sources(bench)) == (None, [])
    assert machine.status == "finished"
    assert define(bench, "g", ONE)["version"] == 2


def test_a_removal_that_overtakes_a_launch_does_not_harm_the_machine(bench, monkeypatch):
    define(bench, "g", ONE)
    with monkeypatch.context() as patch:
        patch.setattr(bench, "_carry_mail", lambda: False)
        machine = Driven(bench, ONE, key=AWAY)
    assert bench.send("graph.remove", "g")["outcome"] == "applied"
    assert sources(bench) == ["y!source g a1"]
    assert machine.trigger("go")["status"] == "finished"
    assert sources(bench) == []


def test_each_graph_is_listed_by_one_partition(bench):
    for name in KEYS:
        define(bench, name, ONE)
    pages = [bench.read(GraphList(), number)["items"] for number in range(4)]
    assert sorted(graph["name"] for page in pages for _, graph in page) == sorted(KEYS)


PARENT = """state a [start] {
  -> { = ctx.child = action.createContext("ship", "child", {n: 7}) }
  @sub.ship.said { = ctx.heard[ctx.heard.length] = [trigger.n, trigger.childContextId] }
}"""


@pytest.mark.parametrize("key", KEYS)
def test_f17_a_child_made_at_launch_reaches_its_parent_in_order(bench, key):
    say = "triggerParent 'said', {n: ctx.n}; triggerParent 'said', {n: 8}"
    define(bench, "child", f"state a [start] {{ -> {{ {say} }} }}")
    parent = Driven(bench, PARENT, {"heard": []}, key=key)
    child = parent.ctx["child"]
    assert parent.ctx["heard"] == [[7, child], [8, child]]
    assert bench.read(MachineGet(key=child))["ctx"] == {
        "n": 7,
        "contextName": "ship",
        "parentContextId": key,
        "parentContextGraphId": "g",
    }


def test_a_child_does_not_reach_a_later_machine_under_its_parents_key(bench):
    define(bench, "child", "state a [start] { @say { triggerParent 'said' } }")
    parent = Driven(bench, PARENT, {"heard": []})
    orphan = parent.ctx["child"]
    parent.send("abort")
    parent.send("remove")
    parent.send("launch", graph="g", ctx={"heard": []})
    bench.send("machine.trigger", orphan, trigger="say")
    assert parent.ctx["heard"] == []


def test_a_missing_graph_or_a_refused_child_is_the_parents_error(bench):
    assert "no graph 'child'" in Driven(bench, PARENT).launched["message"]
    define(bench, "child", "state a [start] { -> { = ctx.a.b } }")
    assert "createContext failed: line 1" in Driven(bench, PARENT).error["message"]


def test_a_child_that_outruns_its_graph_waits_for_it(bench):
    bench.apply(ChildLaunch(Parent("p", "i", "c"), "g", 1, {}, None, 0, key=AWAY))
    bench.advance(1000)
    define(bench, "g", ONE)
    bench.advance(1000)
    assert bench.read(MachineGet(key=AWAY))["status"] == "active"


def test_f13_a_graph_that_breeds_without_end_is_stopped(bench):
    Driven(bench, "state a [start] { -> { %s } }" % ("createContext x, 'g';" * 30))
    machines = list(bench.rows("m").values())
    assert len(machines) < 10_000
    assert any("too many" in row.get("error", {}).get("message", "") for row in machines)
