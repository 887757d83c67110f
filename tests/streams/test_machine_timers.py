"""Machines' timers on running hosts. FOLDBOX_TEST_TIMERS=1000000 gives the full idle test."""

import asyncio
import os
import random

import pytest

from foldbox.router import Router
from foldbox.schemas.codec import to_command
from foldbox.schemas.machines import MachineGet
from foldbox.schemas.names import partition_of
from foldbox.streams import tenure
from foldbox.streams.embedded import EmbeddedHost
from foldbox.streams.store import Shelf
from support.kafka import eventually, is_serving, records_in, running

ORDER = random.Random(3).sample(range(10), 10)


def arming(delays):
    """A graph that starts a timer for each delay. `ctx.fired` lists the ticks."""
    starts = "".join(f"startTimer {n}, {ms}, {{ count: 1 }};" for n, ms in delays.items())
    ticks = "".join(f"@timer.tick.{n} {{ = ctx.fired[ctx.fired.length] = {n} }}" for n in delays)
    return f"state s [start] {{ -> {{ = ctx.fired = []; {starts} }} {ticks} }}"


async def launch(host, keys, delays):
    router = Router(host)
    await router.submit([to_command({"op": "graph.define", "key": "g", "source": arming(delays)})])
    for first in range(0, len(keys), 100):
        launches = [
            {"op": "machine.launch", "key": key, "graph": "g"} for key in keys[first:][:100]
        ]
        results = await router.submit([to_command(each) for each in launches])
        assert all(b'"applied"' in result for result in results)


def fired(host, key):
    """Looks at the rows directly, so that looking is no input to the partition."""
    owner = host.owners.get(partition_of(key, host.partitions))
    machine = owner and owner.tenure and owner.tenure.partition.read(MachineGet(key=key))
    return machine.ctx["fired"] if machine else []


def test_timers_that_fell_due_during_downtime_fire_once_and_in_order(sandbox):
    sandbox.graph("g").define(arming({n: 1000 * (n + 1) for n in ORDER}))
    sandbox.machine("m").launch("g")
    sandbox.advance(seconds=2)
    for seconds, count in (5, 7), (0, 7), (3600, 10), (3600, 10):
        sandbox.restart(seconds=seconds)
        assert sandbox.machine("m").get().ctx["fired"] == list(range(count))


async def test_a_folder_that_is_only_opened_fires_what_is_overdue(tmp_path):
    now = 10**12
    host = EmbeddedHost(tmp_path, clock=lambda: now)
    await host.start()
    await launch(host, ["m"], {n: 60_000 * (n + 1) for n in ORDER})
    await host.stop()
    now += 86_400_000
    await host.start()
    try:
        assert await eventually(lambda: fired(host, "m")) == list(range(10))
    finally:
        await host.stop()


async def test_they_fire_on_a_partition_that_has_just_moved_and_gets_no_input(
    tmp_path, cluster, monkeypatch
):
    async def never_ticks():
        await asyncio.Event().wait()

    keys = [f"m{n}" for n in range(8)]
    async with running(tmp_path / "first", cluster, partitions=2) as first:
        await eventually(lambda: is_serving(first, 2))
        for owner in first.owners.values():  # so that, however slow the move, they are still due
            monkeypatch.setattr(owner.tenure, "_wait_for_silence", never_ticks)
        await launch(first, keys, {n: 2000 + 50 * n for n in ORDER})
        assert not any(fired(first, key) for key in keys)
    async with running(tmp_path / "second", cluster, partitions=2) as second:
        await eventually(lambda: all(len(fired(second, key)) >= 10 for key in keys))
        assert [fired(second, key) for key in keys] == [list(range(10))] * 8
    assert any(b"tick" in each.value for each in await records_in(cluster, "commands"))


@pytest.fixture
def touches(monkeypatch):
    """Every read, row scanned and write of the local store."""
    seen, scan = [], Shelf.range

    def counted(original):
        return lambda *arguments, **more: seen.append(1) or original(*arguments, **more)

    def counted_scan(*arguments, **more):
        seen.append(1)
        return (seen.append(1) or row for row in scan(*arguments, **more))

    monkeypatch.setattr(Shelf, "get", counted(Shelf.get))
    monkeypatch.setattr(Shelf, "write", counted(Shelf.write))
    monkeypatch.setattr(Shelf, "range", counted_scan)
    return seen


async def test_pending_timers_cost_nothing_to_open_or_while_idle(tmp_path, monkeypatch, request):
    count, looks = int(os.environ.get("FOLDBOX_TEST_TIMERS", 10_000)), []
    host = EmbeddedHost(tmp_path, clock=lambda: looks.append(1) or 10**12)
    await host.start()
    await launch(host, [f"m{n}" for n in range(count // 100)], {n: 10**6 + n for n in range(100)})
    await host.stop()

    monkeypatch.setattr(tenure, "_CLOCK_CHECK_SECONDS", 0.001)
    touches = request.getfixturevalue("touches")
    await host.start()
    try:
        assert len(touches) < 50
        log = host.owners[0].log
        end, checkpoints = await log.end(), host.owners[0].tally.checkpoints
        touches.clear()
        looks.clear()
        await eventually(lambda: len(looks) >= 50)
        assert len(touches) <= 2 * (len(looks) + 1)  # one seek and one row at each look
        assert (await log.end(), host.owners[0].tally.checkpoints) == (end, checkpoints)
    finally:
        await host.stop()
