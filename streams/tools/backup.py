"""Exporting a store to a file, and importing one.

An import reads the whole file into a scratch store before it touches its target. It then marks
every partition as unfinished, writes the rows, and takes the marks off, partition 0 last. No worker
serves a marked partition, and the same file can be imported again until the last mark is gone.
"""

import contextlib
from collections.abc import AsyncIterator
from typing import IO

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from foldbox.schemas.codec import encode
from foldbox.schemas.errors import Rejected, StoreError
from foldbox.schemas.system import FORMAT, Progress
from foldbox.streams.folder import open_folder
from foldbox.streams.kafka.needs import PARTITIONS_DEFAULT
from foldbox.streams.log import Checkpoint, wall_clock
from foldbox.streams.store import Shelf, Store
from foldbox.streams.tools.archive import BadExport, Header, Reader, Writer
from foldbox.streams.tools.cut import take_cut
from foldbox.streams.tools.moves import Mover
from foldbox.streams.tools.sites import (
    PROGRESS,
    Address,
    Advance,
    Commit,
    FolderSite,
    Meter,
    Site,
    chunks_of,
    progress_of,
    scratch_store,
    unmetered,
)


class Summary(Struct):
    """What was written. `time` is when the export began."""

    time: int
    partitions: int
    rows: int
    missing: list[str]


async def export(site: Site, file: IO[bytes], meter: Meter = unmetered) -> Summary:
    began = wall_clock()
    with scratch_store() as scratch:
        shelves, missing = await take_cut(site, scratch, meter)
        writer = Writer(file, Header("export", FORMAT, began, len(shelves), missing))
        with meter("Writing", len(shelves) if len(shelves) > 1 else None) as advance:
            for number, shelf in enumerate(shelves):
                writer.begin(number)
                for chunk in chunks_of(shelf):
                    writer.add(chunk)
                advance(1)
        writer.seal()
    return Summary(began, len(shelves), writer.rows, missing)


async def import_(
    file: IO[bytes],
    address: Address,
    *,
    size: int | None = None,
    partitions: int | None = None,
    replicas: int | None = None,
    meter: Meter = unmetered,
) -> Summary:
    """`size` is the file's, for the meter. Raises `BadExport` before anything is written."""
    with scratch_store() as scratch:
        with meter("Checking the file", size) as advance:
            reader = Reader(file, advance)
            count = partitions or await _partitions_for(address, reader.header)
            shelves = [scratch.shelf(number) for number in range(count)]
            lay_out(reader, shelves)
        async with _created(address, count, replicas) as site:
            numbers = await _unfinished(site, scratch, reader.seal.sha256, address)
            with meter("Importing", reader.seal.rows) as advance:
                await _load(site, {n: shelves[n] for n in numbers}, reader.seal.sha256, advance)
    return Summary(reader.header.time, count, reader.seal.rows, reader.header.missing)


def lay_out(reader: Reader, shelves: list[Shelf]) -> None:
    mover = Mover(reader.header.partitions, shelves)
    for source, address, data in reader.rows():
        try:
            mover.take(source, address, data)
        except (msgspec.DecodeError, ValueError, LookupError, Rejected) as error:
            cause = f"line {reader.line:,} is damaged, or is from a later release ({error!r:.100})"
            raise BadExport(cause) from error
    mover.finish()


async def _partitions_for(address: Address, header: Header) -> int:
    if address.cluster is None:
        return 1
    from foldbox.streams.kafka.topics import administer

    async with administer(address.cluster) as topics:
        existing = (await topics.partition_counts()).values()
    return next(iter(existing), header.partitions if header.partitions > 1 else PARTITIONS_DEFAULT)


@contextlib.asynccontextmanager
async def _created(address: Address, partitions: int, replicas: int | None) -> AsyncIterator[Site]:
    if address.cluster:
        from foldbox.streams.tools.kafka import connect

        async with connect(address.cluster, create=(partitions, replicas)) as site:
            yield site
    else:
        with contextlib.closing(open_folder(address.folder, "embedded")) as store:
            yield FolderSite(store)


async def _unfinished(site: Site, scratch: Store, digest: str, address: Address) -> list[int]:
    """The partitions to write: all of an empty store, or what an earlier try has left."""

    async def progress(number: int) -> Progress | None:
        return progress_of(await site.tables(number, scratch.shelf(f"found-{number}"), True))

    numbers = range(site.partitions)
    if await site.is_empty():
        return list(numbers)
    first = await progress(0)
    if not (first and first.importing):
        raise StoreError(
            f"{address} is not empty, and an import never writes over a store. Name a new folder "
            "or namespace, and start its workers only after the import."
        )
    if first.importing != digest:
        raise StoreError(
            f"{address} holds an unfinished import of another file. Import that file again, or "
            "name a new folder or namespace."
        )
    return [n for n in numbers if (found := await progress(n)) is None or found.importing]


async def _load(site: Site, shelves: dict[int, Shelf], digest: str, advance: Advance) -> None:
    async def write(number: int, rows: dict[str, bytes], importing: str) -> None:
        progress = replace(Progress.decode(shelves[number].get(PROGRESS)), importing=importing)
        await commits[number](Checkpoint(progress, rows | {PROGRESS: encode(progress)}, [], []))

    async with contextlib.AsyncExitStack() as fences:
        commits: dict[int, Commit] = {}
        for number in shelves:
            commits[number] = await fences.enter_async_context(site.loading(number))
            await write(number, {}, digest)
        for number, shelf in shelves.items():
            for chunk in chunks_of(shelf):
                await write(number, chunk, digest)
                advance(len(chunk))
        for number in reversed(shelves):
            await write(number, {}, "")
