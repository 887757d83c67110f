"""One unbroken spell of owning a partition: folding, answering, ticking and checkpointing.

State is a pure function of the log, so a verdict is final once its command is in the log and
folded, and callers are answered then. The checkpoint follows, and only spares the next owner some
work. The exception is a verdict that a replay might not repeat: every answer that could follow
from it waits for the checkpoint that holds it.

Any failure ends the tenure, and all that was not checkpointed is thrown away with it.
"""

import asyncio
import functools
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from typing import Any, Final

from foldbox.processors.rows import Rows
from foldbox.schemas import codec
from foldbox.schemas.base import Command, Poll, Query, Read
from foldbox.schemas.errors import OutcomeUnknown, StoreError, Unavailable
from foldbox.schemas.history import History
from foldbox.schemas.system import Tick
from foldbox.streams import long_reads
from foldbox.streams.appender import Appender
from foldbox.streams.courier import Courier, outboxes
from foldbox.streams.history.historian import Historian
from foldbox.streams.intake import Intake
from foldbox.streams.log import Checkpoint, Log
from foldbox.streams.lookouts import Lookouts
from foldbox.streams.overlay import Overlay
from foldbox.streams.partition import Partition
from foldbox.streams.registry import Registry, SchemaNeeded
from foldbox.streams.store import Shelf
from foldbox.streams.waiting import Pulse

CHECKPOINT_SECONDS: Final = 0.1
_SLICE_SECONDS: Final = 0.004
_CLOCK_CHECK_SECONDS: Final = 30.0

Service = Callable[["Tenure"], Coroutine[Any, Any, None]]
"""Work that runs beside each partition for as long as this worker owns it."""


@dataclass
class Tally:
    """Running totals for one partition on this worker."""

    commands: int = 0
    rejections: int = 0
    dead_letters: int = 0
    checkpoints: int = 0
    checkpoint_seconds: float = 0.0
    restarts: int = 0
    others: dict[str, int] = field(default_factory=dict)
    """What services count, by name."""


class Tenure:
    def __init__(
        self, log: Log, shelf: Shelf, intake: Intake, tally: Tally, registry: Registry | None = None
    ) -> None:
        """`shelf` must have been restored behind a fence."""
        self.log, self.tally = log, tally
        self.partition = Partition(shelf, log.partition, log.partitions, registry=registry)
        self.listeners: list[Callable[[Checkpoint], None]] = []
        """Called after each checkpoint has been committed and shelved."""
        self.pulse = Pulse()
        """Beats whenever the partition has folded or checkpointed something."""
        self._shelf, self._intake = shelf, intake
        self._appender = Appender(log, self.partition, intake)
        self._courier = Courier(log, self.checkpointed, self._submit_own)
        self._lookouts = Lookouts(self.partition)
        self._ended: str | None = None
        self._cuts = self._commits = self._unrepeatable_cut = 0
        self._unsaved = self._hurried = False
        self._checkpointing = asyncio.Lock()

    async def run(self, services: Sequence[Service]) -> None:
        """Serve until cancelled, or until something fails."""
        async with asyncio.TaskGroup() as tasks:
            loops = self._fold, self._appender.run, self._keep_saved, self._tick, self._courier.run
            for loop in loops:
                tasks.create_task(loop())
            for service in services:
                tasks.create_task(service(self))

    def end(self, cause: str) -> None:
        self._ended = cause
        self._appender.fail(cause)
        self._lookouts.dismiss()
        self.pulse.beat()

    async def submit(self, commands: Sequence[Command]) -> list[bytes]:
        """Put commands for this partition in the log, in order, and return their results."""
        results: list[bytes] = []
        sent = False
        try:
            for group in codec.pack(map(codec.encode, commands)):
                self.check_running()
                results += await self._appender.submit(group)
                sent = True
            await self.settle()
            if any(command.broadcasts for command in commands):
                await self.deliver_mail()
        except (Unavailable, StoreError) as error:
            if sent:
                raise OutcomeUnknown(str(error)) from error
            raise
        return results

    async def append(self, commands: list[bytes]) -> None:
        """Log and fold a service's own encoded commands, which callers cannot crowd out."""
        for group in codec.pack(commands):
            await self._appender.submit(group, limited=False)

    async def read(self, query: Query[Any]) -> Any:
        await self.catch_up()
        if isinstance(query, History):
            answer = await self._historian.read(query)
        elif isinstance(query, Read) and query.unpaged:
            answer = await long_reads.read(self.partition, query, query.unpaged)
        else:
            answer = self.partition.read(query)
        if isinstance(query, Poll) and not query.is_over(answer):
            await self._lookouts.wait(query)
            await self.catch_up()
            answer = self.partition.read(query)
        await self.settle()
        return answer

    @functools.cached_property
    def _historian(self) -> Historian:
        return Historian(self.log, self.partition, self._shelf)

    async def catch_up(self) -> None:
        """Fold all that is in the log, so that not even a paused former owner is stale."""
        end = await self.log.end()
        self._intake.expect(end)
        await self.until(lambda: self.partition.position >= end)

    async def settle(self) -> None:
        """Wait until what has been folded so far can no longer turn out otherwise."""
        cut = self._cuts + 1 if self.partition.step.unrepeatable else self._unrepeatable_cut
        if self._commits < cut:
            await self.until(lambda: self._commits >= cut)

    async def saved(self) -> None:
        """Wait for the checkpoint that holds all that has been folded so far."""
        cut = self._cuts + self._unsaved
        await self.until(lambda: self._commits >= cut)

    async def deliver_mail(self) -> None:
        """Wait until the messages sent so far are in their targets' logs."""
        shared = self.partition.step.shared
        sent = {box.target: box.sent for box in outboxes(shared, self.log.partitions)}
        await self.until(
            lambda: all(
                box.acknowledged >= sent.get(box.target, 0)
                for box in outboxes(shared, self.log.partitions)
            )
        )

    async def until(self, condition: Callable[[], object]) -> None:
        await self.pulse.until(lambda: self._ended or condition())
        self.check_running()

    def checkpointed(self) -> Rows:
        """The partition's own rows as of the last checkpoint. Do not keep them across an await."""
        return Rows(Overlay(self._shelf), "!")

    async def checkpoint(self) -> None:
        async with self._checkpointing:
            self.check_running()
            if self._cuts > self._commits:  # the next one would leave out that one's rows
                raise Unavailable(f"a checkpoint of partition {self.log.partition} has failed")
            started, step = asyncio.get_running_loop().time(), self.partition.step

            # 1. Cut. Folding goes on into a fresh layer.
            checkpoint = self.partition.cut()
            self._cuts += 1
            mailed, unrepeatable = step.mailed, step.unrepeatable
            self._unrepeatable_cut = self._cuts if unrepeatable else self._unrepeatable_cut
            step.unrepeatable = step.mailed = step.urgent = self._unsaved = self._hurried = False
            self.pulse.beat()

            # 2. Commit: rows, results, dead letters and the position, or none of them.
            notes = await self.log.commit(checkpoint)

            # 3. Only then write the local store, which is thus never ahead of the commit.
            # With nothing to restore from, it is the only copy of what a replay cannot repeat.
            self.partition.shelve(checkpoint, notes, sync=unrepeatable and not notes)
            self._commits += 1

            # 4. Let go of what waited for it.
            if mailed:
                self._courier.call()
            for listener in self.listeners:
                listener(checkpoint)
            self._count(checkpoint, asyncio.get_running_loop().time() - started)
            self.pulse.beat()

    async def _fold(self) -> None:
        clock, partition = asyncio.get_running_loop().time, self.partition
        while True:
            batch = await self._intake.next(partition.position)
            slice_ends = clock() + _SLICE_SECONDS
            try:
                for _ in partition.fold(batch):
                    if partition.is_full or clock() >= slice_ends:
                        self._share_progress()
                        await self._give_way()
                        slice_ends = clock() + _SLICE_SECONDS
            except SchemaNeeded as needed:
                self._share_progress()
                await partition.schemas.fetch(needed.schema_id, batch.end)
            except Exception:
                # Half a command may be folded, and other tasks run before they are cancelled.
                self._ended = f"partition {self.log.partition} failed while folding"
                raise
            self._share_progress()
            if partition.position < self._intake.known_end or partition.is_full:
                await self._give_way()

    async def _give_way(self) -> None:
        await asyncio.sleep(0)
        await self.pulse.until(lambda: not self.partition.is_full)

    def _share_progress(self) -> None:
        partition, step = self.partition, self.partition.step
        # Callers of this worker get their results directly. Anyone else reads the results topic.
        # In a backlog those are late already, and more checkpoints would only make them later.
        caught_up = step.offset >= self._intake.known_end
        awaited = caught_up and partition.dispatcher.results and partition.answers is None
        if awaited or step.unrepeatable or step.mailed or step.urgent or partition.is_full:
            self._hurried = True
        self._unsaved = True
        self._appender.answer()
        self._lookouts.look()
        self.pulse.beat()

    async def _keep_saved(self) -> None:
        while True:
            await self.pulse.until(lambda: self._unsaved)
            await self.pulse.within(CHECKPOINT_SECONDS, lambda: self._hurried)
            await self.checkpoint()

    async def _tick(self) -> None:
        """Append a tick when a timer falls due in silence, or while a sweep is unfinished."""
        while True:
            if await self._wait_for_silence():
                await self._submit_own([Tick()])

    async def _wait_for_silence(self) -> bool:
        """Whether work is due that no record in the log will set off. If not, waits a while."""
        step, end = self.partition.step, self._intake.known_end
        due, wait = self.partition.next_due(), _CLOCK_CHECK_SECONDS
        if due is not None:
            wait = min(wait, (due - self.log.now() - self._appender.clock_lead_ms) / 1000)
        if wait > 0:
            known = step.timers.not_before
            await self.pulse.within(wait, lambda: step.busy or step.timers.not_before < known)
        elif step.offset < end:
            await self.pulse.until(lambda: step.offset >= end)
        else:
            return True
        return False

    async def _submit_own(self, commands: list[Command]) -> None:
        await self._appender.submit([codec.encode(each) for each in commands], limited=False)

    def _count(self, checkpoint: Checkpoint, seconds: float) -> None:
        tally, partition = self.tally, self.partition
        tally.commands += partition.folded
        tally.rejections += partition.dispatcher.rejections
        partition.folded = partition.dispatcher.rejections = 0
        tally.dead_letters += len(checkpoint.dead_letters)
        tally.checkpoints += 1
        tally.checkpoint_seconds += seconds

    def check_running(self) -> None:
        if self._ended:
            raise Unavailable(self._ended)
