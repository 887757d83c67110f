"""The rows that a partition has folded but not yet checkpointed, above those in the local store.

There are two layers of changes: the open one, and the sealed one that is being checkpointed. The
store is written only after a checkpoint commits, so dropping an overlay returns to the last one.

A cache stands before all three, and whatever it holds is current. Most rows are touched once, and
keeping them would cost more than reading the others again. So only one miss in so many is kept,
which soon lets in every row that is read often.
"""

import contextlib
import heapq
import sys
from collections.abc import Iterator
from itertools import islice
from operator import itemgetter
from typing import Final

from sortedcontainers import SortedList

from foldbox.streams.store import Shelf

_ENTRY_BYTES: Final = 200  # roughly what Python spends on a cached row, beside its data
_MISSES_PER_ENTRY: Final = 13  # a prime, so that commands with several reads do not fall in step


class Layer:
    """Changed rows. They are put in order only once something scans them."""

    def __init__(self) -> None:
        self.rows: dict[str, bytes] = {}
        self._sorted: SortedList[str] = SortedList()

    def range(self, low: str, high: str, reverse: bool) -> Iterator[tuple[str, bytes]]:
        if unsorted := len(self.rows) - len(self._sorted):
            self._sorted.update(islice(reversed(self.rows), unsorted))
        addresses = self._sorted.irange(low, high, inclusive=(True, False), reverse=reverse)
        return ((address, self.rows[address]) for address in addresses)

    def drop_newest(self) -> None:
        address, _ = self.rows.popitem()
        if len(self._sorted) > len(self.rows):
            self._sorted.remove(address)


class Overlay:
    __slots__ = (
        "_cache",
        "_cache_bytes_max",
        "_cached_bytes",
        "_misses",
        "_open",
        "_sealed",
        "_shelf",
        "changes",
        "scanned_bytes",
        "undo",
        "written_bytes",
    )

    def __init__(self, shelf: Shelf, cache_bytes_max: int = 0) -> None:
        self._shelf = shelf
        self._open, self._sealed = Layer(), Layer()
        self._cache: dict[str, bytes] = {}
        self._cache_bytes_max = cache_bytes_max
        self._cached_bytes = self._misses = 0
        self.changes = self._open.rows
        self.written_bytes = self.scanned_bytes = 0
        self.undo: list[tuple[str, bytes | None]] = []

    def get(self, address: str) -> bytes:
        if (data := self._cache.get(address)) is not None:
            return data
        if address in self.changes:
            data = self.changes[address]
        elif address in self._sealed.rows:
            data = self._sealed.rows[address]
        else:
            data = self._shelf.get(address)
        self._misses += 1
        if self._misses == _MISSES_PER_ENTRY:
            self._misses = 0
            self._make_room(len(data) + _ENTRY_BYTES)
            self._cache[address] = data
        return data

    def put(self, address: str, data: bytes) -> None:
        self.undo.append((address, self.changes.get(address)))
        self.changes[address] = data
        self.written_bytes += len(data)
        if (cached := self._cache.get(address)) is not None:
            self._cache[address] = data
            self._cached_bytes += len(data) - len(cached)

    def roll_back(self, mark: int) -> None:
        while len(self.undo) > mark:
            address, before = self.undo.pop()
            self._cache.pop(address, None)
            if before is None:
                self._open.drop_newest()
            else:
                self.changes[address] = before

    def scan(
        self, low: str, high: str, limit: int, reverse: bool = False, bytes_max: int | None = None
    ) -> list[tuple[str, bytes]]:
        found: list[tuple[str, bytes]] = []
        if low >= high or limit <= 0:
            return found
        sources = [
            layer.range(low, high, reverse) for layer in (self._open, self._sealed) if layer.rows
        ]
        sources.append(self._shelf.range(low, high, reverse))
        size, previous = 0, None
        # The merge is stable, so an address comes first from the newest layer that has it.
        for row in heapq.merge(*sources, key=itemgetter(0), reverse=reverse):
            address, data = row
            if data and address != previous:
                size += len(data)
                if found and bytes_max is not None and size > bytes_max:
                    break
                found.append(row)
                if len(found) == limit:
                    break
            previous = address
        self.scanned_bytes += size
        return found

    @contextlib.contextmanager
    def frozen(self, low: str, high: str) -> Iterator["Overlay"]:
        """The rows from `low` to `high` as they are now, which another thread may read."""
        with contextlib.closing(self._shelf.frozen(high)) as shelf:
            copy = Overlay(shelf, sys.maxsize)
            for layer in self._sealed, self._open:
                for address, data in layer.range(low, high, reverse=False):
                    copy.put(address, data)
            yield copy

    def seal(self) -> dict[str, bytes]:
        """Close the open layer for a checkpoint. The one sealed before must be in the store."""
        self._sealed, self._open = self._open, Layer()
        self.changes = self._open.rows
        self._make_room(0)  # its rows may have grown
        self.written_bytes = 0
        self.undo.clear()
        return self._sealed.rows

    def release(self) -> None:
        """The sealed layer is in the store now."""
        self._sealed = Layer()

    def _make_room(self, size: int) -> None:
        """Emptying a full cache costs a hot row a few reads, and ranking rows would cost more."""
        self._cached_bytes += size
        if self._cached_bytes > self._cache_bytes_max:
            self._cache.clear()
            self._cached_bytes = size
