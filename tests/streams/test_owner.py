"""One owner on a folder's log, in virtual time. The simulator has several, and random faults."""

import asyncio
import functools
import json
from random import Random

import pytest

from foldbox.processors.registry import FOLDS
from foldbox.schemas import codec
from foldbox.schemas.errors import OutcomeUnknown, Overloaded, StoreError, Unavailable
from foldbox.schemas.sets import SetAdd, SetMembers, SetRemove
from foldbox.streams.embedded import FolderLog
from foldbox.streams.owner import Owner
from simulator import loop
from support.bench import START
from support.memory import MemoryShelf
from support.workload import definitions


class GatedLog(FolderLog):
    """Its commits wait while the gate is shut, and then fail if there is a `failure`."""

    def __init__(self):
        super().__init__(MemoryShelf(), lambda: START + int(clock() * 1000))
        self.gate, self.failure, self.commits = asyncio.Event(), None, []
        self.gate.set()

    async def commit(self, checkpoint):
        await self.gate.wait()
        if failure := self.failure:
            self.failure = None
            raise failure
        self.commits.append(checkpoint)
        return []


class SyncedShelf(MemoryShelf):
    syncs = 0

    def write(self, rows, sync=False):
        super().write(rows)
        self.syncs += sync


class CachedDisk:
    """A log and its rows behind one write-ahead log, as in a folder."""

    def __init__(self, writes=()):
        self.shelves = {name: MemoryShelf() for name in ("log", "rows")}
        self._writes, self._synced = [], 0
        for name, shelf in self.shelves.items():
            shelf.write = functools.partial(self._write, name)
        for name, rows in writes:
            self._write(name, rows, sync=True)

    def after_power_cut(self, random):
        return CachedDisk(self._writes[: random.randint(self._synced, len(self._writes))])

    def _write(self, name, rows, sync=False):
        self._writes.append((name, rows))
        self._synced = len(self._writes) if sync else self._synced
        MemoryShelf.write(self.shelves[name], rows)


def clock():
    return asyncio.get_running_loop().time()


@pytest.fixture
def shelf():
    return SyncedShelf()


def in_virtual_time(test):
    @functools.wraps(test)
    def run(**fixtures):
        loop.run(test(**fixtures))

    return run


async def add(owner, element):
    (result,) = await owner.submit([SetAdd(element, key="k")])
    return json.loads(result)["outcome"]


async def members(owner):
    return (await owner.read(SetMembers(key="k"))).members


@in_virtual_time
async def test_a_caller_is_answered_before_the_checkpoint(shelf):
    owner = Owner(log := GatedLog(), shelf)
    await owner.serving()
    log.gate.clear()
    assert (await add(owner, 1), await members(owner)) == ("applied", [1])
    assert len(log.commits) == 1


@in_virtual_time
async def test_a_verdict_that_a_replay_may_not_repeat_waits_until_it_is_durable(shelf, monkeypatch):
    monkeypatch.setitem(FOLDS, SetRemove, lambda *_: 1 / 0)
    owner = Owner(log := GatedLog(), shelf)
    await owner.serving()
    log.gate.clear()
    answer = asyncio.create_task(owner.submit([SetRemove(1, key="k")]))
    await asyncio.sleep(5)
    assert (answer.done(), shelf.syncs) == (False, 0)
    log.gate.set()
    assert json.loads((await answer)[0])["code"] == "internal_error"
    assert shelf.syncs == 1


@in_virtual_time
async def test_a_stop_does_not_checkpoint_past_one_that_failed(shelf):
    owner = Owner(log := GatedLog(), shelf)
    await owner.serving()
    log.gate.clear()
    await add(owner, "in the failed checkpoint")
    await asyncio.sleep(1)
    await add(owner, "later")
    stop = asyncio.create_task(owner.stop())
    await asyncio.sleep(0.1)
    log.failure = TimeoutError()
    log.gate.set()
    await stop
    assert await members(Owner(log, shelf)) == ["in the failed checkpoint", "later"]


@in_virtual_time
async def test_half_a_command_is_never_checkpointed(shelf, monkeypatch):
    def fold(step, command):
        step.apply(SetAdd("half", key="k"))
        stops.append(asyncio.create_task(owner.stop()))
        raise StoreError("the disk failed")

    owner, stops = Owner(log := GatedLog(), shelf), []
    await add(owner, "whole")
    with monkeypatch.context() as patch, pytest.raises(OutcomeUnknown):
        patch.setitem(FOLDS, SetRemove, fold)
        await owner.submit([SetRemove("other", key="k")])
    await stops[0]
    assert await members(Owner(log, shelf)) == ["whole"]


@in_virtual_time
async def test_timers_fire_in_silence_and_then_an_idle_partition_writes_nothing(shelf):
    owner = Owner(log := GatedLog(), shelf)
    launch = {"op": "machine.launch", "key": "m", "graph": "parent"}
    go = {"op": "machine.trigger", "key": "m", "trigger": "go"}
    await owner.submit([codec.to_command(each) for each in (*definitions(), launch, go)])
    await asyncio.sleep(5)
    assert json.loads(shelf.get("mm 0 machine"))["ctx"] == {"heard": 3}
    written = await log.end(), len(log.commits)
    await asyncio.sleep(3600)
    assert (await log.end(), len(log.commits)) == written


@in_virtual_time
async def test_callers_beyond_the_queues_bound_are_refused_and_write_nothing(shelf):
    owner = Owner(GatedLog(), shelf)
    await owner.serving()
    calls = [add(owner, f"{n:02}" + "x" * 800_000) for n in range(30)]
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    assert outcomes[:20] == ["applied"] * 20
    assert {type(outcome) for outcome in outcomes[20:]} == {Overloaded}
    assert await owner.log.end() == 20
    assert await add(owner, "afterwards") == "applied"


@in_virtual_time
async def test_a_stalled_partition_says_why_and_heals_by_itself(shelf):
    log = GatedLog()
    log.failure = StoreError("the topic is gone")
    owner = Owner(log, shelf)
    with pytest.raises(Unavailable, match="stalled: the topic is gone"):
        await add(owner, 1)
    await asyncio.sleep(5)
    assert (owner.status, await add(owner, 1)) == ("ready", "applied")


@in_virtual_time
async def test_a_power_cut_takes_no_acknowledged_write_from_a_folder():
    random, disk = Random(1), CachedDisk()
    for count in range(1, 50):
        owner = Owner(FolderLog(disk.shelves["log"], lambda: START), disk.shelves["rows"])
        await add(owner, count)
        assert await members(owner) == list(range(1, count + 1))
        await asyncio.sleep(random.choice([0, 1]))
        disk = disk.after_power_cut(random)
        await owner.stop()
