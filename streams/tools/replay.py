"""Folding a log again, outside any worker, with the real `Partition`.

Two things in the first fold did not follow from the log, and the tables record both: which
commands met a bug, and what the schema registry said. A replay takes them from there.
"""

import asyncio
import zlib
from collections.abc import Callable, Iterator
from typing import Final, NamedTuple

from foldbox.processors.dispatcher import Dispatcher
from foldbox.processors.rows import Rows
from foldbox.processors.step import Step
from foldbox.schemas import codec, limits, names
from foldbox.schemas.base import Command, RowT
from foldbox.schemas.codec import Unreadable
from foldbox.schemas.errors import Rejected, StoreError
from foldbox.schemas.keys import EraseSweep
from foldbox.schemas.system import DeadLetter, Job, Progress, Skipped, Timer, WriterSchema
from foldbox.streams.log import Batch, Gone
from foldbox.streams.partition import Partition, check_compatible
from foldbox.streams.registry import SchemaNeeded, WriterSchemas
from foldbox.streams.store import Shelf
from foldbox.streams.tools.sites import Advance, Commit, Site, keep_local

_SLICE_SECONDS: Final = 0.004


class _Parked(NamedTuple):
    offset: int
    item: int
    checksum: int
    message: str


class Recorded:
    """What a replay needs to know of a checkpoint."""

    def __init__(self, shared: Rows, progress: Progress) -> None:
        self.progress = progress
        self.next_timer = next((name for name, _ in shared.scan(Timer, limit=1)), None)
        self.schemas = {int(name[1:]): row.text for name, row in every(shared, WriterSchema)}
        self.bugs: dict[int, _Parked] = {}
        """By the serial number that each one drew."""
        self.unknown_schemas: dict[int, Rejected] = {}
        """By offset."""
        for name, skipped in every(shared, Skipped):
            if skipped.op is None and skipped.code != "unknown_schema":
                continue  # it will be just as unreadable the second time
            offset, item, serial = (int(each[1:]) for each in name.split(" "))
            # If the letter has gone since, it will go in the replay too, and its message with it.
            letter = shared.get(DeadLetter, name)
            message = letter.message if letter else ""
            if skipped.op is None:
                self.unknown_schemas[offset] = Rejected(skipped.code, message)
            else:
                self.bugs[serial] = _Parked(offset, item, skipped.checksum, message)


class Replay:
    def __init__(
        self, site: Site, number: int, shelf: Shelf, recorded: Recorded, commit: Commit = keep_local
    ) -> None:
        """Carry on from the rows on `shelf`, or if there are none, from the beginning."""
        goal = recorded.progress
        check_compatible(goal, goal.partitions)
        self.partition = partition = Partition(shelf, number, goal.partitions, goal.salt)
        self.step = step = partition.step
        partition.schemas = _RecordedSchemas(step, site, recorded)
        if recorded.bugs:
            partition.dispatcher = _ParkingAgain(step, recorded)
        self._site, self._number, self._recorded, self._commit = site, number, recorded, commit
        self._batch = Batch(0, [], 0)

    async def fold_to(self, end: int, advance: Advance = lambda _: None) -> None:
        """Fold every record below the offset `end`."""
        while (position := self.step.offset) < end:
            batch = await self._batch_at(position)
            if batch.end > end:
                batch = Batch(batch.start, [r for r in batch.records if r.offset < end], end)
            await self._fold(batch)
            advance(self.step.offset - position)

    async def fold_until(self, enough: Callable[[], bool], end: int) -> None:
        """Fold whole records until there have been `enough`, and at most those below `end`."""
        while self.step.offset < end and not enough():
            for record in (batch := await self._batch_at(self.step.offset)).records:
                if self.step.offset <= record.offset < end:
                    await self._fold(Batch(batch.start, [record], record.offset + 1))
                    if enough():
                        return
            self.step.offset = min(batch.end, end)

    async def fold_to_checkpoint(self, advance: Advance = lambda _: None) -> None:
        """Stop where the recorded fold was cut: in a record, among timers or inside a sweep."""
        step, goal = self.step, self._recorded.progress
        await self.fold_to(goal.offset, advance)
        if goal.item:
            batch = await self._batch_at(goal.offset)
            records = [record for record in batch.records if record.offset == goal.offset]
            rest = Batch(goal.offset, records, goal.offset)
        else:
            step.now = max(step.now, goal.clock)  # the next record may have moved it
            rest = Batch(goal.offset, [], goal.offset)
        if not self._has_arrived():
            await self._fold(rest, self._has_arrived)

    async def save(self) -> None:
        """Put all that has been folded on the shelf."""
        checkpoint = self.partition.cut()
        await self._commit(checkpoint)
        self.partition.shelve(checkpoint, [])

    def _has_arrived(self) -> bool:
        """Timers fire in the order of their names, and each step of a sweep lowers the debt."""
        step, goal, next_timer = self.step, self._recorded.progress, self._recorded.next_timer
        if step.item < goal.item:
            return False
        first = step.timers.first()
        if first and first[1].due <= step.now and (next_timer is None or first[0] < next_timer):
            return False
        owed = step.debt >= limits.sweep_every_writes and self.partition.dispatcher.has_jobs()
        return not (owed and step.debt > goal.debt)

    async def _batch_at(self, offset: int) -> Batch:
        if not self._batch.start <= offset < self._batch.end:
            self._batch = await self._site.read(self._number, offset)
        return self._batch

    async def _fold(self, batch: Batch, done: Callable[[], bool] | None = None) -> None:
        clock, partition = asyncio.get_running_loop().time, self.partition
        slice_ends = clock() + _SLICE_SECONDS
        try:
            for _ in partition.fold(batch, stepwise=done is not None):
                if done and done():
                    return
                if partition.is_full:
                    await self.save()
                if clock() >= slice_ends:  # this may be running beside a worker's partitions
                    await asyncio.sleep(0)
                    slice_ends = clock() + _SLICE_SECONDS
        except SchemaNeeded as needed:
            await partition.schemas.fetch(needed.schema_id, batch.end)
            await self._fold(batch, done)


class _ParkingAgain(Dispatcher):
    """Parks what met a bug the first time, whether or not this release still has that bug."""

    def __init__(self, step: Step, recorded: Recorded) -> None:
        super().__init__(step)
        self._recorded = recorded

    def run(self, command: Command | Unreadable, wanted: bool = False) -> bytes | None:
        step = self.step
        if (bug := self._recorded.bugs.get(step.serial + 1)) and isinstance(command, Command):
            here = step.offset, step.item, zlib.crc32(codec.encode(command))
            if here == (bug.offset, bug.item, bug.checksum):
                step.storage.undo.clear()
                return self.skip(command, bug.message)
        return super().run(command, wanted)


class _RecordedSchemas(WriterSchemas):
    """Asks the registry only beyond the checkpoint."""

    def __init__(self, step: Step, site: Site, recorded: Recorded) -> None:
        super().__init__(step, site.registry)
        self._recorded = recorded

    def _keep(self, schema_id: int) -> str:
        step, recorded = self._step, self._recorded
        if error := recorded.unknown_schemas.get(step.offset):
            raise error
        if (text := recorded.schemas.get(schema_id)) is None:
            return super()._keep(schema_id)
        step.shared.put(WriterSchema(text), names.number(schema_id))
        return text


def every(shared: Rows, kind: type[RowT], after: str | None = None) -> Iterator[tuple[str, RowT]]:
    """All the named rows of one kind, read a page at a time."""
    while True:
        page, after = shared.page(kind, limit=limits.page_rows_default, after=after)
        yield from page
        if after is None:
            return


def erasures(shared: Rows, after: str | None = None) -> Iterator[tuple[str, EraseSweep]]:
    """The erasures in the queue of sweeps, with their names there."""
    for name, job in every(shared, Job, after):
        if isinstance(command := codec.decode_item(bytes(job.command)), EraseSweep):
            yield name, command


def unreplayable(number: int, error: Gone) -> StoreError:
    return StoreError(
        f"partition {number} cannot be replayed ({error}): commands were deleted by something "
        "other than `foldbox trim`, such as Kafka's retention. `foldbox export` and "
        "`foldbox import` make a store that can be."
    )
