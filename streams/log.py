"""What a host gives a partition: a log to read and append to, and a place to checkpoint."""

import time
from collections.abc import Iterable, Sequence
from typing import Final, NamedTuple, Protocol

from foldbox.schemas.errors import StoreError
from foldbox.schemas.system import DeadLetter, Progress
from foldbox.streams.store import Shelf

READ_BYTES: Final = 1 << 20


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


class Gone(StoreError):
    """The log no longer goes back to this offset."""


class Record(Protocol):
    @property
    def offset(self) -> int: ...

    @property
    def timestamp(self) -> int: ...

    @property
    def value(self) -> bytes | None: ...


class Appended(NamedTuple):
    """A record that this worker has just put in the log."""

    offset: int
    timestamp: int
    value: bytes


class Batch(NamedTuple):
    """Every record with an offset from `start` up to `end`. Not every offset holds one."""

    start: int
    records: Sequence[Record]
    end: int


class Hint(NamedTuple):
    """A batch whose records are parsed as they are read, and so can be read only once."""

    start: int
    records: Iterable[Record]
    end: int

    def parsed(self) -> Batch:
        return Batch(self.start, list(self.records), self.end)


class Checkpoint(NamedTuple):
    """All that a partition did since the last one. It is committed whole or not at all."""

    progress: Progress
    rows: dict[str, bytes]
    """By address, `progress` among them. An empty value deletes."""
    results: list[tuple[str | None, bytes]]
    dead_letters: list[DeadLetter]


class Log(Protocol):
    """One partition's durable side. Any method may fail, and none may hang."""

    partition: int
    partitions: int

    def now(self) -> int:
        """The wall clock in milliseconds. It decides when to tick, never what a fold sees."""

    async def claim(self) -> None:
        """Return once this worker is known to be the one that should own the partition."""

    async def fence(self) -> None:
        """Make every earlier owner unable to commit."""

    async def restore(self, shelf: Shelf) -> None:
        """Bring the shelf to the latest committed checkpoint."""

    async def commit(self, checkpoint: Checkpoint) -> list[tuple[bytes, bytes]]:
        """Make a checkpoint durable. Returns notes for `restore`, to be shelved with its rows."""

    async def release(self) -> None:
        """Give up whatever `fence` took."""

    async def append(self, partition: int, value: bytes) -> Appended:
        """Add a record to any partition's log, and return once it is durable."""

    async def read(self, offset: int, bytes_max: int = READ_BYTES) -> Batch:
        """About so many bytes of records from `offset` on. Raises `Gone` if it has been dropped."""

    async def stream(self, offset: int) -> Hint:
        """What `read` gives, for a caller that goes through it once."""

    async def first_offset(self) -> int:
        """Where the log begins. It is above 0 after a trim."""

    async def end(self) -> int:
        """An offset beyond every record that anyone had folded when this was called."""
