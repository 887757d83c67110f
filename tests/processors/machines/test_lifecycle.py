import pytest

from foldbox.processors.language import parser
from foldbox.schemas.machines import MachineSearch
from foldbox.schemas.sets import SetMembers
from support.bench import START, is_sweep_timer
from support.machines import Driven, define, ran

ORDER = """
state new [start] {
  -> { startTimer "nag", 1000 }
  @pay -> paid
  @note { = ctx.note = trigger }
  @break { = ctx.a = 1;
           = ctx.b = ctx.gone.k }
  @timer.tick.nag { = ctx.nagged = now() }
}
state paid [finish] {}
"""


def traces(bench):
    """The rows that still speak of a machine."""
    kinds = ("m", "y!timer", "y!call", "y!machine", "y!usage")
    return [each for each in bench.rows() if each.startswith(kinds) and not is_sweep_timer(each)]


def test_a_trigger_tells_the_state_reached(bench):
    result = Driven(bench, ORDER).trigger("pay")
    assert (result["outcome"], result["state"], result["status"]) == ("applied", "paid", "finished")


def test_a_trigger_with_no_handler_changes_nothing_and_says_so(bench):
    result = Driven(bench, ORDER).trigger("ship")
    assert result["outcome"] == "no_change"
    assert result["message"] == "the state 'new' has no handler for 'ship'"


def test_launching_twice_starts_one_machine(bench):
    machine = Driven(bench, ORDER, {"n": 1})
    assert machine.send("launch", graph="g", ctx={"n": 2})["outcome"] == "no_change"
    assert machine.send("launch", graph="other")["code"] == "already_exists"
    assert machine.get() == {
        "graph": "g",
        "version": 1,
        "state": "new",
        "status": "active",
        "ctx": {"n": 1},
    }


def test_an_error_at_launch_leaves_nothing_behind(bench):
    machine = Driven(bench, "state a [start] { -> { startTimer 't', 5; ! f; = ctx.a.b; } }")
    assert machine.launched["code"] == "launch_failed"
    assert machine.launched["message"] == "line 1, column 48: cannot read 'b' of undefined"
    assert traces(bench) == []


def test_f9_a_failure_keeps_its_reason_and_place(bench):
    machine = Driven(bench, ORDER)
    assert machine.trigger("break")["status"] == "failed"
    assert machine.get()["error"] == {
        "message": "cannot read 'k' of undefined",
        "time": START,
        "line": 7,
        "column": 12,
    }


@pytest.mark.parametrize(("trigger", "status"), [("pay", "finished"), ("break", "failed")])
def test_f9_an_abort_does_not_change_a_final_status(bench, trigger, status):
    machine = Driven(bench, ORDER)
    machine.trigger(trigger)
    assert machine.send("abort")["outcome"] == "no_change"
    assert machine.status == status


@pytest.mark.parametrize("name", ["timer.tick.nag", "sub.x.done", "call.failed", "call.late"])
def test_f16_the_engines_triggers_cannot_be_forged(bench, name):
    machine = ran(bench, "trigger trigger.name;", name=name)
    assert "only the engine" in machine.error["message"]
    assert machine.trigger(name)["code"] == "reserved_trigger"


def test_f19_a_repeated_trigger_is_handled_once(bench):
    machine = Driven(bench, "state a [start] { @add { = ctx.n += 1 } }", {"n": 0})
    outcomes = [machine.send("trigger", trigger="add", id="x")["outcome"] for _ in range(2)]
    assert (outcomes, machine.ctx) == (["applied", "duplicate"], {"n": 1})


def test_f21_a_missing_payload_is_an_empty_object(bench):
    machine = Driven(bench, ORDER)
    machine.send("trigger", trigger="note")
    assert machine.ctx == {"note": {}}


def test_f21_a_trigger_for_an_unknown_or_ended_machine_is_rejected(bench):
    assert bench.send("machine.trigger", "nobody", trigger="pay")["code"] == "unknown_machine"
    machine = Driven(bench, ORDER)
    assert machine.send("abort")["status"] == "aborted"
    assert machine.trigger("pay")["code"] == "machine_ended"


def test_f22_a_graph_is_parsed_once(bench, monkeypatch):
    parsed, parse = [], parser.parse
    monkeypatch.setattr(parser, "parse", lambda source: parsed.append(source) or parse(source))
    for key in "abc":
        Driven(bench, ORDER + "# seen nowhere else", key=key).trigger("pay")
    assert len(parsed) == 1


def test_a_removed_machine_leaves_no_row_and_frees_its_key(bench):
    machine = Driven(bench, ORDER)
    assert machine.send("remove")["code"] == "in_use"
    machine.trigger("break")
    assert machine.send("remove")["outcome"] == "applied"
    assert traces(bench) == []
    assert machine.send("launch", graph="g")["outcome"] == "applied"


def test_erasing_takes_the_timers_calls_and_inbox_too(bench):
    machine = ran(bench, "startTimer 't', 5; ! one; two;")
    machine.trigger("go")
    bench.send("erase", "m")
    assert traces(bench) == []


def test_a_finished_machine_expires(bench):
    machine = Driven(bench, ORDER, expire_ms=500)
    bench.advance(600)
    machine.trigger("pay")
    bench.advance(499)
    assert machine.status == "finished"
    bench.advance(1)
    assert traces(bench) == []


def test_an_expiry_can_be_set_or_put_off_later(bench):
    machine = Driven(bench, ORDER, expire_ms=10)
    machine.trigger("pay")
    machine.send("expire", age_ms=100)
    bench.advance(99)
    assert machine.get()
    bench.advance(1)
    assert machine.get() is None


def test_a_resumed_machine_gets_the_tick_that_it_missed(bench):
    machine = Driven(bench, ORDER)
    machine.trigger("break")
    bench.advance(5000)
    assert machine.ctx == {"a": 1}
    assert machine.send("resume")["status"] == "active"
    assert (machine.ctx["nagged"], machine.timers) == (START + 5000, {"nag": START + 6000})


def test_a_fixed_graph_can_take_over_a_failed_machine(bench):
    source = "state a [start] { @go -> b } state b [finish] { -> { = ctx.n = %s } }"
    machine = Driven(bench, source % "ctx.gone.k")
    machine.trigger("go")
    define(bench, "g", source % "1")
    assert machine.send("migrate")["version"] == 2
    assert machine.send("resume", reenter=True)["status"] == "finished"
    assert machine.ctx == {"n": 1}


def test_a_migration_needs_a_state_that_exists(bench):
    machine = Driven(bench, ORDER)
    define(bench, "g", "state open [start] { -> { = ctx.entered = true } }")
    assert machine.send("migrate")["code"] == "unknown_state"
    assert machine.send("migrate", state="open")["state"] == "open"
    assert (machine.ctx, list(machine.timers)) == ({}, ["nag"])


def test_apply_writes_under_the_machines_key_and_gives_the_result(bench):
    machine = ran(bench, "= ctx.r = action.apply({op: 'set.add', element: 'paid'});")
    assert machine.ctx == {"r": {"outcome": "applied"}}
    assert bench.read(SetMembers(key="m"))["members"] == ["paid"]


def test_what_a_step_applied_is_undone_with_the_step(bench):
    Driven(bench, "state a [start] { @go { apply {op: 'set.add', element: 1} } }")
    commands = [{"op": "machine.trigger", "trigger": name} for name in ("go", "timer.x")]
    assert bench.send("atomic", "m", commands=commands)["code"] == "reserved_trigger"
    assert bench.read(SetMembers(key="m")) is None


def test_a_refused_apply_fails_the_machine_unless_its_result_is_kept(bench):
    bad = "{op: 'set.add', key: 'other', element: 1}"
    machine = ran(bench, f"= ctx.code = action.apply({bad}).code; apply {bad};")
    assert (machine.status, machine.ctx) == ("failed", {"code": "cross_scope"})


@pytest.mark.parametrize(
    "command",
    ["{op: 'erase'}", "{op: 'atomic', commands: [{op: 'machine.trigger', trigger: 'go'}]}"],
)
def test_a_machine_cannot_apply_commands_to_itself(bench, command):
    assert "cannot apply" in ran(bench, f"apply {command};").error["message"]


def search(bench, **filters):
    keys, after = [], None
    while True:
        page = bench.read(MachineSearch(after=after, limit=2, **filters))
        keys += [summary["key"] for _, summary in page["items"]]
        if (after := page["next"]) is None:
            return keys


def test_machines_are_found_by_graph_state_status_and_age(bench):
    machines = {key: Driven(bench, ORDER, key=key) for key in ("a", "b b", "c", "d")}
    Driven(bench, ORDER, key="e", graph="g2")
    machines["c"].trigger("pay")
    machines["d"].trigger("break")
    bench.advance(500)
    Driven(bench, ORDER, key="f")
    assert search(bench) == ["a", "b b", "f", "d", "c", "e"]
    assert search(bench, graph="g", state="new") == ["a", "b b", "f", "d"]
    assert search(bench, status="failed") == ["d"]
    assert search(bench, status="active", before=START + 500) == ["a", "b b", "e"]
    assert search(bench, version=2) == []
