"""Bringing a partition's local copy up to its table topics.

The copy is only a cache, and it is thrown away if it is not provably a prefix of the topics: if it
came from another store, or if the cleaner may have dropped a tombstone that it has yet to see.
"""

import logging
import time
from collections.abc import AsyncIterator
from typing import Any, Final

import msgspec

from foldbox.schemas.base import TABLE_LETTERS, Table
from foldbox.schemas.errors import StoreError
from foldbox.schemas.system import Progress
from foldbox.streams.kafka.cluster import Cluster
from foldbox.streams.kafka.formats import row_json
from foldbox.streams.kafka.reader import OutOfRange, Place, Reader
from foldbox.streams.log import Batch, wall_clock
from foldbox.streams.store import Shelf

logger = logging.getLogger(__name__)

PROGRESS_KEY: Final = f"!{Progress.kind}"
PROGRESS_ADDRESS: Final = Progress.letter + PROGRESS_KEY
OFFSETS_HEADER: Final = "foldbox-offsets"
"""On each checkpoint row: how far every table topic had been written before it."""

_BOOKMARK: Final = ".bookmark"
_REPORT_SECONDS: Final = 2.0


class Bookmark(msgspec.Struct):
    """How far the local copy goes. It is written in one batch with the rows that it covers."""

    current_at: int
    """The copy was complete as of this wall-clock time, or its first pass began then."""
    offsets: dict[Table, int] = {}
    last_row: int = 0
    """The offset of the last row from the system topic. A checkpoint row is at or after it."""

    def note(self) -> tuple[bytes, bytes]:
        return _BOOKMARK.encode(), msgspec.json.encode(self)


class Restorer:
    def __init__(self, reader: Reader, cluster: Cluster, partition: int, shelf: Shelf) -> None:
        self._reader, self._partition, self._shelf = reader, partition, shelf
        tables = sorted(TABLE_LETTERS, key=lambda table: table != "system")
        self._places: dict[Table, Place] = {
            each: (cluster.topic(each), partition) for each in tables
        }

    async def run(self, tombstones_ms: int) -> Bookmark:
        """Apply all that was committed before this call."""
        began = wall_clock()
        ends = await self._ends()
        # The cleaner goes on while this pass reads, so half the retention is left for the pass.
        bookmark = await self._usable_bookmark(ends, began - tombstones_ms // 2)
        if bookmark is None:
            self._shelf.clear()
            bookmark = Bookmark(began)
        meter = _Meter(self._partition, sum(ends.values()) - sum(bookmark.offsets.values()))
        for table, end in ends.items():
            await self._copy(table, end, bookmark, meter)
        bookmark.current_at = began
        self._shelf.write([bookmark.note()])
        return bookmark

    async def _copy(self, table: Table, end: int, bookmark: Bookmark, meter: "_Meter") -> None:
        letter, last = TABLE_LETTERS[table].encode(), None
        async for batch in self._scan(table, bookmark.offsets.get(table, 0), end):
            records: Any = batch.records
            bookmark.offsets[table] = batch.end
            if table == "system" and records:
                last = records[-1]
                bookmark.last_row = last.offset
            rows = [(letter + record.key, row_json(table, record)) for record in records]
            self._shelf.write([*rows, bookmark.note()])
            meter.count(batch.end - batch.start)
        if last is not None and (written := dict(last.headers).get(OFFSETS_HEADER)):
            self._check_not_shorter(msgspec.json.decode(written), await self._ends())

    async def _scan(self, table: Table, start: int, end: int) -> AsyncIterator[Batch]:
        try:
            async for batch in self._reader.scan(self._places[table], start, end):
                yield batch
        except OutOfRange:
            raise self._lost_rows(table) from None

    async def _usable_bookmark(
        self, ends: dict[Table, int], cleaned_before: int
    ) -> Bookmark | None:
        saved, progress = self._shelf.get(_BOOKMARK), self._shelf.get(PROGRESS_ADDRESS)
        if not (saved and progress):
            return None
        bookmark = msgspec.json.decode(saved, type=Bookmark)
        found = await first_progress(self._reader, self._places["system"], bookmark.last_row)
        if found is None or found.salt != Progress.decode(progress).salt:
            logger.warning("partition %d: the local copy is of other topics", self._partition)
            return None
        self._check_not_shorter(bookmark.offsets, ends)
        # One offset past the bookmark is only the marker that ended our own last transaction.
        behind = any(end > bookmark.offsets.get(table, 0) + 1 for table, end in ends.items())
        return None if behind and bookmark.current_at < cleaned_before else bookmark

    def _check_not_shorter(self, offsets: dict[Table, int], ends: dict[Table, int]) -> None:
        for table, offset in offsets.items():
            if ends[table] < offset:
                raise self._lost_rows(table)

    async def _ends(self) -> dict[Table, int]:
        # Not the stable ends: a transaction left open would hide the commits that follow it.
        found = await self._reader.ends(self._places.values(), stable=False)
        return {table: found[place] for table, place in self._places.items()}

    def _lost_rows(self, table: Table) -> StoreError:
        return StoreError(
            f"{self._places[table][0]} partition {self._partition} has lost rows that were "
            "committed to it: it was recreated, truncated or not compacted. `foldbox import` a "
            "backup into a new namespace."
        )


async def first_progress(reader: Reader, place: Place, offset: int = 0) -> Progress | None:
    """The first checkpoint row in a partition of the system topic, from `offset` on."""
    end = (await reader.ends([place], stable=False))[place]
    async for batch in reader.scan(place, offset, end):
        records: Any = batch.records
        for record in records:
            if record.key == PROGRESS_KEY.encode():
                found: Progress = Progress.decode(record.value)
                return found
    return None


class _Meter:
    """Logs how a long restore is getting on."""

    def __init__(self, partition: int, total: int) -> None:
        self._partition, self._total, self._done = partition, total, 0
        self._reported = time.monotonic()

    def count(self, offsets: int) -> None:
        self._done += offsets
        if time.monotonic() - self._reported >= _REPORT_SECONDS:
            self._reported = time.monotonic()
            share = min(100, 100 * self._done // self._total)
            logger.info(
                "partition %d: restored %d%% of %d offsets", self._partition, share, self._total
            )
