"""A worker process: real owners, on a network and a disk that let them down.

All that an owner does to the world goes through its `Log` or its shelf. Each such call passes a
named point before it takes effect and another after, and a fault can strike at either.
"""

import asyncio
import contextlib

from foldbox.schemas.errors import StoreError
from foldbox.schemas.names import partition_of
from foldbox.streams.calls.clock import Clock
from foldbox.streams.calls.runner import Runner
from foldbox.streams.log import Hint
from foldbox.streams.owner import Owner
from support.memory import MemoryShelf

_POLL_SECONDS = 0.5


class Killed(StoreError):
    """A dead process can touch nothing. Its tasks still unwind, but no one hears from them."""


class Worker:
    def __init__(self, world, disk):
        self.world, self.disk = world, disk
        self.alive = self.listed = True
        self.owners = {}
        self.frozen_until = 0.0
        self.skew_ms = world.random.randint(-300, 300)
        self.tasks = [asyncio.create_task(self._follow(number)) for number in range(len(disk))]

    def pass_point(self, name):
        """Returns whether the call should fail here."""
        fails = self.alive and self.world.strike(self, name)
        if not self.alive:
            raise Killed(name)
        return fails

    async def travel(self, name):
        """One way across the network."""
        fails = self.pass_point(name)
        await asyncio.sleep(self.world.latency())
        await self._thaw()
        if not self.alive:
            raise Killed(name)
        if fails:
            raise TimeoutError(name)

    async def _thaw(self):
        if (left := self.frozen_until - self.world.loop.time()) > 0:
            await self.world.regrouped.within(left, lambda: not self.alive)

    async def _follow(self, number):
        """Own the partition while the group says so, and be its standby at other times."""
        world, log = self.world, NetworkLog(self, number)
        shelf = DiskShelf(self, self.disk[number])
        while self.alive:
            if world.assigned[number] is self:
                await self._own(log, shelf)
            elif world.random.random() < 0.3:
                with contextlib.suppress(TimeoutError, StoreError):
                    await log.restore(shelf)
            await world.regrouped.until(lambda: world.assigned[number] is self or not self.alive)

    async def _own(self, log, shelf):
        world, number = self.world, log.partition
        owner = self.owners[number] = Owner(log, shelf, [self._announce, self._make_calls])
        while not await world.regrouped.within(
            _POLL_SECONDS, lambda: world.assigned[number] is not self or not self.alive
        ):
            owner.intake.expect(world.topics[number].stable_end)
        await self._thaw()
        if self.alive:  # until the news reaches it, it is a former owner that goes on serving
            await asyncio.sleep(world.random.choice([0, 0.05, 0.5]))
        del self.owners[number]
        await owner.stop()

    async def _announce(self, tenure):
        self.world.openings.put_nowait(tenure)

    async def _make_calls(self, tenure):
        await Runner(tenure, self, concurrency=2, clock=Clock()).run()

    async def send(self, request, attempt):
        """An outside call. The service that gets it notes whether its row had been committed."""
        await self._reach("before call")
        topics = self.world.topics[partition_of(attempt.machine, len(self.disk))]
        committed = any(attempt.idempotency_key.encode() in data for _, data in topics.tables["y"])
        self.world.calls.append((request.arguments[0], attempt.idempotency_key, committed))
        await self._reach("after call")

    async def _reach(self, name):
        with contextlib.suppress(TimeoutError):  # retries are the runner's own, with random pauses
            await self.travel(name)


class NetworkLog:
    def __init__(self, worker, partition):
        self.partition, self.partitions = partition, len(worker.disk)
        self._worker, self._world = worker, worker.world
        self._topics = worker.world.topics[partition]
        self._epoch = None

    def now(self):
        return self._world.now_ms() + self._worker.skew_ms

    async def claim(self):
        world, worker = self._world, self._worker
        await world.regrouped.until(lambda: world.assigned[self.partition] is worker)
        await worker.travel("after claim")

    async def fence(self):
        self._epoch = await self._call("fence", self._topics.fence)

    async def restore(self, shelf):
        tables = list(self._topics.tables.items())
        self._world.random.shuffle(tables)
        await self._worker.travel("before restore")
        for letter, table in tables:
            if rows := table[int(shelf.get(f"#{letter}") or 0) :]:
                changes = [(address.encode(), data) for address, data in rows]
                shelf.write([*changes, _note(letter, len(table))])
                await self._worker.travel("during restore")
        await self._worker.travel("after restore")

    async def commit(self, checkpoint):
        epoch = self._epoch
        ends = await self._call("commit", lambda: self._topics.commit(epoch, checkpoint))
        return [_note(letter, end) for letter, end in ends.items()]

    async def release(self):
        self._epoch = None
        await self._worker.travel("release")

    async def append(self, partition, value):
        return await self._call("append", lambda: self._world.append(partition, value))

    async def stream(self, offset):
        count = self._world.random.choice([1, 3, 1000])
        start, records, end = await self._call("read", lambda: self._topics.read(offset, count))
        return Hint(start, iter(records), end)

    async def end(self):
        return await self._call("end", lambda: self._topics.stable_end)

    async def _call(self, name, effect):
        if not self._worker.alive:  # a dead process starts no request
            raise Killed(name)
        try:
            await self._worker.travel(f"before {name}")
        except (TimeoutError, Killed, asyncio.CancelledError):
            if name in ("append", "commit"):
                self._world.maybe_later(effect)  # the request may be on its way all the same
            raise
        answer = effect()
        await self._worker.travel(f"after {name}")
        return answer


class DiskShelf:
    def __init__(self, worker, files):
        self._worker, self._files = worker, files

    def get(self, address):
        self._touch("disk read")
        return self._files.get(address)

    def range(self, low, high, reverse=False):
        self._touch("disk read")
        return self._files.range(low, high, reverse)

    def write(self, rows, sync=False):
        self._touch("before disk write")
        self._files.write(rows)
        self._touch("after disk write")

    def _touch(self, name):
        self._worker.world.loop.spend(0.0002)
        if self._worker.pass_point(name):
            raise StoreError(f"the disk failed at {name}")


class Files(MemoryShelf):
    """One partition's part of a disk. A power cut takes its latest writes, or all of them."""

    def __init__(self):
        super().__init__()
        self._writes = []

    def write(self, rows, sync=False):
        self._writes.append(rows := list(rows))
        super().write(rows)

    def keep_only(self, share):
        kept, self._writes = self._writes[: int(len(self._writes) * share)], []
        self.rows.clear()
        for rows in kept:
            self.write(rows)


def _note(letter, end):
    return f"#{letter}".encode(), b"%d" % end
