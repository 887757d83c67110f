import asyncio
import collections
import threading
from datetime import timedelta

import pytest

import foldbox
from foldbox.schemas.calls import Call
from foldbox.streams.calls import runner
from foldbox.streams.embedded import FolderLog
from support.calls import graph_of, outcome, start
from support.hosts import wait_for


def launch_many(db, graph, source, count):
    db.graph(graph).define(source)
    launches = (foldbox.draft.machine(f"{graph}{n}").launch(graph, {"n": n}) for n in range(count))
    assert all(result.ok for result in db.batch(launches))


def test_a_call_starts_only_once_its_checkpoint_has_committed(connect, monkeypatch):
    committed, commit = [], FolderLog.commit

    async def slow_commit(log, checkpoint):
        for _ in range(50):
            await asyncio.sleep(0)
        committed.extend(checkpoint.rows.values())
        return await commit(log, checkpoint)

    @foldbox.action
    async def look(*, idempotency_key):
        return any(idempotency_key.encode() in row for row in committed)

    monkeypatch.setattr(FolderLog, "commit", slow_commit)
    assert outcome(connect(), "look()")["result"] is True


def test_pauses_double_up_to_an_hour(sandbox):
    sandbox.fake("pay", lambda: 1 / 0)
    start(sandbox, "pay()", "retries: 4, backoff: 600000")
    sandbox.advance(days=1)
    minutes = [(call.time - sandbox.calls[0].time) / 60_000 for call in sandbox.calls]
    assert minutes == [0, 10, 30, 70, 130]


def test_a_pause_is_at_least_what_the_other_side_asks_for(sandbox):
    def busy():
        raise foldbox.CallFailed("busy", retry=True, retry_after=90)

    sandbox.fake("pay", busy)
    start(sandbox, "pay()", "retries: 1")
    sandbox.advance(hours=1)
    assert sandbox.calls[1].time - sandbox.calls[0].time == 90_000


def test_an_aborted_machine_s_call_is_not_tried_again(sandbox):
    sandbox.fake("pay", lambda: 1 / 0)
    start(sandbox, "pay()", "retries: 5").abort()
    sandbox.advance(days=1)
    assert len(sandbox.calls) == 1


def test_an_unanswered_call_is_repeated_after_a_restart_and_an_answered_one_is_not(sandbox):
    sandbox.fake("pay", returns="paid", takes=timedelta(seconds=5))
    machine = start(sandbox, "pay()")
    sandbox.restart()
    sandbox.advance(seconds=5)
    sandbox.restart()
    assert machine.get().ctx == {"result": "paid"}
    first, second = sandbox.calls
    assert first.idempotency_key == second.idempotency_key


def test_a_backlog_is_not_read_and_holds_up_no_other_destination(connect, monkeypatch):
    release, entered, decoded, decode = threading.Event(), [], [], Call.decode
    foldbox.action("slow")(lambda n: entered.append(n) or release.wait())
    foldbox.action("quick")(lambda: "done")
    with connect(concurrency=0) as db:
        launch_many(db, "slow", graph_of("slow(ctx.n)"), 3000)
    monkeypatch.setattr(Call, "decode", lambda data: decoded.append(1) or decode(data))
    db = connect(concurrency=4)
    assert outcome(db, "quick()")["result"] == "done"
    wait_for(lambda: len(entered) >= 4)
    assert sorted(entered) == [0, 1, 2, 3]
    assert len(decoded) < 300
    release.set()
    wait_for(lambda: not any(db.machines("slow", status="active")))
    assert sorted(entered) == list(range(3000))


def test_two_hosts_are_two_lanes(connect, site, other_site):
    release = threading.Event()
    site.reply = lambda _: release.wait() and (200, 1)
    db = connect(site.url, other_site.url, concurrency=2)
    launch_many(db, "slow", graph_of(f"http('{site.url}/' + ctx.n)"), 20)
    assert outcome(db, "getJSON(ctx.url)", url=other_site.url)["result"] == {"ok": True}
    assert len(site.requests) <= 2
    release.set()


def test_only_so_many_calls_pause_at_once_and_the_rest_follow(sandbox, monkeypatch):
    monkeypatch.setattr(runner, "HELD_MAX", 10)
    sandbox.fake("pay", lambda *, attempt: 1 / (attempt - 1))
    launch_many(sandbox, "m", graph_of("pay()", "retries: 1"), 35)
    assert len(sandbox.calls) == 10
    sandbox.advance(seconds=4)
    assert len(list(sandbox.machines("m", status="finished"))) == 35


@pytest.mark.parametrize("restart", [False, True])
def test_with_more_lanes_than_fit_each_call_is_still_made_once(sandbox, monkeypatch, restart):
    monkeypatch.setattr(runner, "LANES_MAX", 3)
    sandbox.fake("http", takes=timedelta(seconds=1))
    source = graph_of("http('https://h' + ctx.n % 10 + '.test/' + key())")
    launch_many(sandbox, "a", source, 30)
    if restart:
        sandbox.calls.clear()
        sandbox.restart()
    sandbox.advance(seconds=1)
    launch_many(sandbox, "b", source, 30)
    sandbox.advance(minutes=1)
    assert list(collections.Counter(call.machine for call in sandbox.calls).values()) == [1] * 60


def test_an_inherited_call_that_this_worker_cannot_make_fails_after_a_grace(connect, monkeypatch):
    monkeypatch.setattr(runner, "GRACE_SECONDS", 0.05)
    with connect(concurrency=0) as db:
        key = start(db, "absent()", "retries: 5").key
    assert "no action absent" in connect().machine(key).wait().ctx["failure"]["message"]
