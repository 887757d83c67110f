"""History and dead letters through the client, on each host."""

import json

import pytest

from foldbox import Rejected, draft
from foldbox.schemas.names import partition_of
from support import avro
from support.hosts import wait_for
from support.junk import put_in_log
from support.serving import add

LAMP = """state off [start] { @press -> on }
          state on { -> { startTimer dim, 5 } @timer.tick.dim -> dark }
          state dark [finish] {}"""


def keys_across(db, name):
    """A key for each of the cluster's four partitions."""
    return list({partition_of(key := db.key(f"{name}{n}"), 4): key for n in range(60)}.values())


def test_a_losing_write_shows_with_its_actor_place_and_verdict(db):
    key = db.key("a/b c")
    db.set(key).remove("tea", at=20)
    lost = db.apply(add(key, "tea", at=10, actor="phone"))
    newest, oldest = db.history(key)
    assert (newest.op, newest.command, oldest.op) == (
        "set.add",
        {"element": "tea", "at": 10},
        "set.remove",
    )
    assert (newest.position, newest.time, newest.id) == (lost.position, lost.time, lost.id)
    assert (newest.actor, newest.verdict) == ("phone", {"outcome": lost.outcome})


def test_a_long_history_is_paged_whichever_worker_owns_the_key(db):
    keys = keys_across(db, "k")
    db.batch(draft.set(key).add(number) for number in range(250) for key in keys)
    for key in keys:
        assert [each.command["element"] for each in db.history(key)] == [*reversed(range(250))]
    assert list(db.history(db.key("unused"))) == []


def test_a_machines_moves_show_with_what_caused_them(db):
    db.graph(db.key("lamp")).define(LAMP)
    lamp = db.machine(db.key())
    lamp.launch(db.key("lamp"))
    lamp.trigger("press")
    wait_for(lambda: lamp.get().status == "finished")
    assert [(each.op, each.moves[0].target) for each in db.history(db.key())] == [
        ("machine.tick", "dark"),
        ("machine.trigger", "on"),
        ("machine.launch", "off"),
    ]


def test_history_ends_at_an_erasure_and_says_so(db):
    db.set(key := db.key()).add("private")
    assert len(list(db.history(key))) == 1
    erasure = db.erase(key)
    db.set(key).add("new")
    new, notice = db.history(key)
    assert (new.command, notice.op, notice.position) == (
        {"element": "new"},
        "erased",
        erasure.position,
    )


def test_forwarded_and_avro_commands_show_once_and_after_a_restart_too(db):
    keys = keys_across(db, "k")
    datum = {"element": "avro", "at": None, "id": None, "actor": None}
    records = [avro.single("commands/set.add", datum | {"key": key}) for key in keys]
    put_in_log(db.deployment, json.dumps([add(key, "json") for key in keys]).encode(), *records)
    for key in keys:
        wait_for(lambda key=key: db.set(key).contains("avro"))
    for _ in range(2):
        for key in keys:
            assert [each.command["element"] for each in db.history(key)] == ["avro", "json"]
        db.restart()


def test_letters_are_corrected_once_dropped_and_erased(db):
    keys = fixed, dropped, erased, other = keys_across(db, "k")
    broken = json.dumps(add(other, "late"))[:-1]
    junk = [json.dumps(add(key, at="noon")) for key in keys[:3]]
    put_in_log(db.deployment, *map(str.encode, [*junk, broken]))
    ids = {key: wait_for(lambda key=key: list(db.dead_letters(key)))[0].id for key in keys[:3]}
    (ids[other],) = (each.id for each in db.dead_letters() if each.text == broken)

    with pytest.raises(Rejected, match="bad_request"):
        db.replay_dead_letter(ids[fixed])
    assert db.dead_letter(ids[fixed]).text == junk[0]
    for outcome in "applied", "no_change":
        for key in fixed, other:
            assert db.replay_dead_letter(ids[key], json.dumps(add(key))).outcome == outcome
            assert list(db.set(key).members()) == [1]
    db.drop_dead_letter(ids[dropped])
    db.erase(erased)

    assert [db.dead_letter(id) for id in ids.values()] == [None] * 4
    assert [each.verdict for each in db.history(other)] == [
        {"outcome": "applied", "replayed": True}
    ]
