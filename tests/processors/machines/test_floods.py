"""A graph that runs away fails its own machine, and the partition goes on."""

import pytest

from foldbox.schemas import limits
from foldbox.schemas.machines import ChildLaunch, MachineGet, Parent
from support.bench import Bench
from support.machines import Driven, define, ran

CHILDREN_MAX = 40
SPAWN = "= ctx.made = ctx.made + 1; createContext c, 'child'"


@pytest.fixture
def bench(store, monkeypatch):
    monkeypatch.setattr(limits, "launch_chain_max", CHILDREN_MAX)
    bench = Bench(store, partitions=3)
    carry = bench._carry_mail

    def carry_some_mail():
        assert sum(map(len, bench.logs)) < 5000, "the messages never end"
        return carry()

    bench._carry_mail = carry_some_mail
    return bench


def parent_of(bench, child, handler=f"@sub.c.done {{ {SPAWN} }}"):
    define(bench, "child", f"state a [start] {{ {child} }}")
    return Driven(bench, f"state a [start] {{ -> {{ {SPAWN} }} {handler} }}", {"made": 0})


@pytest.mark.parametrize("reports", [1, 3])
def test_a_parent_and_its_children_cannot_set_each_other_off_for_ever(bench, reports):
    parent = parent_of(bench, "-> { %s }" % ("triggerParent done;" * reports))
    assert parent.status == "failed"
    assert "too many" in parent.error["message"]
    assert len(bench.rows("m")) < 4 * CHILDREN_MAX


def test_nor_can_a_parent_try_a_refused_child_for_ever(bench):
    parent = parent_of(bench, "-> { = ctx.a.b }", f"@call.failed {{ {SPAWN} }}")
    assert "too many" in parent.error["message"]


@pytest.mark.parametrize(
    "breeder",
    [
        "-> { createContext e, 'echo' } @sub.e.done { createContext c, 'child' }",
        f"-> {{ triggerParent done; = ctx.made = 0; {SPAWN} }} @sub.c.done {{ {SPAWN} }}",
    ],
)
def test_nor_can_children_that_breed_in_answer_to_their_own(bench, breeder):
    define(bench, "echo", "state a [start] { -> { triggerParent done } }")
    define(bench, "child", f"state a [start] {{ {breeder} }}")
    bystander = Driven(bench, "state a [start] {}", key="bystander")
    Driven(bench, "state a [start] { -> { createContext c, 'child' } }")
    assert len(bench.rows("m")) < 4 * CHILDREN_MAX
    assert bystander.status == "active"


def test_a_child_can_have_children_one_after_another(bench):
    define(bench, "echo", "state a [start] { -> { triggerParent done } }")
    echo = "createContext e, 'echo'"
    again = f"= ctx.n = ctx.n + 1; ? ctx.n < 15 {{ {echo} }} ? ctx.n == 15 {{ triggerParent done }}"
    child = f"-> {{ = ctx.n = 0; {echo} }} @sub.e.done {{ {again} }}"
    assert parent_of(bench, child, "@sub.c.done { = ctx.heard = true }").ctx["heard"]


def test_a_resumed_parent_has_its_whole_allowance_again(bench):
    parent = parent_of(bench, "-> { triggerParent done }")
    made = parent.ctx["made"]
    parent.send("resume", reenter=True)
    assert (parent.status, parent.ctx["made"]) == ("failed", 2 * made)


def test_children_that_wait_for_something_can_follow_each_other_without_limit(bench):
    child = "-> { startTimer t, 10, { count: 1 } } @timer.tick.t { triggerParent done }"
    parent = parent_of(bench, child)
    bench.advance(10 * 2 * CHILDREN_MAX)
    assert (parent.status, parent.ctx["made"]) == ("active", 2 * CHILDREN_MAX + 1)


def test_the_rows_that_applied_commands_write_count_as_work(bench):
    entries = [{"body": "x"}] * 500
    append = "apply { op: 'log.append', log: ctx.log, entries: ctx.entries };"
    alloc = "= ctx.log = action.apply({ op: 'log.alloc' }).log;"
    machine = ran(bench, alloc + append * 200, {"entries": entries})
    assert machine.status == "failed"
    assert len(bench.rows("l")) < 1.1 * limits.atomic_writes_max


def test_a_child_does_not_replace_a_machine_that_got_to_its_key_first(bench):
    Driven(bench, "state a [start] {}", {"mine": True}, key="taken")
    bench.apply(ChildLaunch(Parent("p", "i", "c"), "g", 1, {}, None, 0, key="taken"))
    assert bench.read(MachineGet(key="taken"))["ctx"] == {"mine": True}
