import json
from unittest import mock

import pytest

from foldbox.processors.registry import FOLDS
from foldbox.schemas.dead_letters import DeadLetters
from foldbox.schemas.errors import StoreError
from foldbox.schemas.sets import SetAdd
from foldbox.streams.log import Batch
from foldbox.streams.partition import Partition
from foldbox.streams.registry import WriterSchemas
from foldbox.streams.tools.replay import Recorded, Replay
from foldbox.streams.tools.sites import rows_of, shared_rows
from support.bench import Bench
from support.tools import BenchSite, differences, play
from support.workload import small_steps


@pytest.mark.parametrize("seed", range(4))
async def test_a_replay_stops_wherever_a_checkpoint_was_cut(store, seed):
    with small_steps():
        bench = Bench(store)
        play(bench, seed)
        (log,), first, second = bench.logs, store.shelf("first"), store.shelf("second")
        original = Partition(first, 0, 1, "salt-0")
        for _ in original.fold(Batch(0, log, len(log)), stepwise=True):
            original.shelve(checkpoint := original.cut(), [])
            recorded = Recorded(shared_rows(first), checkpoint.progress)
            replay = Replay(BenchSite(bench), 0, second, recorded)
            await replay.fold_to_checkpoint()
            await replay.save()
            assert list(rows_of(second)) == list(rows_of(first))


async def test_sound_tables_have_no_differences(store):
    bench = Bench(store, partitions=3)
    play(bench, seed=1, records=200)
    bench.checkpoint()
    bench.send("set.add", "beyond the checkpoint", element=1)
    assert await differences(BenchSite(bench)) == []


async def test_each_kind_of_difference_is_named(bench):
    for key in "changed", "gone":
        bench.send("set.add", key, element="tea")
    bench.checkpoint()
    bench.shelves[0].write(
        [
            (b"schanged 0 element ~tea", b"not json"),
            (b"sgone 0 element ~tea", None),
            (b"snew!20key 0 set", b"{}"),
        ]
    )
    found = await differences(BenchSite(bench))
    assert [(each.kind, each.table, each.key) for each in found] == [
        ("changed", "sets", "changed"),
        ("missing", "sets", "gone"),
        ("extra", "sets", "new key"),
    ]
    assert (found[0].stored, found[0].replayed["element"]) == ("not json", "tea")


async def test_a_command_that_met_a_bug_stays_parked_once_the_bug_is_fixed(bench):
    bench.send("set.add", "k", element=1)
    with mock.patch.dict(FOLDS, {SetAdd: lambda *_: 1 / 0}):
        assert bench.send("set.add", "k", element=2)["code"] == "internal_error"
    bench.send("set.add", "k", element=2)
    bench.checkpoint()
    assert await differences(BenchSite(bench)) == []


async def test_a_log_that_was_cut_by_other_means_is_named_as_the_cause(bench):
    play(bench, seed=0, records=5)
    bench.checkpoint()
    site = BenchSite(bench)
    site.starts[0] = 2
    with pytest.raises(StoreError, match="deleted by something other than `foldbox trim`"):
        await differences(site)


async def test_it_stays_parked_in_a_replay_after_its_letter_has_been_dropped(bench):
    with mock.patch.dict(FOLDS, {SetAdd: lambda *_: 1 / 0}):
        bench.send("set.add", "k", element=2)
    ((_, letter),) = bench.read(DeadLetters())["items"]
    assert bench.send("dead_letter.drop", letter["id"])["outcome"] == "applied"
    bench.checkpoint()
    assert await differences(BenchSite(bench)) == []


async def test_a_replay_takes_the_registrys_answers_from_the_tables(bench):
    schema = {"type": "record", "name": "SetAdd", "fields": [
        {"name": "key", "type": "string"}, {"name": "element", "type": "string"}]}  # fmt: skip
    (partition,), answers = bench.partitions, [None, json.dumps(schema)]
    registry = mock.Mock(schema=mock.AsyncMock(side_effect=answers))
    partition.schemas = WriterSchemas(partition.step, registry)
    for end in 1, 2:  # the schema is registered between the two records
        await partition.schemas.fetch(7, end)
        (result,) = bench.append(b"\0\0\0\0\7" + b"\2k\6tea")
        assert result["outcome"] == ("rejected" if end == 1 else "applied")
    bench.checkpoint()
    assert await differences(BenchSite(bench)) == []
