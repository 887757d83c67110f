"""Checks that the tables are what the command log says they should be, byte for byte."""

from collections.abc import AsyncIterator, Iterator
from typing import Final, Literal

import msgspec
from msgspec import Struct

from foldbox.schemas.base import TABLE_LETTERS, Table
from foldbox.schemas.names import text_of
from foldbox.streams.log import Gone
from foldbox.streams.partition import check_compatible
from foldbox.streams.store import Shelf, Store
from foldbox.streams.tools.replay import Recorded, Replay, unreplayable
from foldbox.streams.tools.sites import (
    Meter,
    Site,
    copied,
    progress_of,
    rows_of,
    scratch_store,
    shared_rows,
    unmetered,
)

_TABLES: Final = {letter: table for table, letter in TABLE_LETTERS.items()}


class Difference(Struct):
    """A row that the tables lack (`missing`), should not have (`extra`), or have `changed`."""

    partition: int
    table: Table
    key: str | None
    row: str
    kind: Literal["missing", "extra", "changed"]
    stored: object
    replayed: object


class Verified(Struct):
    """One partition, replayed from the offset `start` to its checkpoint at `end`."""

    partition: int
    start: int = 0
    end: int = 0
    rows: int = 0
    skipped: int = 0
    """Commands that were parked for a bug, and so were not folded again."""


async def verify(site: Site, meter: Meter = unmetered) -> AsyncIterator[Difference | Verified]:
    """Each partition's differences, and then its totals."""
    for number in range(site.partitions):
        with scratch_store() as scratch:
            totals, stored, replayed = await _replay(site, number, scratch, meter)
            for address, found, expected in _paired(stored, replayed):
                totals.rows += 1
                if found != expected:
                    yield _difference(number, address, found, expected)
        yield totals


async def _replay(
    site: Site, number: int, scratch: Store, meter: Meter
) -> tuple[Verified, Shelf, Shelf]:
    label, tried = f"partition {number}", None
    replayed, spare = scratch.shelf("replayed"), scratch.shelf("stored")
    while True:
        with meter(f"Reading {label}", None):
            # The base first: it never passes the checkpoint, but both may be moving.
            copied(await site.base(number, replayed), replayed)
            stored = await site.tables(number, spare)
        if (progress := progress_of(stored)) is None:
            return Verified(number), stored, replayed
        check_compatible(progress, site.partitions)
        recorded = Recorded(shared_rows(stored), progress)
        replay = Replay(site, number, replayed, recorded)
        start, serial = replay.step.offset, replay.step.serial
        spans = await site.spans()
        try:
            if number >= len(spans) or spans[number].stop < progress.offset + bool(progress.item):
                raise Gone("the log ends before the checkpoint")
            with meter(f"Replaying {label}", progress.offset - start) as advance:
                await replay.fold_to_checkpoint(advance)
        except Gone as error:
            if tried == start:
                raise unreplayable(number, error) from None
            tried = start  # a trim may have overtaken us, and then it has left a newer base
            replayed.clear()
            spare.clear()
            continue
        await replay.save()
        skipped = sum(each > serial for each in recorded.bugs)
        return Verified(number, start, progress.offset, skipped=skipped), stored, replayed


def _paired(left: Shelf, right: Shelf) -> Iterator[tuple[str, bytes, bytes]]:
    """Every address on either shelf, with both its values. An empty one stands for no row."""
    lefts, rights = rows_of(left), rows_of(right)
    one, other = next(lefts, None), next(rights, None)
    while one or other:
        if one and other and one[0] == other[0]:
            yield *one, other[1]
            one, other = next(lefts, None), next(rights, None)
        elif one and (not other or one[0] < other[0]):
            yield *one, b""
            one = next(lefts, None)
        elif other:
            yield other[0], b"", other[1]
            other = next(rights, None)


def _difference(number: int, address: str, stored: bytes, replayed: bytes) -> Difference:
    table, row = _TABLES[address[0]], address[1:]
    key = None if table == "system" else text_of(row.partition(" ")[0])
    kind: Literal["missing", "extra", "changed"]
    kind = "missing" if not stored else "changed" if replayed else "extra"
    return Difference(number, table, key, row, kind, _shown(stored), _shown(replayed))


def _shown(data: bytes) -> object:
    try:
        return msgspec.json.decode(data) if data else None
    except (msgspec.DecodeError, UnicodeError):
        return data.decode(errors="backslashreplace")
