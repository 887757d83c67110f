"""Answers `History` for one partition. It does nothing until it is asked.

A request first takes the index up to where the partition stands, for a limited time, and says how
far it came if that was not enough. A page then merges three sources, by place, newest first:

- the commands in the log, which the index points to;
- the dead letters that were replayed, which are rows of the key;
- the machine's moves, also rows. Those of a command join its entry; a timer's are an entry.
"""

import asyncio
import bisect
import heapq
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Final, NamedTuple

import msgspec

from foldbox.processors.dead_letters import kept_schema
from foldbox.processors.machines import trail
from foldbox.processors.step import View
from foldbox.schemas import codec, limits
from foldbox.schemas.base import Command
from foldbox.schemas.codec import Unreadable
from foldbox.schemas.errors import Unavailable
from foldbox.schemas.history import (
    Erasure,
    History,
    HistoryEntry,
    HistoryPage,
    Imported,
    Indexing,
    Move,
    Replay,
    place_name,
)
from foldbox.schemas.keys import Erased
from foldbox.schemas.names import part
from foldbox.streams.history import entries
from foldbox.streams.history.index import Decode, Index, Place, unwrap
from foldbox.streams.log import Gone, Log
from foldbox.streams.partition import Partition
from foldbox.streams.store import Shelf

INDEXING_SECONDS_MAX: Final = 1.0
_PAGE_SECONDS_MAX: Final = 2.0
_SLICE_SECONDS: Final = 0.002
_INDEXING_BYTES: Final = 256 << 10
_RECORDS_HELD_MAX: Final = 16
_split: Final = msgspec.json.Decoder(list[msgspec.Raw]).decode

# At one place, timers fire before the command is folded.
_TIMER, _COMMAND = "0", "1"


class _Event(NamedTuple):
    cursor: str
    place: Place
    op: str | None = None
    """If neither the log nor `replay` has its command."""
    replay: Replay | None = None


class _Span(NamedTuple):
    """The cursors between `floor` and `ceiling`, in a log that begins at `start`."""

    floor: str
    ceiling: str
    start: int


class Historian:
    def __init__(self, log: Log, partition: Partition, shelf: Shelf) -> None:
        self._log, self._partition = log, partition
        look_up = partial(kept_schema, partition.view())
        self._decode: Decode = partial(codec.decode_record, look_up=look_up)
        self._imported = partition.view().shared.get(Imported)
        self._began = self._imported.time if self._imported else 0
        self._index = Index(shelf.within(".history/"), self._decode, self._began)
        self._indexing = asyncio.Lock()

    async def read(self, query: History) -> HistoryPage:
        """The partition must have caught up with the log."""
        try:
            return await self._read(query)
        except Gone:
            raise Unavailable("the log was trimmed while its history was being read") from None

    async def _read(self, query: History) -> HistoryPage:
        step = self._partition.step
        end, ceiling = step.offset, place_name(step.now, step.offset, 0)
        start = await self._log.first_offset()
        indexing = await self._extend(start, end)
        view = self._partition.view(query.key)
        erased = view.shared.get(Erased, part(query.key))
        page = HistoryPage([], None, None, None, indexing)
        floor, erased_at = "", -1
        if erased:
            page.erased = Erasure(erased.position, erased.time)
            offset = int(erased.position.partition(":")[2])
            floor = _cursor(Place(erased.time, offset, erased.item), _COMMAND)
            erased_at = offset if erased.time >= self._began else -1
        if (start > 0 or self._imported) and not start <= erased_at < end:
            page.trimmed = f"{view.partition}:{start}"
        if indexing is None:
            ceiling = min(ceiling, query.after or ceiling)
            await self._fill(page, view, _Span(floor, ceiling, start), query.limit)
        if view.prefix != view.prefix_of(query.key):
            raise Unavailable("the key was erased while its history was being read")
        return page

    async def _extend(self, start: int, end: int) -> Indexing | None:
        shift = _Shift(INDEXING_SECONDS_MAX)
        async with self._indexing:
            self._index.follow_trim(start)
            while (done := self._index.bookmark().done) < end:
                batch = await self._log.read(done, _INDEXING_BYTES)
                for _ in self._index.extend(batch, end):
                    if shift.should_pause:
                        await shift.pause()
                if shift.is_over and batch.end < end:
                    return Indexing(batch.end - start, end - start)
        return None

    async def _fill(self, page: HistoryPage, view: View, span: _Span, limit: int) -> None:
        shift, size, last = _Shift(_PAGE_SECONDS_MAX), 0, None
        # One more than a page, which shows that there is a next, and the cursor's own place.
        indexed = self._index.places(view.key, span.ceiling, limit + 2)
        places = [each for each in indexed if each.offset >= span.start]
        logged = (_Event(_cursor(each, _COMMAND), each) for each in places)
        records = _Records(self._log, self._decode, places)
        moves, moved = _moves(view)
        for event in _distinct(span, logged, _replays(view, span), moved):
            full = len(page.entries) >= limit or size >= limits.page_bytes_max
            if last and (full or shift.is_over):
                page.next = last
                return
            entry = await records.entry(view, event)
            entry.moves = moves.get(event.cursor, [])
            page.entries.append(entry)
            size, last = size + len(codec.encode(entry)), event.cursor
            if shift.should_pause:
                await shift.pause()


class _Records:
    """Looks places up in the log, newest first, holding only a few records at a time."""

    def __init__(self, log: Log, decode: Decode, places: list[Place]) -> None:
        self._log, self._decode = log, decode
        self._items: dict[int, list[int]] = {}
        for place in reversed(places):
            self._items.setdefault(place.offset, []).append(place.item)
        self._offsets = sorted(self._items)
        self._offset = -1
        self._values: dict[int, bytes | None] = {}
        self._commands: dict[int, Command | Unreadable] = {}
        self._first_uses: dict[str | None, int] = {}
        self._has_skips = False

    async def entry(self, view: View, event: _Event) -> HistoryEntry:
        place = event.place
        if event.replay:
            return entries.replayed(view, place, event.replay)
        if event.op:
            return entries.bare(view, place, event.op)
        if place.offset != self._offset:
            await self._load(view, place.offset)
        command = self._commands[place.item]
        skipped = entries.skipped(view, place) if self._has_skips else None
        again = self._first_uses[command.id] < place.item
        return entries.logged(view, place, command, skipped, again)

    async def _load(self, view: View, offset: int) -> None:
        if offset not in self._values:
            await self._fetch_up_to(offset)
        items = self._items[offset]
        commands = map(unwrap, self._pick(self._values[offset], items))
        self._offset, self._commands = offset, dict(zip(items, commands, strict=True))
        self._first_uses = {each.id: item for item, each in reversed(self._commands.items())}
        self._has_skips = entries.has_skips(view, offset)

    def _pick(self, value: bytes | None, items: list[int]) -> list[Command | Unreadable]:
        """Most of a batch is about other keys, and need not be decoded."""
        try:
            batch = _split(value or b"")
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            commands = self._decode(value)
            return [commands[item] for item in items]
        return [codec.decode_item(bytes(batch[item])) for item in items]

    async def _fetch_up_to(self, last: int) -> None:
        """Oldest first, because on Kafka even the smallest read brings the rest of a batch."""
        end = bisect.bisect_right(self._offsets, last)
        wanted, self._values = self._offsets[max(0, end - _RECORDS_HELD_MAX) : end], {}
        for offset in wanted:
            if offset not in self._values:
                batch = await self._log.read(offset, 1)
                self._values |= {
                    each.offset: each.value for each in batch.records if each.offset in wanted
                }


class _Shift:
    """A stretch of work that lets other tasks through, and is over after `seconds`."""

    def __init__(self, seconds: float) -> None:
        self._clock = asyncio.get_running_loop().time
        self._ends, self._slice_ends = self._clock() + seconds, self._clock() + _SLICE_SECONDS

    @property
    def is_over(self) -> bool:
        return self._clock() >= self._ends

    @property
    def should_pause(self) -> bool:
        return self._clock() >= self._slice_ends

    async def pause(self) -> None:
        await asyncio.sleep(0)
        self._slice_ends = self._clock() + _SLICE_SECONDS


def _cursor(place: Place, rank: str) -> str:
    return f"{place_name(*place)} {rank}"


def _moves(view: View) -> tuple[dict[str, list[Move]], list[_Event]]:
    """The machine's moves by cursor, and an event for each in case no command accounts for it."""
    moves: dict[str, list[Move]] = {}
    events: list[_Event] = []
    for row in trail.read(view):
        place = Place(row.time, row.offset, row.item)
        cursor = _cursor(place, _TIMER if row.unprompted else _COMMAND)
        moves.setdefault(cursor, []).extend(row.moves)
        events.append(_Event(cursor, place, row.unprompted or "machine.move"))
    return moves, sorted(events, key=lambda event: event.cursor, reverse=True)


def _replays(view: View, span: _Span) -> Iterator[_Event]:
    name = span.ceiling
    while found := view.scan(Replay, limit=1, after=name, reverse=True):
        name, replay = found[0]
        place = Place(*(int(each[1:]) for each in name.split()))
        yield _Event(_cursor(place, _COMMAND), place, replay=replay)


def _distinct(span: _Span, *sources: Iterable[_Event]) -> Iterator[_Event]:
    """The events in `span`, newest first. Of those with one cursor, the earliest source's."""
    last = span.ceiling
    for event in heapq.merge(*sources, key=lambda event: event.cursor, reverse=True):
        if event.cursor <= span.floor:
            return
        if event.cursor < last:
            last = event.cursor
            yield event
