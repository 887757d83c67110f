from unittest import mock

import pytest

from foldbox.processors.registry import FOLDS
from foldbox.schemas.base import ROWS
from foldbox.schemas.boxes import BoxDeclare
from foldbox.schemas.dead_letters import DeadLetters, ParkedUnder
from foldbox.schemas.history import Moved, Replay
from foldbox.schemas.names import partition_of, text_of
from foldbox.schemas.records import ShaReused
from foldbox.schemas.sets import SetAdd, SetMembers
from foldbox.streams.tools.moves import MOVES
from foldbox.streams.tools.sites import rows_of
from support.bench import Bench
from support.machines import Driven, define, pending_calls
from support.tools import BenchSite, differences, exported, imported, play
from support.workload import small_steps

CALLER = """
    state idle [start] { @go { = ctx.got = action.getJSON("http://127.0.0.1/price"); } }
"""


async def moved(bench, store, partitions):
    data, summary = await exported(BenchSite(bench))
    assert summary.missing == []
    return imported(data, store, partitions, bench.now)


def test_every_kind_of_row_that_no_key_owns_says_how_it_moves():
    owned_by_a_key = {ParkedUnder, Moved, Replay}
    assert {kind for kind in ROWS.values() if kind.table == "system"} == {*MOVES, *owned_by_a_key}


@pytest.mark.parametrize(("seed", "before", "after"), [(0, 1, 3), (5, 3, 1), (6, 3, 4), (9, 2, 2)])
async def test_a_moved_store_has_the_same_rows_goes_on_and_can_be_verified(
    store, other, seed, before, after
):
    with small_steps():
        old = Bench(store, before)
        old.checkpoint()
        play(old, seed, records=300)
        new = await moved(old, other, after)
        for number, shelf in enumerate(new.shelves):
            keys = {
                text_of(address[1:].split()[0])
                for address, _ in rows_of(shelf)
                if address[0] != "y"
            }
            assert {partition_of(key, after) for key in keys} <= {number}
        for bench in old, new:
            bench.advance(0)
        for letter in "bsrl":
            assert new.rows(letter) == old.rows(letter) != {}
        play(new, seed + 1)
        new.advance(1000)
        new.checkpoint()
        assert await differences(BenchSite(new)) == []
        assert not [each for each in new.dead_letters if each.code == "internal_error"]


async def test_request_ids_and_their_window_move(store, other):
    old = Bench(store, 2)
    old.send("store.configure", "store", id_window_ms=5000)
    first = [old.send("set.add", key, element=1, id="x") for key in "abcd"]
    new = await moved(old, other, 3)
    again = [new.send("set.add", key, element=1, id="x") for key in "abcd"]
    assert again == [result | {"outcome": "duplicate"} for result in first]
    new.advance(6000)
    assert new.rows("y!memo ") == {}


async def test_timers_fire_on_time_and_a_graph_in_use_stays(store, other):
    source = """
        state waiting [start] { -> { startTimer "t", 500, { count: 1 }; } @timer.tick.t -> over }
        state over [finish] {}
    """
    old = Bench(store, 2)
    machines = [Driven(old, source, key=key) for key in "abcdef"]
    new = await moved(old, other, 5)
    for machine in machines:
        machine.bench = new
    new.advance(499)
    assert {machine.state for machine in machines} == {"waiting"}
    assert new.send("graph.remove", "g")["code"] == "in_use"
    assert define(new, "g", source)["outcome"] == "no_change"
    new.advance(1)
    assert {machine.state for machine in machines} == {"over"}
    assert new.send("graph.remove", "g")["outcome"] == "applied"
    assert new.rows("y!source") == {}


async def test_calls_of_several_partitions_keep_apart_and_keep_their_idempotency_keys(store, other):
    old = Bench(store, 4)
    old.checkpoint()  # as an owner does before it folds: this fixes the salt
    machines = [Driven(old, CALLER, key=key) for key in "abcdefgh"]
    for machine in machines:
        machine.trigger("go")
    assert len({name for name, _ in pending_calls(old)}) < 8, "some names should collide"
    new = await moved(old, other, 1)
    before, after = ({c.key: c.idempotency_key for _, c in pending_calls(b)} for b in (old, new))
    assert after == before
    for machine in machines:
        machine.bench = new
        machine.answer(machine.key)
    assert [machine.ctx["got"] for machine in machines] == list("abcdefgh")
    assert pending_calls(new) == []


async def test_the_retention_rule_goes_on_in_every_partition(store, other):
    old = Bench(store, 2)
    old.send("store.retain", "store", table="sets", idle_ms=10_000)
    for key in "abcdef":
        old.send("set.add", key, element=1)
    new = await moved(old, other, 3)
    assert all(new.read(SetMembers(key=key)) for key in "abcdef")
    new.advance(20_000)
    assert not any(new.read(SetMembers(key=key)) for key in "abcdef")


async def test_declared_ops_and_reused_shas_are_merged(store, other):
    old = Bench(store, 2)
    for partition, name in zip(old.partitions, "xy", strict=True):
        partition.dispatcher.run(BoxDeclare({name: [1]}))
        partition.dispatcher.run(ShaReused(under=name))
    old.checkpoint()
    new = await moved(old, other, 1)
    assert new.rows("y!ops") == {"y!ops": {"ops": {"x": [1], "y": [1]}}}
    assert new.rows("y!reuse")["y!reuse"]["count"] == 2


async def test_dead_letters_can_still_be_replayed(store, other):
    old = Bench(store, 3)
    with mock.patch.dict(FOLDS, {SetAdd: lambda *_: 1 / 0}):
        for key in "abcdef":
            old.send("set.add", key, element=key)
    old.checkpoint()
    new = await moved(old, other, 1)
    for _, letter in new.read(DeadLetters())["items"]:
        assert new.send("dead_letter.replay", letter["id"])["outcome"] == "applied"
    assert [new.read(SetMembers(key=key))["members"] for key in "abcdef"] == [*map(list, "abcdef")]
