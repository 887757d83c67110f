"""A read-only copy of one partition's tables in memory, which moves from checkpoint to checkpoint.

A checkpoint is one transaction over several topics, and a consumer of them sees its parts at
different moments. Each checkpoint row has a header that says where the table topics ended before
it, and that is enough to show only whole checkpoints:

1. Read the system topic to its last checkpoint row.
2. Read the tables to their ends. That takes in all of that checkpoint, and perhaps later ones.
3. If another checkpoint row has appeared, leave whatever lies beyond its header for next time.
"""

import time
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Final, NamedTuple, cast

import msgspec
from sortedcontainers import SortedDict

from foldbox.processors import tables as _folds  # noqa: F401
from foldbox.processors.registry import READERS
from foldbox.processors.rows import LAST
from foldbox.processors.step import View
from foldbox.schemas import names, system
from foldbox.schemas.base import ROWS, TABLE_LETTERS, Query, Read, Table
from foldbox.schemas.errors import Rejected
from foldbox.schemas.keys import Erased
from foldbox.schemas.system import Progress
from foldbox.streams.kafka.cluster import Cluster
from foldbox.streams.kafka.formats import row_json
from foldbox.streams.kafka.reader import OutOfRange, Reader
from foldbox.streams.kafka.restore import OFFSETS_HEADER, PROGRESS_KEY
from foldbox.streams.overlay import Overlay
from foldbox.streams.partition import check_compatible
from foldbox.streams.store import Shelf

_GAP_SECONDS_MAX: Final = 600.0  # after a longer one, the cleaner may have dropped a tombstone
_TABLES: Final = {letter: table for table, letter in TABLE_LETTERS.items()}
_ERASED: Final = f"{Erased.letter}!{Erased.kind} "
_READERS_KINDS: Final = frozenset(
    f"!{kind}".encode()
    for (table, kind), cls in ROWS.items()
    if table == "system" and cls.__module__ != system.__name__
)
"""The system rows that readers may need: all but the engine's own bookkeeping."""


class Edit(NamedTuple):
    """What became of a row. Empty bytes stand for none."""

    address: str
    before: bytes
    after: bytes


class _Rows:
    """What an overlay reads of a shelf."""

    def __init__(self, tables: Collection[Table]) -> None:
        self.held: SortedDict[str, bytes] = SortedDict()
        self._letters = {TABLE_LETTERS[table] for table in (*tables, "system")}

    def get(self, address: str) -> bytes:
        self._check_held(address)
        return self.held.get(address, b"")

    def range(self, low: str, high: str, reverse: bool = False) -> Iterator[tuple[str, bytes]]:
        self._check_held(low)
        addresses = self.held.irange(low, high, inclusive=(True, False), reverse=reverse)
        return ((address, self.held[address]) for address in addresses)

    def _check_held(self, address: str) -> None:
        if address[0] not in self._letters:
            raise no_copy_of(_TABLES[address[0]])


class _Round:
    """What one pass has read and not yet shown."""

    def __init__(self, offsets: dict[Table, int], rows: dict[str, bytes]) -> None:
        self.offsets, self.rows = offsets, rows
        self.checkpoint: Any = None


class Mirror:
    def __init__(
        self, reader: Reader, cluster: Cluster, partition: int, tables: Collection[Table]
    ) -> None:
        self._reader, self._tables = reader, tables
        self._places = {each: (cluster.topic(each), partition) for each in TABLE_LETTERS}
        self._rows = _Rows(tables)
        self._offsets: dict[Table, int] = {}
        self._progress: Progress | None = None
        self._system_end, self._current_at = 0, time.time()

    def read(self, query: Query[Any]) -> Any:
        key = query.key if isinstance(query, Read) else ""
        now = self._progress.clock if self._progress else 0
        return READERS[type(query)](View(Overlay(cast(Shelf, self._rows)), key, now), query)

    def rows(self, starts: Iterable[str]) -> Iterator[Edit]:
        """Those whose addresses begin in one of these ways, as if they were new."""
        held = self._rows.held
        for start in sorted(starts):
            yield from (Edit(each, b"", held[each]) for each in held.irange(start, start + LAST))

    async def advance(self, system_end: int, partitions: int) -> list[Edit]:
        """Move to the last checkpoint below `system_end`, or a later one, in a single step."""
        trusted = time.time() - self._current_at < _GAP_SECONDS_MAX
        edits = []
        if system_end != self._system_end:
            found = await self._continue(system_end) if trusted else None
            found = found or await self._read(
                system_end, _Round({}, dict.fromkeys(self._rows.held, b""))
            )
            if found.checkpoint:
                progress = Progress.decode(found.checkpoint.value)
                check_compatible(progress, partitions)
                self._progress = progress
            edits, self._offsets = self._apply(found.rows), found.offsets
        self._system_end, self._current_at = system_end, time.time()
        return edits

    async def _continue(self, system_end: int) -> _Round | None:
        """None if the topics are not the ones that the copy came from."""
        if system_end < self._system_end:
            return None
        try:
            found = await self._read(system_end, _Round(dict(self._offsets), {}))
        except OutOfRange:
            return None
        progress = found.checkpoint and Progress.decode(found.checkpoint.value)
        return (
            None if progress and self._progress and progress.salt != self._progress.salt else found
        )

    async def _read(self, system_end: int, found: _Round) -> _Round:
        await self._read_system(system_end, found)
        if found.checkpoint is None:
            return found
        ends = await self._ends(self._tables)
        doubtful = {table: await self._read_table(table, ends[table], found) for table in ends}
        cut = await self._next_header(found.offsets["system"])
        for table, records in doubtful.items():
            if cut is not None:
                found.offsets[table] = min(found.offsets.get(table, 0), cut.get(table, 0))
            _stage(table, [each for each in records if each.offset < found.offsets[table]], found)
        return found

    async def _read_system(self, end: int, found: _Round) -> None:
        rows: dict[str, bytes] = {}
        async for batch in self._scan("system", found.offsets.get("system", 0), end):
            for record in cast(Any, batch.records):
                if record.key == PROGRESS_KEY.encode():
                    found.rows.update(rows)
                    found.checkpoint, found.offsets["system"], rows = record, record.offset + 1, {}
                elif record.key.partition(b" ")[0] in _READERS_KINDS:
                    rows[Progress.letter + record.key.decode()] = record.value or b""

    async def _read_table(self, table: Table, end: int, found: _Round) -> list[Any]:
        """Stages the records from before the checkpoint, and returns the others."""
        settled, doubtful = _header(found.checkpoint).get(table, 0), []
        async for batch in self._scan(table, found.offsets.get(table, 0), end):
            _stage(table, [each for each in batch.records if each.offset < settled], found)
            doubtful += [each for each in batch.records if each.offset >= settled]
            found.offsets[table] = batch.end
        return doubtful

    async def _next_header(self, offset: int) -> dict[Table, int] | None:
        async for batch in self._scan("system", offset, (await self._ends(["system"]))["system"]):
            for record in cast(Any, batch.records):
                if record.key == PROGRESS_KEY.encode():
                    return _header(record)
        return None

    def _apply(self, rows: dict[str, bytes]) -> list[Edit]:
        """An erased key's rows go at once, ahead of their tombstones."""
        held, edits = self._rows.held, []
        for address in sorted(rows, key=lambda address: not address.startswith(_ERASED)):
            before, after = held.get(address, b""), rows[address]
            if after == before or (after and not self._is_live(address)):
                continue
            if after:
                held[address] = after
            else:
                del held[address]
            edits.append(Edit(address, before, after))
            if after and address.startswith(_ERASED):
                edits += self._erase(address.removeprefix(_ERASED), Erased.decode(after))
        return edits

    def _erase(self, key: str, erased: Erased) -> list[Edit]:
        held, edits = self._rows.held, []
        for table in self._tables:
            prefix = f"{TABLE_LETTERS[table]}{key} "
            for address in list(held.irange(prefix, prefix + LAST)):
                if not address.startswith(f"{prefix}{erased.generation} "):
                    edits.append(Edit(address, held.pop(address), b""))
        return edits

    def _is_live(self, address: str) -> bool:
        key, _, rest = address[1:].partition(" ")
        erased = self._rows.held.get(_ERASED + key)
        return not erased or rest.startswith(f"{Erased.decode(erased).generation} ")

    def _scan(self, table: Table, start: int, end: int) -> Any:
        return self._reader.scan(self._places[table], start, end)

    async def _ends(self, tables: Collection[Table]) -> dict[Table, int]:
        # Not the stable ends: a checkpoint's markers reach its topics one by one.
        ends = await self._reader.ends([self._places[table] for table in tables], stable=False)
        return {table: ends[self._places[table]] for table in tables}


def _stage(table: Table, records: list[Any], found: _Round) -> None:
    letter = TABLE_LETTERS[table]
    found.rows.update({letter + each.key.decode(): row_json(table, each) for each in records})


def _header(checkpoint: Any) -> dict[Table, int]:
    return msgspec.json.decode(dict(checkpoint.headers)[OFFSETS_HEADER], type=dict[Table, int])


def no_copy_of(table: str | None) -> Rejected:
    return Rejected("bad_request", f"this view has no copy of {table}; add it to `tables`")


def parse(address: str) -> tuple[Table, str, str, str] | None:
    """The table, key, kind and name of a key's row. None for a partition's own."""
    if address[1] == "!" and address[2].isalpha():
        return None
    key, _, kind, *name = address[1:].split(" ", 3)
    return _TABLES[address[0]], names.text_of(key), kind, "".join(name)
