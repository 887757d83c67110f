import asyncio
import dataclasses
import datetime
import sys
import threading
import urllib.request

import pytest

import foldbox
from support.calls import outcome, start
from support.hosts import Server, wait_for


def test_plain_and_async_functions_are_actions(connect):
    @foldbox.action
    def add(a, b):
        return a + b

    @foldbox.action("twice")
    async def double(a):
        return 2 * a

    db = connect()
    assert outcome(db, "add(1, 2)")["result"] == add(1, 2)
    assert outcome(db, "twice(4)")["result"] == 8


def test_an_exception_is_retried_with_the_same_key(connect):
    keys = []

    @foldbox.action
    def flaky(*, idempotency_key, attempt, machine):
        keys.append(idempotency_key)
        return 1 / (attempt // 3) and machine

    machine = start(connect(), "flaky()", "backoff: 1")
    assert machine.wait().ctx["result"] == machine.key
    assert keys == [keys[0]] * 3


def test_call_failed_ends_the_call(connect):
    @foldbox.action
    def decline(*, attempt):
        raise foldbox.CallFailed("declined", status=402, body={"attempt": attempt})

    failure = outcome(connect(), "decline()", "backoff: 1")["failure"]
    assert failure.items() >= {"message": "declined", "status": 402, "body": {"attempt": 1}}.items()


def test_dataclasses_and_dates_become_json(connect):
    receipt = dataclasses.make_dataclass("Receipt", ["day"])
    foldbox.action("get")(lambda: receipt(datetime.date(2026, 1, 2)))
    assert outcome(connect(), "get()")["result"] == {"day": "2026-01-02"}


async def cancelled():
    raise asyncio.CancelledError


async def exits():
    sys.exit(3)


def interrupted():
    raise KeyboardInterrupt


def fails_oddly():
    raise foldbox.CallFailed("odd \ud800", status="teapot", body=object())


def fails_bare():
    raise foldbox.CallFailed.__new__(foldbox.CallFailed)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (object, "cannot be stored"),
        (lambda: float("nan"), "JSON has no nan"),
        (lambda: "\ud800", "cannot be stored"),
        (lambda: "x" * 300_000, "larger than"),
        (lambda missing: 1, "do not fit"),
        (lambda: next(iter([])), "StopIteration"),
        (lambda: sys.exit(3), "SystemExit"),
        (exits, "SystemExit"),
        (interrupted, "KeyboardInterrupt"),
        (cancelled, "cancelled"),
        (fails_oddly, "odd ?"),
        (fails_bare, "unforeseen"),
    ],
)
def test_whatever_an_action_does_fails_only_its_call(connect, function, cause):
    foldbox.action("odd")(function)
    assert cause in outcome(connect(), "odd()")["failure"]["message"]


def test_a_function_that_never_returns_times_out_and_takes_no_more_threads(connect):
    release, entered = threading.Event(), []
    foldbox.action("stuck")(lambda: entered.append(1) or release.wait())
    failure = outcome(connect(concurrency=2), "stuck()", "timeout: 20, backoff: 1")["failure"]
    assert "within 20 ms" in failure["message"]
    wait_for(lambda: len(entered) >= 2)
    assert len(entered) == 2
    release.set()


@pytest.mark.parametrize("name", ["http", "startTimer", "two words", "taken"])
def test_a_name_that_would_not_work_is_refused(name):
    foldbox.action("taken")(exits)
    with pytest.raises(ValueError, match=name):
        foldbox.action(name)(cancelled)


def test_serve_loads_actions_with_app_and_counts_failures(tmp_path):
    (tmp_path / "shop.py").write_text("import foldbox\n@foldbox.action\ndef one(): return 1\n")
    server = Server(tmp_path / "data", "--app", "shop", env={"PYTHONPATH": str(tmp_path)})
    with server, foldbox.connect(server.url) as db:
        assert outcome(db, "one()")["result"] == 1
        assert "no action two" in outcome(db, "two()")["failure"]["message"]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        lines = opener.open(f"{server.url}/metrics").read().decode().splitlines()
    (line,) = [each for each in lines if each.startswith("foldbox_calls_failed_total")]
    assert line.endswith(" 1.0")
