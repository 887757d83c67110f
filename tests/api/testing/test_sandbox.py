import re
from datetime import timedelta
from pathlib import Path

import pytest

import foldbox
from support.calls import start

DAY = 86_400_000
TRIAL = f"""
    state trial [start] {{
      -> {{ startTimer "day", {DAY}, {{ count: 3 }}; = ctx.days = [] }}
      @timer.tick.day {{ = ctx.days[ctx.days.length] = now(); remind key() }}
      @timer.finished.day -> over
    }}
    state over [finish] {{}}"""


@pytest.fixture
def trial(sandbox):
    sandbox.fake("remind")
    sandbox.graph("trial").define(TRIAL)
    sandbox.machine("t").launch("trial")
    return sandbox.machine("t")


def test_it_is_the_ordinary_client(sandbox):
    assert isinstance(sandbox, foldbox.Client)
    assert sandbox.set("cart").add("tea").time == sandbox.now


def test_three_days_pass_with_each_timer_on_time(sandbox, trial):
    began = sandbox.now
    sandbox.advance(timedelta(days=3), milliseconds=-1)
    assert trial.get().state == "trial"
    sandbox.advance(milliseconds=1)
    assert trial.get().state == "over"
    times = [began + DAY, began + 2 * DAY, began + 3 * DAY]
    assert trial.get().ctx["days"] == [call.time for call in sandbox.calls] == times


def test_after_downtime_a_timer_ticks_once(sandbox, trial):
    sandbox.restart(days=10)
    assert trial.get().ctx["days"] == [sandbox.now]


def test_a_command_returns_once_its_calls_and_children_have_run(sandbox):
    async def weigh(order):
        return len(order)

    sandbox.fake("weigh", weigh)
    sandbox.graph("child").define(
        "state s [start] { -> { = ctx.w = action.weigh('abc'); triggerParent 'w', { w: ctx.w } } }"
    )
    sandbox.graph("parent").define(
        "state s [start] { -> { createContext 'c', 'child' } @sub.c.w { = ctx.w = trigger.w } }"
    )
    sandbox.machine("p").launch("parent")
    assert sandbox.machine("p").get().ctx == {"w": 3}


def test_a_slow_fake_times_out_by_the_fake_clock(sandbox):
    sandbox.fake("http", takes=timedelta(hours=1))
    machine = start(sandbox, "http('https://pay.test/' + secret('K'))", "retries: 1")
    sandbox.advance(seconds=60)
    assert machine.get().state == "calling"
    sandbox.advance(seconds=1)
    assert "within 30000 ms" in machine.get().ctx["failure"]["message"]
    assert sandbox.calls[0].arguments == ["https://pay.test/secret-K"]


def test_a_call_with_no_fake_fails_the_test(sandbox):
    with pytest.raises(AssertionError, match=r"add fake\('pay'"):
        start(sandbox, "pay()")


def test_so_does_an_assertion_in_a_fake(sandbox):
    def pay(amount):
        assert amount == 2

    sandbox.fake("pay", pay)
    with pytest.raises(AssertionError, match="1 == 2"):
        start(sandbox, "pay(1)")


def test_time_cannot_go_back(sandbox):
    with pytest.raises(ValueError, match="back"):
        sandbox.advance(days=-1)


def test_the_manual_s_example_passes(sandbox):
    page = (Path(__file__).parents[3] / "docs" / "testing.md").read_text()
    example = {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[1], example)
    example["test_a_late_payment_is_refunded"](sandbox)
