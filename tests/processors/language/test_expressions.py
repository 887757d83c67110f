import pytest

from foldbox.schemas import limits
from support.bench import START
from support.machines import ran


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("exist(ctx.a) && ctx.a.b", False),  # F3
        ("1 || ctx.a.b", 1),
        ("[1.5, 2e3, [], {state: 1}.state]", [1.5, 2000, [], 1]),  # F4
        ("ctx.state + ctx['sta' + 'te']", "ss"),
        (r""" "a\"b\n\u00e9\ud83d\ude00\\n" + 'c\'' """, "a\"b\né😀\\nc'"),  # F5
        ("[ctx.gone == null, ctx.gone === undefined, null === 'null']", [True, True, False]),  # F6
        ("[{k: 2}.k, 'abc'.length, ('a'+'b')[1], action.trigger('x').k]", [2, 3, "b", None]),  # F7
        ("[ctx.__proto__, ctx.__class__, 'a'.upper, [].append]", [None] * 4),  # F12
        ("['😀'.length, '😀'[0] + '😀'[1] == '😀', '😀'[0]]", [2, True, "\ufffd"]),
        ("'\\uffff' > '😀'", True),
        ("[1e21, 1e20, 1e-7, 0.000001, -0, 1/0, 0/0, 1.5e300] + ''",
         "1e+21,100000000000000000000,1e-7,0.000001,0,Infinity,NaN,1.5e+300"),
        ("[1 / -0 < 0, 1 / (0 * -1) < 0, -0, -5 % 5]", [True, True, 0, 0]),
        ("[+'١', +'1_0', +'0x10', +' 5. ']", [None, None, 16, 5]),  # noqa: RUF001
        ("[now(), key(), encodeURIComponent('a/b c')]", [START, "m", "a%2Fb%20c"]),
    ],
)  # fmt: skip
def test_an_expression_gives_its_value(bench, expression, value):
    assert repr(ran(bench, f"= ctx.r = {expression};").ctx["r"]) == repr(value)


def test_f3_operands_are_evaluated_from_left_to_right(bench):
    add = "action.apply({op: 'set.add', element: 1, at: 5}).outcome"
    assert ran(bench, f"= ctx.r = {add} + ' ' + {add};").ctx["r"] == "applied no_change"


def test_f11_the_state_is_kept_apart_from_the_data(bench):
    machine = ran(bench, "= ctx.seen = ctx.state; = ctx[trigger.k] = 'x';", {"state": 1}, k="state")
    assert (machine.state, machine.ctx) == ("s", {"state": 1, "seen": "s"})
    assert "cannot be written" in machine.error["message"]


def test_f12_an_assignment_takes_a_copy(bench):
    machine = ran(bench, "= ctx.t = trigger; = ctx.me = ctx; = ctx.t.k = 2; = trigger.k = 3;", k=1)
    assert machine.ctx == {"t": {"k": 2}, "me": {"t": {"k": 1}}}


def test_f12_an_argument_is_a_copy(bench):
    machine = ran(bench, "! mine ctx.o; = ctx.o.k = 2;", {"o": {"k": 1}})
    assert machine.request.arguments == [{"k": 1}]


def test_a_64_bit_id_keeps_every_digit(bench):
    statements = "= ctx.r = [trigger.a, 'id ' + trigger.a, trigger.a == trigger.b];"
    big = 2**62 + 1
    assert ran(bench, statements, a=big, b=big + 1).ctx["r"] == [big, f"id {big}", False]


def test_an_array_grows_and_shrinks(bench):
    machine = ran(bench, "= ctx.a[2] = 1; = ctx.b.length = 1;", {"a": [], "b": [1, 2]})
    assert machine.ctx == {"a": [None, None, 1], "b": [1]}


@pytest.mark.parametrize(
    ("statements", "cause"),
    [
        ("= ctx.s += ctx.s;" * 40, "a string grew"),
        ("= ctx.s = [ctx.s];" * 80, "nested more than"),
        ("= ctx.s = [ctx.s, ctx.s];" * 40, "steps"),
        ("= ctx.a = []; = ctx.a[1e12] = 1;", "steps"),
        ("= ctx.s += ctx.s;" * 17 + "= ctx.s == ctx.s + 1;" * 100, "steps"),
        ("trigger 'go'; trigger 'go';", f"more than {limits.cascade_steps_max} others"),
    ],
    ids=["string", "depth", "doubling", "gap", "comparisons", "cascade"],
)
def test_f13_a_runaway_fails_its_machine(bench, statements, cause):
    machine = ran(bench, statements, {"s": "x"})
    assert machine.status == "failed"
    assert cause in machine.error["message"]


def test_f13_a_ctx_too_large_to_store_stays_as_it_was(bench):
    machine = ran(bench, "= ctx.a = ctx.b = trigger.s;", {"n": 1}, s="x" * 200_000)
    assert (machine.status, machine.ctx) == ("failed", {"n": 1})
    assert "ctx grew" in machine.error["message"]
