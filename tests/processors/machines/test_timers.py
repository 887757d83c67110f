import pytest

from support.bench import START
from support.machines import Driven, ran


def logging(bench, start, tick=""):
    source = f"""state a [start] {{
      -> {{ {start} }}
      @timer.tick.t.1 {{ = ctx.log += now() - {START} + " "; {tick} }}
      @timer.finished.t.1 {{ = ctx.log += "done " }}
      @mark {{ = ctx.log += "| " }}
      @again {{ startTimer "t.1", 100, {{count: 1}} }}
    }}"""
    return Driven(bench, source, {"log": ""})


@pytest.mark.parametrize(
    ("start", "log"),
    [
        ("startTimer 't.1', 100; stopTimer 't.1';", ""),
        ("stopTimer 't.1'; startTimer 't.1', 100;", "100 200 "),
        ("startTimer 't.1', 100, {firstIn: 0}; stopTimer 't.1';", ""),
        ("startTimer 't.1', 100, {firstIn: 0};", "0 100 200 "),
    ],
)
def test_f14_requests_apply_in_order(bench, start, log):
    machine = logging(bench, start)
    bench.advance(250)
    assert machine.ctx["log"] == log


def test_f14_a_start_replaces_the_running_timer(bench):
    machine = logging(bench, "startTimer 't.1', 100;")
    bench.advance(50)
    machine.trigger("again")
    bench.advance(1000)
    assert machine.ctx["log"] == "150 done "


def test_f14_a_timer_can_be_started_in_its_own_tick(bench):
    machine = logging(bench, "startTimer 't.1', 10;", tick="startTimer 't.1', 100;")
    bench.advance(250)
    assert machine.ctx["log"] == "10 110 210 "


def test_f15_the_last_ticks_triggers_come_before_finished(bench):
    machine = logging(bench, "startTimer 't.1', 10, {count: 1};", tick="trigger 'mark';")
    bench.advance(10)
    assert machine.ctx["log"] == "10 | done "


@pytest.mark.parametrize(
    "arguments", ["'100'", "true", "0", "1/0", "1e300", "5, {count: '2'}", "5, {cuont: 1}", "5, 3"]
)
def test_f16_a_timer_takes_only_numbers_and_known_options(bench, arguments):
    assert "timer" in ran(bench, f"startTimer 't', {arguments};").error["message"]


def test_ticks_missed_in_downtime_fire_once_before_the_next_command(bench):
    machine = logging(bench, "startTimer 't.1', 100;")
    bench.checkpoint()
    bench.now += 10_000
    bench.restart()
    machine.trigger("mark")
    bench.advance(100)
    assert machine.ctx["log"] == "10000 | 10100 "
