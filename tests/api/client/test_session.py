"""Retries, against a backend that fails as it is told to."""

import contextlib

import pytest

import foldbox
from foldbox import OutcomeUnknown, Rejected, Unavailable, draft
from foldbox.client.link import Link
from foldbox.client.session import REQUEST_COMMANDS_MAX, Session


class Flaky:
    def __init__(self, script):
        self.script, self.ids = script, []

    async def submit(self, commands):
        self.ids.append([command.id for command in commands])
        step = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        if isinstance(step, type):
            raise Rejected("unauthorized", "no") if step is Rejected else step("scripted")
        return [b'{"key": "k", "outcome": "%b"}' % step.encode()] * len(commands)


@contextlib.contextmanager
def client_of(*script, retry_seconds=60):
    backend = Flaky(list(script))
    link = Link(lambda: contextlib.nullcontext(backend), survives_fork=True)
    with foldbox.Client(Session(link, blocking=True, retry_seconds=retry_seconds)) as db:
        yield db, backend


def test_a_retry_keeps_its_id():
    with client_of(OutcomeUnknown, Unavailable, "duplicate") as (db, backend):
        assert db.set("k").add(1).ok
    ((id,), *retries) = backend.ids
    assert id
    assert retries == [[id], [id]]


def test_unavailable_means_that_nothing_was_written():
    with client_of(Unavailable, retry_seconds=0) as (db, _), pytest.raises(Unavailable):
        db.set("k").add(1)


def test_one_doubtful_try_leaves_the_outcome_unknown():
    with client_of(OutcomeUnknown, Unavailable, retry_seconds=0.2) as (db, backend):
        with pytest.raises(OutcomeUnknown) as caught:
            db.set("k").add(1)
        backend.script = ["duplicate"]
        db.batch(caught.value.commands)
    assert backend.ids[-1] == backend.ids[0]


def test_a_batch_that_stops_half_way_is_not_called_unwritten():
    commands = [draft.set("k").add(1)] * (REQUEST_COMMANDS_MAX + 1)
    with (
        client_of("applied", Unavailable, retry_seconds=0) as (db, _),
        pytest.raises(OutcomeUnknown) as caught,
    ):
        db.batch(commands)
    assert len(caught.value.commands) == len(commands)


def test_a_handle_raises_a_conflict_and_apply_returns_it():
    with client_of("conflict") as (db, _):
        assert not db.apply(draft.set("k").add(1)).ok
        with pytest.raises(foldbox.Conflict) as caught:
            db.set("k").add(1)
    assert caught.value.result.outcome == "conflict"


def test_a_refused_request_does_not_hide_the_results_before_it():
    with client_of("applied", Rejected) as (db, _):
        *_, before, last = db.batch([draft.set("k").add(1)] * (REQUEST_COMMANDS_MAX + 1))
    assert (before.outcome, last.code) == ("applied", "unauthorized")


def test_a_refused_retry_does_not_settle_a_doubt():
    with client_of(OutcomeUnknown, Rejected) as (db, _), pytest.raises(OutcomeUnknown):
        db.set("k").add(1)


def test_large_commands_are_spread_over_requests():
    with client_of("applied") as (db, backend):
        db.batch([draft.set("k").add("x" * 400_000)] * 5)
    assert [len(ids) for ids in backend.ids] == [2, 2, 1]
