"""Copying compacted topics, while they are being written, exactly as one transaction left them.

Two things stand in the way.

- The topics must be cut at the same transaction. The lead topic's stable end lies between two of
  them. The next checkpoint row says how far the other topics had been written by then, and if
  there is none, they end where they end now.
- The cleaner may have dropped a row because of a newer one that lies beyond the cut. So the copy
  goes on in passes, each from the last cut to a newer one, until a pass has seen every offset in
  its range, or there is nothing beyond its cut.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, Final

import msgspec

from foldbox.schemas.base import TABLE_LETTERS
from foldbox.schemas.errors import StoreError, Unavailable
from foldbox.streams.kafka.cluster import Cluster
from foldbox.streams.kafka.formats import row_json
from foldbox.streams.kafka.reader import OutOfRange, Place, Reader
from foldbox.streams.kafka.restore import OFFSETS_HEADER
from foldbox.streams.store import Shelf

_PASSES_MAX: Final = 200
_PAUSE_SECONDS: Final = 0.02
_LETTERS: Final[dict[str, bytes]] = {
    **{table: letter.encode() for table, letter in TABLE_LETTERS.items()},
    "base": b"",
}


class Mirror:
    def __init__(
        self, reader: Reader, cluster: Cluster, partition: int, names: Sequence[str], shelf: Shelf
    ) -> None:
        """The first of `names` leads: every transaction writes to it."""
        self._reader, self._shelf = reader, shelf
        self._places = {name: (cluster.topic(name), partition) for name in names}
        self._lead, *self._others = names
        self._copied = dict.fromkeys(names, 0)
        self._written: dict[str, int] = {}

    async def run(self) -> Shelf:
        for _ in range(_PASSES_MAX):
            cut, exact = await self._find_cut()
            whole = [await self._copy(name, end) for name, end in cut.items()]
            if (exact and all(whole)) or await self._is_last(cut[self._lead]):
                await self._check_nothing_lost()
                return self._shelf
            await asyncio.sleep(_PAUSE_SECONDS)
        topic, partition = self._places[self._lead]
        raise Unavailable(f"{topic} partition {partition} is compacted faster than it can be read")

    async def _find_cut(self) -> tuple[dict[str, int], bool]:
        """Where to stop in each topic, and whether that is sure to be at one transaction."""
        lead = self._places[self._lead]
        cut = {self._lead: (await self._reader.ends([lead]))[lead]}
        if not self._others:
            return cut, True
        ends = await self._ends()
        for name in self._others:  # wait until the transactions that these ends touch are decided
            await self._first(self._places[name], max(ends[name] - 1, 0), lambda _: False)
        following, passed = await self._first(lead, cut[self._lead], _offsets_in)
        if following is None:
            return ends | cut, True
        written = _offsets_in(following)
        exact = following.offset == cut[self._lead] + passed
        # An inexact cut may lie beyond the lead's, which the next pass makes up for.
        return cut | {name: written.get(name, 0) for name in self._others}, exact

    async def _copy(self, name: str, end: int) -> bool:
        """Returns whether the only offsets without a record were those of commit markers."""
        place, letter, start = self._places[name], _LETTERS[name], self._copied[name]
        whole, expected, transaction = True, start, None
        try:
            async for batch in self._reader.scan(place, start, end):
                records: list[Any] = [each for each in batch.records if each.offset < end]
                self._shelf.write((letter + each.key, row_json(name, each)) for each in records)
                for record in records if whole else ():
                    # The records of one transaction have one timestamp.
                    markers = record.timestamp != transaction
                    whole = whole and record.offset <= expected + markers
                    expected, transaction = record.offset + 1, record.timestamp
                if name == "system" and records:
                    self._written = _offsets_in(records[-1]) or self._written
        except OutOfRange:
            raise _lost_rows(place) from None
        self._copied[name] = max(start, end)
        return whole and end <= expected + (name == self._lead)

    async def _is_last(self, offset: int) -> bool:
        following, _ = await self._first(self._places[self._lead], offset, lambda _: True)
        return following is None

    async def _first(
        self, place: Place, offset: int, wanted: Callable[[Any], object]
    ) -> tuple[Any, int]:
        """The first committed record from `offset` on that is `wanted`, and how many precede it."""
        end = (await self._reader.ends([place], stable=False))[place]
        passed = 0
        try:
            async for batch in self._reader.scan(place, offset, end):
                for record in batch.records:
                    if wanted(record):
                        return record, passed
                    passed += 1
        except OutOfRange:
            raise _lost_rows(place) from None
        return None, passed

    async def _check_nothing_lost(self) -> None:
        for name, end in (await self._ends()).items():
            if end < self._written.get(name, 0):
                raise _lost_rows(self._places[name])

    async def _ends(self) -> dict[str, int]:
        found = await self._reader.ends(self._places.values(), stable=False)
        return {name: found[place] for name, place in self._places.items()}


def _offsets_in(record: Any) -> Any:
    """How far each table had been written before a checkpoint row. None for any other record."""
    header = dict(record.headers).get(OFFSETS_HEADER)
    return header and {"system": 0} | msgspec.json.decode(header)


def _lost_rows(place: Place) -> StoreError:
    return StoreError(
        f"{place[0]} partition {place[1]} has lost rows that were committed to it: it was "
        "recreated, truncated or not compacted. `foldbox import` a backup into a new namespace."
    )
