import pytest

from foldbox.schemas import limits
from foldbox.schemas.calls import CallAnswer, Policy
from support.machines import Driven, define, pending_calls, ran

PAYMENT = """
state new [start] { @pay -> charging  @ping { = ctx.log += "ping " } }
state charging {
  -> {
    startTimer "limit", 1000, { count: 1 };
    = ctx.log += "asked ";
    = ctx.id = action.getJSON("https://pay.test/charges", "POST", trigger).id;
    stopTimer "limit";
    trigger "charged", trigger;
  }
  @charged -> paid { = ctx.log += "charged" + trigger.amount + " " }
  @timer.tick.limit -> expired
  @call.failed -> declined { = ctx.why = [trigger.status, trigger.body] }
}
state paid { @ping { = ctx.log += "ping" + trigger.n + " " } }
state declined {}
state expired { @call.late { = ctx.refund = trigger.result.id } }
"""


@pytest.fixture
def order(bench):
    machine = Driven(bench, PAYMENT, {"log": ""})
    assert machine.trigger("pay", amount=5)["waiting"]
    return machine


def test_f19_a_waiting_step_is_saved_and_goes_on_after_a_restart(bench, order):
    before = order.oldest_call()
    assert (order.ctx, list(order.timers)) == ({"log": "asked "}, ["limit"])
    bench.restart()
    assert order.oldest_call() == before
    bench.checkpoint()
    bench.restart()
    order.answer({"id": "ch_1"})
    assert (order.state, order.ctx) == ("paid", {"log": "asked charged5 ", "id": "ch_1"})


def test_only_the_first_answer_counts(bench, order):
    name, _ = order.oldest_call()
    order.answer({"id": 1})
    assert bench.apply(CallAnswer(name, {"id": 2}, key="m"))["outcome"] == "no_change"
    assert order.ctx["id"] == 1


def test_f13_outside_triggers_wait_for_the_step_and_its_cascade(bench, order):
    assert all(order.trigger("ping", n=n)["queued"] for n in range(40))
    order.answer({"id": 1})
    assert order.trigger("ping", n=40)["outcome"] == "applied"
    bench.advance()
    assert order.ctx["log"] == "asked charged5 " + "".join(f"ping{n} " for n in range(41))
    assert order.queued == 0


def test_a_full_inbox_refuses_more(order):
    for _ in range(limits.inbox_triggers_max):
        order.trigger("ping")
    assert order.trigger("ping")["code"] == "inbox_full"


def test_f2_a_slow_call_loses_to_a_timer_and_its_answer_comes_late(bench, order):
    bench.advance(1000)
    assert order.state == "expired"
    order.answer({"id": "ch_1"})
    assert order.ctx == {"log": "asked ", "refund": "ch_1"}


def test_an_abandoned_call_that_fails_is_not_a_late_success(bench, order):
    bench.advance(1000)
    order.refuse()
    assert (order.status, order.ctx) == ("active", {"log": "asked "})
    assert order.warning["message"] == "getJSON failed: HTTP 500"


def test_a_late_answer_that_nothing_handles_leaves_a_warning(bench):
    source = "state a [start] { -> { startTimer t, 5; f } @timer.tick.t -> z } state z [end] {}"
    machine = Driven(bench, source, expire_ms=10)
    bench.advance(100)
    machine.answer()
    assert "f succeeded late" in machine.warning["message"]
    bench.advance(1)
    assert machine.get() is None


def test_a_tick_that_stays_put_waits_for_the_step_and_comes_once(bench):
    source = "state a [start] { -> { startTimer t, 5; f } @timer.tick.t { = ctx.n += 1 } }"
    machine = Driven(bench, source, {"n": 0})
    bench.advance(100)
    assert machine.ctx == {"n": 0}
    machine.answer()
    assert machine.ctx == {"n": 1}


def test_a_timers_end_can_abandon_a_wait_too(bench):
    source = """state a [start] { -> { startTimer t, 5, {count: 3}; f } @timer.finished.t -> b }
                state b {}"""
    machine = Driven(bench, source)
    bench.advance(15)
    assert machine.state == "b"


def test_f18_a_graph_can_react_to_a_failed_call(order):
    order.refuse(status=402, body={"error": "no funds"})
    assert (order.state, order.ctx["why"]) == ("declined", [402, {"error": "no funds"}])


def test_an_unhandled_failure_fails_the_machine_and_resuming_retries_the_call(bench):
    machine = ran(bench, "= ctx.n += 1; = ctx.r = action.charge();", {"n": 0})
    key = machine.oldest_call()[1].idempotency_key
    machine.trigger("go")
    machine.refuse()
    assert (machine.status, machine.error["message"]) == ("failed", "charge failed: HTTP 500")
    assert machine.send("resume")["waiting"]
    assert machine.oldest_call()[1].idempotency_key == key
    machine.answer("ok")
    assert machine.ctx == {"n": 2, "r": "ok"}  # the queued trigger was kept
    assert machine.oldest_call()[1].idempotency_key != key


def test_f8_a_detached_call_neither_holds_up_nor_fails_the_machine(bench):
    source = """state a [start] {
      -> { ! mail; ! triggerParent "x"; = ctx.log += "on " }
      @call.dropped { = ctx.log += trigger.action + " " }
    }"""
    machine = Driven(bench, source, {"log": ""})
    machine.refuse()
    assert (machine.status, machine.ctx["log"]) == ("active", "on triggerParent mail ")


def test_a_detached_call_outlives_its_machine_and_holds_off_its_removal(bench):
    machine = Driven(bench, "state a [start, finish] { -> { ! mail } }")
    assert machine.send("remove")["code"] == "in_use"
    machine.answer()
    assert machine.send("remove")["outcome"] == "applied"


def test_a_step_can_wait_in_each_of_its_three_blocks(bench):
    source = """state a [start] {
      @go -> b { ? true { = ctx.log += action.f(); = trigger.v = "!" } }
      <- { = ctx.log += action.f()[0] }
    } state b [finish] { -> { = ctx.log += action.f(); = ctx.log += trigger.v } }"""
    machine = Driven(bench, source, {"log": ""})
    machine.trigger("go")
    seen = [(result["outcome"], machine.state) for result in map(machine.answer, "xyz")]
    assert seen == [("applied", "a"), ("applied", "b"), ("applied", "b")]
    assert (machine.status, machine.ctx["log"]) == ("finished", "xyz!")


def test_a_leave_hook_that_was_cut_short_does_not_call_again(bench):
    source = "state a [start] { <- { charge } @go -> b @call.failed -> c } state b {} state c {}"
    machine = Driven(bench, source)
    machine.trigger("go")
    machine.refuse()
    assert (machine.state, pending_calls(bench)) == ("c", [])


def test_an_abort_withdraws_the_awaited_call(bench, order):
    order.send("abort")
    assert pending_calls(bench) == []


def test_a_waiting_machine_cannot_change_version(bench, order):
    define(bench, "g", PAYMENT + "# new")
    assert order.send("migrate")["code"] == "waiting"


def test_a_graph_sets_a_calls_time_out_and_retries(bench):
    machine = ran(bench, "= ctx.r = action.f().id with {timeout: 2 * 500, retries: 0};")
    assert machine.request.policy == Policy(timeout=1000, retries=0)


def test_a_bad_option_fails_the_step(bench):
    assert "timeout" in ran(bench, "f with {timeout: '5s'};").error["message"]


def test_values_in_a_url_stay_text(bench):
    statement = "http ctx.base + '/a/' + trigger.v + '?q=' + encodeURIComponent(trigger.v);"
    machine = ran(bench, statement, {"base": "https://x.test/v1"}, v="../b?c=d&é#")
    text = "..%2Fb%3Fc%3Dd%26%C3%A9%23"
    assert machine.request.arguments == [f"https://x.test/v1/a/{text}?q={text}"]


@pytest.mark.parametrize("payload", [{"v": ".."}, {"v": None}, {}])
def test_a_value_that_would_misdirect_a_url_is_an_error(bench, payload):
    machine = ran(bench, "http 'https://x.test/a/' + trigger.v + '/b';", **payload)
    assert "URL" in machine.error["message"]


def test_secrets_are_filled_in_only_where_the_graph_names_them(bench):
    statement = """http 'https://' + secret('U') + ':' + secret('P') + '@x.test/' + trigger.v,
        'POST', [trigger.v, secret('P')], {Authorization: 'Bearer ' + secret('P')};"""
    request = ran(bench, statement, v="secret('P')").request
    assert request.filled({"U": "me", "P": "p/w"}.__getitem__) == [
        "https://me:p%2Fw@x.test/secret%28%27P%27%29",
        "POST",
        ["secret('P')", "p/w"],
        {"Authorization": "Bearer p/w"},
    ]
    assert request.arguments[3] == {"Authorization": "Bearer "}
