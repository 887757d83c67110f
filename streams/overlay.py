"""The rows that a partition has folded but not yet checkpointed, above those in the local store.

There are two layers of changes: the open one, and the sealed one that is being checkpointed. The
cache always holds both, so a read that misses it can go straight to the store. The store is written
only after a checkpoint commits, so dropping an overlay returns to the last one.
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
        self._cached_bytes = 0
        self.changes = self._open.rows
        self.written_bytes = self.scanned_bytes = 0
        self.undo: list[tuple[str, bytes | None]] = []

    def get(self, address: str) -> bytes:
        data = self._cache.get(address)
        if data is None:
            data = self._cache[address] = self._shelf.get(address)
            self._cached_bytes += len(data) + _ENTRY_BYTES
            if self._cached_bytes > self._cache_bytes_max:
                self._evict()
        return data

    def put(self, address: str, data: bytes) -> None:
        self.undo.append((address, self.changes.get(address)))
        self.changes[address] = self._cache[address] = data
        self.written_bytes += len(data)

    def roll_back(self, mark: int) -> None:
        while len(self.undo) > mark:
            address, before = self.undo.pop()
            if before is not None:
                self.changes[address] = self._cache[address] = before
                continue
            self._open.drop_newest()
            if address in self._sealed.rows:
                self._cache[address] = self._sealed.rows[address]
            else:
                del self._cache[address]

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
        # Writes enter the cache uncounted, so they are counted here.
        self._cached_bytes = max(self._cached_bytes, _ENTRY_BYTES * len(self._cache))
        self._cached_bytes += self.written_bytes
        if self._cached_bytes > self._cache_bytes_max:
            self._evict()
        self.written_bytes = 0
        self.undo.clear()
        return self._sealed.rows

    def release(self) -> None:
        """The sealed layer is in the store now."""
        self._sealed = Layer()

    def _evict(self) -> None:
        """Emptying a full cache costs a hot row one more read, and ranking rows would cost more."""
        self._cache = self._sealed.rows | self.changes
        self._cached_bytes = 0
