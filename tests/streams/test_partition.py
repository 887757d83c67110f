"""Rows and verdicts are a function of the log, and of nothing else."""

import json
import random

import pytest

from foldbox.processors.rows import LAST
from foldbox.schemas import codec
from foldbox.schemas.dead_letters import DeadLetters
from foldbox.schemas.errors import StoreError
from foldbox.schemas.system import FORMAT, Progress
from foldbox.streams.log import Batch
from foldbox.streams.partition import Partition
from support import workload
from support.bench import Bench
from support.memory import MemoryShelf, MemoryStore


def live(seed):
    """A bench that has run a workload, with timers, sweeps, junk and misplaced records in it."""
    draw = random.Random(seed)
    bench, commands = Bench(MemoryStore(), partitions=2), workload.Workload(draw, ["a", "b", "c"])
    for command in workload.definitions():
        bench.apply(command)
    bench.send("store.configure", "store", id_window_ms=draw.choice([1000, 10**6]))
    for _ in range(120):
        chance = draw.random()
        if chance < 0.05:
            bench.append(draw.choice(workload.JUNK), draw.randrange(2))
        elif chance < 0.2:
            bench.append(codec.encode([commands.command() for _ in range(4)]), draw.randrange(2))
        elif chance < 0.23:
            bench.advance(draw.choice([0, 100, 1000]))
        elif chance < 0.26:
            administer(draw, bench)
        else:
            commands.learn(command := commands.command(), bench.apply(command))
        bench.now += draw.choice([0, 0, 1, 50])
    bench.checkpoint()
    return bench


def administer(draw, bench):
    """Set a rule of retention, or deal with a dead letter."""
    letters = bench.read(DeadLetters(), draw.randrange(2))["items"]
    if letters and draw.random() < 0.5:
        mended = json.dumps({"op": "set.add", "key": "a", "element": "mended"})
        op, fields = draw.choice([("drop", {}), ("replay", {}), ("replay", {"text": mended})])
        bench.send(f"dead_letter.{op}", draw.choice(letters)[1]["id"], **fields)
    else:
        rule = draw.choice([{}, {"age_ms": 100}, {"idle_ms": 1000}])
        bench.send("store.retain", "store", table=draw.choice(["boxes", "sets"]), **rule)


def fold_erratically(draw, log, shelf, number):
    """Fold in any batches, cut anywhere, shelve late, and now and then lose all that is unsaved."""
    results, position = [], -1
    while position < len(log):
        with workload.any_tuning(draw):
            partition, cut = Partition(shelf, number, 2, salt=f"salt-{number}"), None
            for _ in pauses(draw, partition, log):
                chance = draw.random()
                if chance < 0.02:
                    break
                if chance < 0.3 and cut:
                    partition.shelve(cut, [])
                    results += cut.results
                    position, cut = cut.progress.offset, None
                elif chance < 0.3:
                    cut = partition.cut()
                elif chance < 0.4:
                    partition.next_due()
    return results


def pauses(draw, partition, log):
    while True:
        start = max(0, partition.position - draw.choice([0, 0, 2]))
        end = min(len(log), partition.position + draw.choice([1, 2, 50]))
        yield from partition.fold(Batch(start, log[start:end], end))
        yield


def in_one_go(log, number):
    partition = Partition(MemoryShelf(), number, 2, salt=f"salt-{number}")
    list(partition.fold(Batch(0, log, len(log))))
    return partition.cut()


@pytest.mark.parametrize("seed", range(60))
def test_batches_checkpoints_caches_and_restarts_change_no_row_and_no_verdict(store, seed):
    with workload.small_steps():
        bench = live(seed)
        for number, log in enumerate(bench.logs):
            whole, shelf = in_one_go(log, number), store.shelf(number)
            assert fold_erratically(random.Random(seed), log, shelf, number) == whole.results
            rows = {address: data for address, data in whole.rows.items() if data}
            assert dict(shelf.range("", LAST)) == rows == bench.shelves[number].rows
    assert [each for each in bench.dead_letters if each.code == "internal_error"] == []


def test_the_workload_applies_commands_of_every_table():
    applied = set()
    for seed in range(12):
        draw = random.Random(seed)
        bench, commands = Bench(MemoryStore()), workload.Workload(draw, ["a"])
        for command in workload.definitions():
            bench.apply(command)
        for _ in range(200):
            commands.learn(command := commands.command(), result := bench.apply(command))
            if result["outcome"] == "applied":
                applied.add(command["op"])
    assert {op.partition(".")[0] for op in applied} >= {"box", "set", "record", "log", "machine"}
    assert applied >= {"box.truncate", "log.compact", "log.free", "record.unique", "set.expire"}


def test_a_checkpoint_can_be_cut_inside_a_large_record():
    bench = Bench(MemoryStore())
    command = {"op": "set.add", "key": "k", "at": 1}
    bench.append(codec.encode([command | {"element": n} for n in range(21_000)]))
    saved = json.loads(bench.shelves[0].get("y!checkpoint"))
    assert saved["offset"] == 0 < saved["item"] < 21_000


@pytest.mark.parametrize(
    ("progress", "fix"),
    [(Progress(FORMAT + 1, 2, "salt"), "upgrade"), (Progress(FORMAT, 3, "salt"), "export")],
)
def test_a_checkpoint_of_a_newer_format_or_another_partition_count_is_refused(progress, fix):
    with pytest.raises(StoreError, match=fix):
        Partition(MemoryShelf({"y!checkpoint": codec.encode(progress)}), 0, 2)
