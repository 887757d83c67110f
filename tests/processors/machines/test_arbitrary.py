"""Whatever the source and whatever is sent, a machine gives a verdict and never meets a bug."""

import itertools
import random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from foldbox.processors.language import check
from foldbox.processors.language.operators import BINARY
from support.bench import Bench, is_sweep_timer
from support.machines import Driven, define, pending_calls

TOKENS = """state a b [ ] start finish { } -> <- @ . ; ? = += ! , ( ) : ctx trigger action http with
    secret 1 1.5 'x' "\\u12" " ' \\ + - && < # é"""
ATOMS = """ctx trigger ctx.a ctx.l ctx.gone trigger.v null undefined true 0 -0 1 0.5 1e308 1e999
    9007199254740993 '' 'a' '😀' '😀'[0] '0x1' 'length' 'state' 'g' now()
    {op:'set.add',element:1}"""
ACTIONS = "trigger startTimer stopTimer createContext triggerParent apply http amqp mine"

values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=5,
)
expressions = st.recursive(
    st.sampled_from(ATOMS.split()),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from([*BINARY, "&&", "||"]), inner)
        | st.builds("{}({})".format, st.sampled_from([*"+-~!", "encodeURIComponent"]), inner)
        | st.builds(str.format, st.sampled_from(["({})[{}]", "[{}, {}]", "{{a: {}, count: {}}}"]),
                    inner, inner)
    ),
    max_leaves=5,
)  # fmt: skip
arguments = st.lists(expressions, max_size=4).map(", ".join)
statements = (
    st.builds("= ctx.a = {};".format, expressions)
    | st.builds("= ctx.l[{}] += {};".format, expressions, expressions)
    | st.builds("= trigger[{}] = {};".format, expressions, expressions)
    | st.builds("{}{} {};".format, st.sampled_from(["", "!"]), st.sampled_from(ACTIONS.split()),
                arguments)
)  # fmt: skip


@settings(max_examples=500)
@given(st.text() | st.lists(st.sampled_from(TOKENS.split())).map(" ".join), st.booleans())
def test_any_text_compiles_or_gets_a_located_error(text, in_block):
    source = f"state a [start] {{ @go {{ {text} }} }}" if in_block else text
    program, found = check(source)
    assert (program is None) == any(each.severity == "error" for each in found)
    assert all(each.line >= 1 and each.column >= 1 and str(each) for each in found)


KEYS = (f"k{number}" for number in itertools.count())


@settings(max_examples=300, suppress_health_check=list(HealthCheck))
@given(st.lists(statements, min_size=1, max_size=3), values, values)
def test_any_program_runs_or_fails_its_own_machine(bench, block, a, v):
    source = f"state s [start] {{ @go {{ {' '.join(block)} }} }}"
    machine = Driven(bench, source, {"a": a, "l": [1]}, key=next(KEYS))
    assert machine.trigger("go", v=v)["outcome"] == "applied"
    while machine.calls:
        assert machine.answer(v)["outcome"] == "applied"
    assert machine.send("abort")["status"] in ("aborted", "failed")
    bench.checkpoint()
    assert not bench.dead_letters


BUSY = """
state a [start] {
  -> { startTimer t, 30, {count: 2}; ! note }
  <- { ? ctx.slow { leaving } }
  @go -> b { = ctx.slow = !ctx.slow } @timer.tick.t -> b  @break { = ctx.x.y }
}
state b {
  -> { startTimer u, 20; = ctx.r = action.ask(); trigger back }
  @back { stopTimer u } @go -> a @timer.finished.t -> a @call.failed -> a @stop -> z
  @call.late { undo } @timer.tick.u { poll } @break { createContext c, "child" }
}
state z [finish] { -> { last } }
"""


@pytest.mark.parametrize("seed", range(12))
def test_any_history_keeps_rows_consistent_and_replays_alike(store, seed):
    dice, bench = random.Random(seed), Bench(store, partitions=2)
    define(bench, "child", "state a [start, finish] { -> { triggerParent done } }")
    machine = Driven(bench, BUSY)
    moves = [
        *[lambda: machine.trigger(dice.choice(["go", "go", "break", "stop"]))] * 6,
        *[lambda: pending_calls(bench) and dice.choice([machine.answer] * 3 + [machine.refuse])()]
        * 8,
        *[lambda: bench.advance(dice.randrange(40))] * 3,
        lambda: machine.send("resume", reenter=dice.random() < 0.3),
        lambda: machine.send("migrate", state=dice.choice("abz")),
        lambda: machine.send(dice.choice(["abort", "remove", "remove"])),
        lambda: machine.send("launch", graph="g", expire_ms=50),
    ]
    for _ in range(400):
        dice.choice(moves)()
        if machine.get():
            assert len(machine.calls) == len(pending_calls(bench))
    before = machine.get(), pending_calls(bench)
    bench.restart()
    assert (machine.get(), pending_calls(bench)) == before
    bench.send("erase", "m")
    bench.advance(100)
    kinds = ("mm ", "y!timer", "y!call", "y!usage", "y!machine g")
    left = [address for address in bench.rows() if address.startswith(kinds)]
    assert all(map(is_sweep_timer, left)), left
    assert not bench.dead_letters
