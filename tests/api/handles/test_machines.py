"""Machines through the client, on each host, in real time."""

import pytest

from foldbox import Rejected

DOOR = """state shut [start] { @open -> ajar { = ctx.by = trigger.who } }
          state ajar { @x { = ctx.a.b } }"""


@pytest.fixture
def door(db):
    db.graph(db.key("door")).define(DOOR)
    return db.key("door")


def test_a_graph_is_defined_fetched_listed_and_removed(db, door):
    graph = db.graph(door)
    assert graph.define(DOOR + "\n").version == 2
    assert graph.get(1).source == DOOR
    assert [state.name for state in graph.get().states] == ["shut", "ajar"]
    assert [(each.name, each.version) for each in db.graphs(db.prefix)] == [(door, 2)]
    assert graph.remove().outcome == "applied"
    assert graph.get() is None


def test_a_graph_cannot_be_removed_straight_after_a_launch(db, door):
    db.machine(db.key()).launch(door)
    with pytest.raises(Rejected, match="in_use"):
        db.graph(door).remove()


def test_a_machine_is_driven_through_its_whole_life(db, door):
    machine = db.machine(db.key())
    machine.launch(door, {"n": 1})
    result = machine.trigger("open", {"who": "me"})
    assert (result.state, result.queued, machine.get().ctx) == ("ajar", False, {"n": 1, "by": "me"})
    assert machine.trigger("x").status == "failed"
    assert machine.details().error.line == 2
    machine.migrate(state="shut")
    assert machine.resume().status == "active"
    assert machine.abort().status == "aborted"
    machine.remove()
    assert machine.get() is None


def test_a_search_spans_the_partitions(db, door):
    keys = [db.key(number) for number in range(8)]
    for key in keys:
        db.machine(key).launch(door)
    db.machine(keys[3]).trigger("open")
    assert [each.key for each in db.machines(door, state="shut")] == keys[:3] + keys[4:]


def test_timers_and_children_carry_a_machine_to_its_end(db):
    child = """state a [start] { -> { startTimer t, 5 } @timer.tick.t -> z }
               state z [finish] { -> { triggerParent done } }"""
    parent = """state a [start] {
      -> { createContext c, ctx.child; createContext c, ctx.child; createContext c, ctx.child }
      @sub.c.done { = ctx.n += 1; ? ctx.n == 3 { trigger out } }
      @out -> z
    } state z [finish] {}"""
    db.graph(db.key("child")).define(child)
    db.graph(db.key("parent")).define(parent)
    machine = db.machine(db.key())
    machine.launch(db.key("parent"), {"child": db.key("child"), "n": 0})
    assert machine.wait().status == "finished"


def test_waiting_in_vain_says_where_the_machine_is(db, door):
    machine = db.machine(db.key())
    machine.launch(door)
    assert machine.wait("shut").state == "shut"
    with pytest.raises(TimeoutError, match="still in 'shut'"):
        machine.wait("ajar", seconds=0)
