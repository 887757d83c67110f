"""One partition's log and checkpoints, on Kafka."""

import asyncio
from typing import Final

from foldbox.schemas.errors import StoreError
from foldbox.schemas.system import Progress
from foldbox.streams.kafka.link import Link
from foldbox.streams.kafka.reader import OutOfRange
from foldbox.streams.kafka.restore import PROGRESS_ADDRESS, Bookmark, Restorer, first_progress
from foldbox.streams.kafka.transactor import Transactor
from foldbox.streams.log import READ_BYTES, Appended, Batch, Checkpoint, Gone, Hint, wall_clock
from foldbox.streams.partition import check_compatible
from foldbox.streams.store import Shelf

_CLAIM_SECONDS: Final = 0.2


class KafkaLog:
    def __init__(self, link: Link, partition: int) -> None:
        self.partition, self.partitions = partition, link.layout.partitions
        self.link, self._place = link, (link.commands, partition)
        self._just_assigned = True
        self._transactor: Transactor | None = None
        self._bookmark = Bookmark(0)
        self._asking: asyncio.Task[int] | None = None
        self._next_ask: asyncio.Task[int] | None = None

    def now(self) -> int:
        return wall_clock()

    async def claim(self) -> None:
        if not self._just_assigned:
            await self.link.check()
            while not await self.link.is_assigned(self.partition):  # noqa: ASYNC110
                await asyncio.sleep(_CLAIM_SECONDS)
        self._just_assigned = False

    async def fence(self) -> None:
        self._transactor = Transactor(self.link.cluster, self.partition)
        await self._transactor.fence()

    async def restore(self, shelf: Shelf) -> None:
        link = self.link
        restorer = Restorer(link.reader, link.cluster, self.partition, shelf)
        self._bookmark = await restorer.run(link.layout.tombstones_ms)
        saved = shelf.get(PROGRESS_ADDRESS)
        if not saved and self.partition > 0:
            # This may be a partition that was added later, whose keys have their rows elsewhere.
            first = await first_progress(link.reader, (link.cluster.topic("system"), 0))
            if first:
                check_compatible(first, self.partitions)
        if saved:
            folded, end = Progress.decode(saved).offset, await self.end()
            if folded > end:
                raise StoreError(
                    f"{link.commands} partition {self.partition} ends at offset {end}, but its "
                    f"tables were folded up to {folded}: the topic was recreated or truncated. "
                    "`foldbox export` the tables, and `foldbox import` them into a new namespace."
                )

    async def commit(self, checkpoint: Checkpoint) -> list[tuple[bytes, bytes]]:
        assert self._transactor is not None
        await self._transactor.commit(checkpoint, self._bookmark)
        return [self._bookmark.note()]

    async def release(self) -> None:
        transactor, self._transactor = self._transactor, None
        if transactor:
            await transactor.close()

    async def append(self, partition: int, value: bytes) -> Appended:
        return await self.link.append(partition, value)

    async def read(self, offset: int, bytes_max: int = READ_BYTES) -> Batch:
        return (await self.stream(offset, bytes_max)).parsed()

    async def stream(self, offset: int, bytes_max: int = READ_BYTES) -> Hint:
        try:
            return await self.link.reader.stream(self._place, offset, bytes_max)
        except OutOfRange:
            start = await self.first_offset()
            if start <= offset:
                raise
            raise Gone(
                f"retention has deleted offsets {offset} to {start - 1} of {self.link.commands} "
                f"partition {self.partition} before they were folded. Set retention.ms=-1 on it. "
                "To go on without them, `foldbox export` and `foldbox import` into a new namespace."
            ) from None

    async def first_offset(self) -> int:
        return (await self.link.reader.starts([self._place]))[self._place]

    async def end(self) -> int:
        """Callers share a request, but only one that is sent after they have arrived."""
        if self._next_ask is None:
            self._next_ask = asyncio.create_task(self._ask_end(self._asking))
        return await asyncio.shield(self._next_ask)

    async def _ask_end(self, previous: asyncio.Task[int] | None) -> int:
        if previous and not previous.done():
            await asyncio.wait([previous])
        self._asking, self._next_ask = self._next_ask, None
        return (await self.link.reader.ends([self._place]))[self._place]
