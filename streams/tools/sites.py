"""A store as the tools see it, whether it is a folder or a namespace on Kafka.

Each partition has a log, its tables at a checkpoint, and a base. The base is a second checkpoint
that lags behind the first: an import writes it, a trim moves it forward, and a replay starts from
it. Until then it is empty, and a replay starts from the log's first record.
"""

import contextlib
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Final, Protocol

from foldbox.processors.rows import LAST, Rows
from foldbox.schemas.errors import StoreError
from foldbox.schemas.system import Progress
from foldbox.streams.embedded import FolderLog
from foldbox.streams.folder import is_store, open_folder
from foldbox.streams.kafka.cluster import Cluster
from foldbox.streams.log import Batch, Checkpoint, wall_clock
from foldbox.streams.overlay import Overlay
from foldbox.streams.registry import Registry
from foldbox.streams.store import Shelf, Store

PROGRESS: Final = f"{Progress.letter}!{Progress.kind}"
_CHUNK_ROWS_MAX, _CHUNK_BYTES_MAX = 20_000, 8 << 20

Commit = Callable[[Checkpoint], Awaitable[None]]
Advance = Callable[[int], None]
Meter = Callable[[str, int | None], contextlib.AbstractContextManager[Advance]]
"""Shows how long work is getting on, given its label and its size if that is known."""


def unmetered(label: str, total: int | None) -> contextlib.AbstractContextManager[Advance]:
    return contextlib.nullcontext(lambda _: None)


@dataclass(frozen=True)
class Address:
    """Where a store is: on the `cluster` if there is one, or else in the `folder`."""

    folder: Path
    cluster: Cluster | None = None

    def __str__(self) -> str:
        return f"the namespace {self.cluster.namespace}" if self.cluster else str(self.folder)


class Site(Protocol):
    """Where a method takes a `scratch` shelf, it must be empty, and may be the one returned."""

    @property
    def partitions(self) -> int: ...

    @property
    def registry(self) -> Registry | None: ...

    async def is_empty(self) -> bool:
        """Whether nothing has been written to it."""

    async def spans(self, stable: bool = True) -> list[range]:
        """The offsets in each partition of the log. A `stable` end is before open transactions."""

    async def read(self, partition: int, offset: int) -> Batch:
        """Some records from `offset` on, which must be below the end. Raises `Gone`."""

    async def tables(self, partition: int, scratch: Shelf, only_system: bool = False) -> Shelf:
        """The rows of one recent checkpoint, for reading."""

    async def base(self, partition: int, scratch: Shelf) -> Shelf:
        """The rows of the base, for reading."""

    def moving_base(
        self, partition: int, scratch: Shelf
    ) -> AbstractAsyncContextManager[tuple[Shelf, Commit]]:
        """The base to fold into, and what to call with each checkpoint before it is shelved."""

    async def drop(self, partition: int, below: int) -> None:
        """Delete the log's older records."""

    def loading(self, partition: int) -> AbstractAsyncContextManager[Commit]:
        """A way to write rows to both the tables and the base."""


class FolderSite:
    partitions, registry = 1, None

    def __init__(self, store: Store) -> None:
        self.store = store

    async def is_empty(self) -> bool:
        rows = (address for address, _ in rows_of(self.store.shelf(0)) if address != PROGRESS)
        return next(rows, None) is None and await self._log().end() == 0

    async def spans(self, stable: bool = True) -> list[range]:
        log = self._log()
        return [range(log.start, await log.end())]

    async def read(self, partition: int, offset: int) -> Batch:
        return await self._log().read(offset)

    async def tables(self, partition: int, scratch: Shelf, only_system: bool = False) -> Shelf:
        return self.store.shelf(0)

    async def base(self, partition: int, scratch: Shelf) -> Shelf:
        return self.store.shelf("base")

    @contextlib.asynccontextmanager
    async def moving_base(
        self, partition: int, scratch: Shelf
    ) -> AsyncIterator[tuple[Shelf, Commit]]:
        yield self.store.shelf("base"), keep_local

    async def drop(self, partition: int, below: int) -> None:
        self._log().trim(below)

    @contextlib.asynccontextmanager
    async def loading(self, partition: int) -> AsyncIterator[Commit]:
        async def commit(checkpoint: Checkpoint) -> None:
            rows = [(address.encode(), data) for address, data in checkpoint.rows.items()]
            self.store.shelf("base").write(rows)
            self.store.shelf(0).write(rows, sync=not checkpoint.progress.importing)

        yield commit

    def _log(self) -> FolderLog:
        return FolderLog(self.store.shelf("log"), wall_clock)


@contextlib.asynccontextmanager
async def open_site(address: Address, writing: bool = False) -> AsyncIterator[Site]:
    """A store that exists. Workers may be running, unless this is for `writing` to a folder."""
    if address.cluster:
        from foldbox.streams.tools.kafka import connect  # a folder never needs aiokafka

        async with connect(address.cluster) as site:
            yield site
        return
    check_exists(address.folder)
    with contextlib.closing(open_folder(address.folder, "embedded", not writing)) as store:
        yield FolderSite(store)


def check_exists(folder: Path) -> None:
    if not is_store(folder):
        raise StoreError(f"there is no store in {folder}; name one with --data or --brokers")


@contextlib.contextmanager
def scratch_store() -> Iterator[Store]:
    """Room on disk, under TMPDIR, so that no tool holds a store in memory."""
    with (
        tempfile.TemporaryDirectory(prefix="foldbox-") as folder,
        contextlib.closing(Store(Path(folder) / "scratch", copy=True)) as store,
    ):
        yield store


async def keep_local(_: Checkpoint) -> None:
    """The commit for a shelf that is the only copy."""


def shared_rows(shelf: Shelf) -> Rows:
    return Rows(Overlay(shelf), "!")


def progress_of(shelf: Shelf) -> Progress | None:
    return shared_rows(shelf).get(Progress)


def rows_of(shelf: Shelf) -> Iterator[tuple[str, bytes]]:
    return shelf.range("a", LAST)  # below the tables' letters are a worker's own notes


def chunks_of(shelf: Shelf) -> Iterator[dict[str, bytes]]:
    """Every row, in pieces that each fit one write."""
    chunk: dict[str, bytes] = {}
    size = 0
    for address, data in rows_of(shelf):
        chunk[address] = data
        size += len(address) + len(data)
        if size >= _CHUNK_BYTES_MAX or len(chunk) >= _CHUNK_ROWS_MAX:
            yield chunk
            chunk, size = {}, 0
    if chunk:
        yield chunk


def copied(source: Shelf, scratch: Shelf) -> Shelf:
    """The same rows on a shelf that may be changed."""
    if source is not scratch:
        for chunk in chunks_of(source):
            scratch.write(zip(map(str.encode, chunk), chunk.values(), strict=True))
    return scratch
