"""The engine on a local folder: one partition, whose log lies beside its rows.

Both share one write-ahead log. A command is synced before it is folded, and a checkpoint is not
synced at all: after a crash the rows are those of some checkpoint, and the log has the rest.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Final

from foldbox.schemas.errors import StoreError, Unavailable
from foldbox.schemas.names import number
from foldbox.streams.folder import open_folder
from foldbox.streams.log import READ_BYTES, Appended, Batch, Checkpoint, Gone, Hint, wall_clock
from foldbox.streams.owner import Owner
from foldbox.streams.store import Shelf, Store
from foldbox.streams.tenure import Service

_START: Final = "~start"  # where a trimmed log begins; it sorts after every record


class FolderLog:
    """Each record is stored under its offset, as eight bytes of timestamp and then its value."""

    partition, partitions = 0, 1

    def __init__(self, shelf: Shelf, clock: Callable[[], int]) -> None:
        self._shelf, self._clock = shelf, clock
        self._end = self._find_end()

    def now(self) -> int:
        return self._clock()

    async def claim(self) -> None:
        """The folder's lock has settled who owns it."""

    async def fence(self) -> None:
        self._end = self._find_end()  # an append that failed may have been stored all the same

    async def restore(self, shelf: Shelf) -> None:
        """The shelf is the checkpoint."""

    async def commit(self, checkpoint: Checkpoint) -> list[tuple[bytes, bytes]]:
        return []

    async def release(self) -> None:
        """`fence` took nothing."""

    async def append(self, partition: int, value: bytes) -> Appended:
        # This blocks the loop on purpose: callers gather meanwhile, and share the next sync.
        record = Appended(self._end, self._clock(), value)
        stored = record.timestamp.to_bytes(8) + value
        self._shelf.write([(number(record.offset).encode(), stored)], sync=True)
        self._end += 1
        return record

    async def read(self, offset: int, bytes_max: int = READ_BYTES) -> Batch:
        if offset < (start := self.start):
            raise Gone(f"offsets {offset} to {start - 1} of the log have been trimmed")
        records: list[Appended] = []
        size = 0
        for name, stored in self._shelf.range(number(offset), _START):
            records.append(Appended(int(name[1:]), int.from_bytes(stored[:8]), stored[8:]))
            if (size := size + len(stored)) >= bytes_max:
                break
        return Batch(offset, records, records[-1].offset + 1 if records else offset)

    async def stream(self, offset: int) -> Hint:
        return Hint(*await self.read(offset))

    async def first_offset(self) -> int:
        return self.start

    async def end(self) -> int:
        return self._end

    @property
    def store(self) -> Store:
        return self._shelf.store

    @property
    def start(self) -> int:
        return int(self._shelf.get(_START) or 0)

    def trim(self, below: int) -> None:
        """The new start is synced first, so that even an emptied log knows its next offset."""
        self._shelf.write([(_START.encode(), b"%d" % max(below, self.start))], sync=True)
        self._shelf.clear(below=number(below))

    def _find_end(self) -> int:
        last = next(self._shelf.range("", _START, reverse=True), None)
        return int(last[0][1:]) + 1 if last else self.start


class EmbeddedHost:
    partitions = 1

    def __init__(
        self, folder: Path, services: Sequence[Service] = (), clock: Callable[[], int] = wall_clock
    ) -> None:
        self.folder = folder
        self.owners: dict[int, Owner] = {}
        self.addresses: dict[int, str] = {}
        self._services, self._clock = services, clock
        self._store: Store | None = None

    @property
    def joined(self) -> bool:
        return bool(self.owners)

    async def start(self) -> None:
        self._store = store = open_folder(self.folder, "embedded")
        log = FolderLog(store.shelf("log"), self._clock)
        self.owners[0] = owner = Owner(log, store.shelf(0), self._services)
        try:
            await owner.serving(seconds=None)
        except Unavailable:
            await self.stop()
            raise StoreError(str(owner.trouble)) from owner.trouble

    async def stop(self) -> None:
        if owner := self.owners.pop(0, None):
            await owner.stop()
        if self._store:
            self._store.close()
            self._store = None
