"""One partition's state, as a pure function of its log. It does no waiting, and reads no clock.

For each record, in this order:

1. The clock moves up to the record's timestamp, and every timer due by then fires.
2. Each command is folded. While a sweep is queued, commands and their writes run up a debt, and
   the sweep takes a step whenever enough is owed.

A checkpoint may be cut between any two of these acts, so none is unbounded. All that decides the
next act is in `Progress` or in rows, which is why the place of a cut changes nothing.
"""

import secrets
from collections.abc import Iterator
from itertools import chain
from typing import Any, Final

from foldbox.processors.dispatcher import Dispatcher
from foldbox.processors.registry import OPENERS, READERS
from foldbox.processors.rows import Rows
from foldbox.processors.step import Step, View
from foldbox.schemas import limits
from foldbox.schemas.base import Command, Query, Read
from foldbox.schemas.codec import decode_record
from foldbox.schemas.errors import StoreError
from foldbox.schemas.system import FORMAT, Progress
from foldbox.streams.log import Batch, Checkpoint, Hint
from foldbox.streams.overlay import Overlay
from foldbox.streams.registry import Registry, WriterSchemas
from foldbox.streams.store import Shelf

_CACHE_BYTES_PER_WORKER: Final = 48 << 20
_CHANGED_ROWS_MAX: Final = 20_000
_CHANGED_BYTES_MAX: Final = 16 << 20
_BYTES_PER_PAUSE: Final = 8192


class Partition:
    def __init__(
        self,
        shelf: Shelf,
        number: int,
        partitions: int,
        salt: str | None = None,
        registry: Registry | None = None,
    ) -> None:
        """Carry on from the checkpoint on `shelf`. `salt` serves only if there is none."""
        self._shelf = shelf
        self._overlay = Overlay(shelf, _CACHE_BYTES_PER_WORKER // partitions)
        progress = Rows(self._overlay, "!").get(Progress)
        progress = progress or Progress(FORMAT, partitions, salt or secrets.token_hex(16))
        check_compatible(progress, partitions)
        self.step = Step(self._overlay, number, progress)
        self.dispatcher = Dispatcher(self.step)
        self.schemas = WriterSchemas(self.step, registry)
        self.folded = 0
        self.answers: dict[int, list[bytes]] | None = None
        """While this is a dict, the results of each record are put in it under its offset."""

    @property
    def position(self) -> int:
        """Every record below this offset is folded."""
        return self.step.offset

    @property
    def is_full(self) -> bool:
        """Whether folding should wait for a checkpoint to take the changes."""
        overlay = self._overlay
        waiting = len(overlay.changes) + len(self.dispatcher.results)
        return waiting >= _CHANGED_ROWS_MAX or overlay.written_bytes >= _CHANGED_BYTES_MAX

    def fold(self, batch: Batch | Hint, stepwise: bool = False) -> Iterator[None]:
        """Fold what is new in `batch`. Wherever this yields, the caller may cut a checkpoint.

        If `stepwise`, it yields at every place where any owner could have cut one.
        """
        step, run, look_up = self.step, self.dispatcher.run, self.schemas.look_up
        assert batch.start <= step.offset, "a batch must not skip records"
        yield from self._fire_timers()  # the last checkpoint may have been cut among these
        yield from self._sweep()
        allowance = per_pause = -1 if stepwise else _BYTES_PER_PAUSE
        for record in batch.records:
            offset, value = record.offset, record.value
            if offset < step.offset:
                continue
            step.offset = offset
            if record.timestamp > step.now:
                step.now = record.timestamp
                yield from self._fire_timers()
            commands = decode_record(value, look_up)
            cost = len(value or b"?") // (len(commands) or 1)
            answers = None if self.answers is None else self.answers.setdefault(offset, [])
            for command in commands[step.item :] if step.item else commands:
                if answers is None:
                    run(command)
                else:
                    answers.append(run(command, True) or b"")
                step.item += 1
                if step.busy:
                    yield from self._owe_sweep()
                if (allowance := allowance - cost) < 0:
                    allowance = per_pause
                    yield
            self.folded += step.item
            step.offset, step.item = offset + 1, 0
        step.offset = max(step.offset, batch.end)

    def read(self, query: Query[Any]) -> Any:
        key = query.key if isinstance(query, Read) else ""
        return READERS[type(query)](self.view(key), query)

    def view(self, key: str = "") -> View:
        return self.step.of(key)

    def opening_commands(self) -> list[Command]:
        return [command for opener in OPENERS for command in opener(self.view())]

    def next_due(self) -> int | None:
        """When a tick would next have work to do."""
        if self.dispatcher.has_jobs():
            return 0
        first = self.step.timers.first()
        return first[1].due if first else None

    def cut(self) -> Checkpoint:
        """Take all changes so far. Folding may go on, but the next cut must wait for `shelve`."""
        step, dispatcher = self.step, self.dispatcher
        progress = Progress(
            FORMAT,
            step.partitions,
            step.salt,
            step.offset,
            step.item,
            step.now,
            step.serial,
            step.debt,
        )
        step.shared.put(progress)
        checkpoint = Checkpoint(
            progress, self._overlay.seal(), dispatcher.results, dispatcher.dead_letters
        )
        dispatcher.results, dispatcher.dead_letters = [], []
        return checkpoint

    def shelve(
        self, checkpoint: Checkpoint, notes: list[tuple[bytes, bytes]], sync: bool = False
    ) -> None:
        """Write a committed checkpoint to the local store, which takes rows fastest in order."""
        addresses = sorted(checkpoint.rows)
        values = map(checkpoint.rows.__getitem__, addresses)
        self._shelf.write(chain(zip(map(str.encode, addresses), values, strict=True), notes), sync)
        self._overlay.release()

    def _fire_timers(self) -> Iterator[None]:
        while self.dispatcher.fire_timer():
            yield

    def _owe_sweep(self) -> Iterator[None]:
        if self.dispatcher.has_jobs():
            # Whoever is next in the log waits for these steps, so bulk writes get a lower rate.
            writes = len(self._overlay.undo)
            bulk = max(0, writes - limits.sweep_every_writes)
            self.step.debt += 1 + writes - bulk + bulk // limits.sweep_bulk_discount
            yield from self._sweep()

    def _sweep(self) -> Iterator[None]:
        step = self.step
        while step.debt >= limits.sweep_every_writes and self.dispatcher.has_jobs():
            step.debt -= limits.sweep_every_writes
            self.dispatcher.run_job()
            if not self.dispatcher.has_jobs():
                step.debt = 0
            yield


def check_compatible(progress: Progress, partitions: int) -> None:
    if progress.format > FORMAT:
        raise StoreError(
            f"this store has format {progress.format}, and this release of Foldbox reads up to "
            f"{FORMAT}; upgrade Foldbox"
        )
    if progress.importing:
        raise StoreError(
            "an import into this store has not finished. Stop the workers, and run "
            "`foldbox import` again with the same file."
        )
    if progress.partitions != partitions:
        raise StoreError(
            f"this store was made with {progress.partitions} partitions and now has {partitions}, "
            "so keys would be looked for in the wrong place. Move it to a new namespace with "
            "`foldbox export` and `foldbox import`."
        )
