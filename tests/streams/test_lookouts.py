import asyncio

import pytest

from foldbox.schemas.codec import to_command
from foldbox.schemas.errors import Unavailable
from foldbox.schemas.machines import MachineWait
from foldbox.streams.embedded import EmbeddedHost

DOOR = "state shut [start] { @knock { = ctx.k = 1 } @open -> ajar } state ajar {}"


@pytest.fixture
async def owner(tmp_path):
    host = EmbeddedHost(tmp_path)
    await host.start()
    await send(host.owners[0], "graph.define", "door", source=DOOR)
    yield host.owners[0]
    await host.stop()


async def send(owner, op, key, **fields):
    await owner.submit([to_command({"op": op, "key": key, **fields})])


async def test_a_poll_is_answered_by_the_change_that_it_waits_for_and_no_other(owner):
    poll = MachineWait(["ajar"], key="front", wait_ms=10**9)
    waiting = asyncio.create_task(owner.read(poll))
    await send(owner, "machine.launch", "front", graph="door")
    await send(owner, "machine.trigger", "front", trigger="knock")
    await send(owner, "machine.launch", "back", graph="door")
    assert not waiting.done()
    await send(owner, "machine.trigger", "front", trigger="open")
    assert (await waiting).state == "ajar"


async def test_one_that_runs_out_of_time_gives_what_is_so(owner):
    assert await owner.read(MachineWait(key="front", wait_ms=1)) is None
    await send(owner, "machine.launch", "front", graph="door")
    assert (await owner.read(MachineWait(key="front", wait_ms=1))).state == "shut"


async def test_one_whose_partition_stops_is_told_so(owner):
    waiting = asyncio.create_task(owner.read(MachineWait(key="front", wait_ms=10**9)))
    await send(owner, "machine.launch", "back", graph="door")
    await owner.stop()
    with pytest.raises(Unavailable, match="moving"):
        await waiting
