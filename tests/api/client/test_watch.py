import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

import foldbox
from foldbox.client.link import Link
from support.hosts import clean_env


def until(changes, members):
    """The first change that shows these members, or with None that shows nothing."""
    return next(each for each in changes if (each.value and each.value["members"]) == members)


def test_a_watch_gives_the_present_state_and_then_each_change(db):
    db.set(db.key()).add("tea")
    changes = db.watch("sets", prefix=db.prefix)
    assert until(changes, ["tea"]).key == db.key()

    db.set(db.key("other")).add("jam")
    assert until(changes, ["jam"]).key == db.key("other")
    db.erase(db.key())
    assert until(changes, None).key == db.key()


def test_a_new_watch_resumes_from_a_cursor(db):
    db.set(db.key("a")).add("tea")
    db.set(db.key("b")).add("jam")
    first = next(db.watch("sets", prefix=db.prefix))
    db.set(db.key("c")).add("oil")

    wanted = {db.key(name) for name in "abc"} - {first.key}
    for change in db.watch("sets", prefix=db.prefix, after=first.cursor):
        if not (wanted := wanted - {change.key}):
            break
    assert not wanted


def test_a_watch_goes_on_after_its_worker_is_killed(http_deployment, tmp_path):
    with foldbox.connect(http_deployment.target) as db:
        db.set(tmp_path.name).add(1)
        changes = db.watch("sets", tmp_path.name)
        until(changes, [1])
        http_deployment.restart(kill=True)
        db.set(tmp_path.name).add(2)
        assert until(changes, [1, 2]).key == tmp_path.name


def test_a_bad_cursor_is_refused(db):
    with pytest.raises(foldbox.Rejected):
        next(db.watch(after="junk"))


def test_closing_the_client_ends_its_watches(tmp_path):
    with ThreadPoolExecutor() as threads, foldbox.connect(tmp_path) as db:
        db.set("k").add(1)
        changes = db.watch()
        next(changes)
        rest = threads.submit(list, changes)
    assert {change.key for change in rest.result()} <= {"k"}


def test_changes_that_are_waiting_cross_threads_together(tmp_path, monkeypatch):
    with foldbox.connect(tmp_path) as db:
        db.batch(foldbox.draft.set(f"k{number}").add(1) for number in range(1000))
        crossings, call = [], Link.call
        monkeypatch.setattr(Link, "call", lambda *given: crossings.append(1) or call(*given))
        assert len({change.key for change in islice(db.watch("sets"), 1000)}) == 1000
    assert len(crossings) < 200


async def test_asyncio_watches_too(tmp_path):
    async with foldbox.connect_async(tmp_path) as db:
        await db.set("k").add(1)
        assert (await anext(db.watch("sets", "k"))).value["members"] == [1]


def test_the_command_line_prints_changes_until_interrupted(http_deployment, tmp_path):
    http_deployment.client.set(tmp_path.name).add("tea")
    command = [sys.executable, "-m", "foldbox", "watch", "sets", tmp_path.name]
    with subprocess.Popen(
        command,
        env=clean_env(FOLDBOX_TARGET=http_deployment.target),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        # A test run in the background would pass on its own deafness to Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        change = json.loads(process.stdout.readline())
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert (change["value"]["members"], process.returncode) == (["tea"], 130)
