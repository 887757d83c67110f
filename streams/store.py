"""The local store: one RocksDB for all the partitions of a worker, each on a shelf of its own."""

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Final

from rocksdict import (
    AccessType,
    BlockBasedOptions,
    Cache,
    DBCompressionType,
    Options,
    Rdict,
    ReadOptions,
    WriteBatch,
    WriteOptions,
)

from foldbox.processors.rows import LAST
from foldbox.schemas.errors import StoreError

_BLOCK_CACHE_BYTES: Final = 32 << 20
_WRITE_BUFFER_BYTES: Final = 64 << 20
_SNAPSHOT_TRIES_MAX: Final = 50


class Store:
    """Raises `StoreError` for every failure: RocksDB's own are bare `Exception`s."""

    def __init__(self, folder: Path, snapshot: bool = False, copy: bool = False) -> None:
        """A `snapshot` is for reading only, and may be taken while another process writes.

        A `copy` of rows that are safe elsewhere keeps no write-ahead log. A crash takes it back to
        some earlier write, and never to a part of one.
        """
        self.folder, self.copy = folder, copy
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self.db = _open_snapshot(folder) if snapshot else _open(folder)
        except Exception as error:
            raise self.failure(error) from error

    def shelf(self, name: str | int) -> "Shelf":
        return Shelf(self, f"{name}/".encode())

    def compact(self) -> None:
        """Rewrite the files now, without what has been deleted."""
        try:
            self.db.flush()
            self.db.compact_range(None, None)
        except Exception as error:
            raise self.failure(error) from error

    def close(self) -> None:
        self.db.close()

    def failure(self, error: Exception) -> StoreError:
        if "LOCK" in str(error):
            return StoreError(
                f"{self.folder.parent} is in use by another process or connection. To share it, "
                f"run `foldbox serve --data {self.folder.parent}` and connect to its address. "
                "On Kafka, give each worker a --data folder of its own."
            )
        if "No space left" in str(error):
            return StoreError(f"the disk under {self.folder} is full; free space, or enlarge it")
        return StoreError(f"the local store in {self.folder} failed: {error}")


class Shelf:
    """An ordered map from address to bytes. An empty value stands for no row."""

    def __init__(self, store: Store, prefix: bytes) -> None:
        self.store = store
        self._prefix = prefix

    def within(self, prefix: str) -> "Shelf":
        """The part of this shelf whose addresses begin with `prefix`. It is cleared with it."""
        return Shelf(self.store, self._prefix + prefix.encode())

    def get(self, address: str) -> bytes:
        try:
            return self.store.db.get(self._prefix + address.encode()) or b""
        except Exception as error:
            raise self.store.failure(error) from error

    def range(self, low: str, high: str, reverse: bool = False) -> Iterator[tuple[str, bytes]]:
        """The rows from `low` up to, but without, `high`."""
        first, beyond = self._prefix + low.encode(), self._prefix + high.encode()
        bounds = ReadOptions()
        bounds.set_iterate_upper_bound(beyond)  # rocksdict's lower bound sets this one too
        try:
            cursor = self.store.db.iter(bounds)
            cursor.seek_to_last() if reverse else cursor.seek(first)
            while cursor.valid() and (key := cursor.key()) >= first:
                yield key[len(self._prefix) :].decode(), cursor.value()
                cursor.prev() if reverse else cursor.next()
            cursor.status()
        except Exception as error:
            raise self.store.failure(error) from error

    def frozen(self, high: str) -> "FrozenShelf":
        return FrozenShelf(self.store, self._prefix, high)

    def write(self, rows: Iterable[tuple[bytes, bytes | None]], sync: bool = False) -> None:
        """Store rows, by their addresses in UTF-8, all or none. `sync` waits for the disk."""
        batch, prefix = WriteBatch(raw_mode=True), self._prefix
        for address, data in rows:
            if data:
                batch.put(prefix + address, data)
            else:
                batch.delete(prefix + address)
        self._commit(batch, sync)

    def clear(self, below: str | None = None) -> None:
        """Delete every row, or those whose addresses are `below` one."""
        if not any(self.range("", below or LAST)):
            return  # a deleted range slows every read until it has been compacted away
        batch = WriteBatch(raw_mode=True)
        batch.delete_range(
            self._prefix, self._prefix + (b"\xff" if below is None else below.encode())
        )
        self._commit(batch, sync=False)

    def _commit(self, batch: WriteBatch, sync: bool) -> None:
        try:
            self.store.db.write(batch, _write_options(sync, self.store.copy))
        except Exception as error:
            raise self.store.failure(error) from error


class FrozenShelf(Shelf):
    """The rows below some address as they were, for one thread to read, a range at a time."""

    def __init__(self, store: Store, prefix: bytes, high: str) -> None:
        super().__init__(store, prefix)
        self._bounds = ReadOptions()  # the cursor points into this, and does not keep it alive
        self._bounds.set_iterate_upper_bound(prefix + high.encode())
        try:
            self._cursor = store.db.iter(self._bounds)  # it sees no later write
        except Exception as error:
            raise store.failure(error) from error

    def get(self, address: str) -> bytes:
        return next(self.range(address, address + "\0"), ("", b""))[1]

    def range(self, low: str, high: str, reverse: bool = False) -> Iterator[tuple[str, bytes]]:
        assert not reverse, "no long read goes backwards"
        beyond = self._prefix + high.encode()
        try:
            self._cursor.seek(self._prefix + low.encode())
            while self._cursor.valid() and (key := self._cursor.key()) < beyond:
                yield key[len(self._prefix) :].decode(), self._cursor.value()
                self._cursor.next()
            self._cursor.status()
        except Exception as error:
            raise self.store.failure(error) from error

    def close(self) -> None:
        """Fails a read that is under way, since its cursor would keep the store locked."""
        del self._cursor


def _open_snapshot(folder: Path) -> Rdict:
    """Opening reads the list of tables, and then the write-ahead logs. A flush between the two
    would hide rows without any error, so it counts only if no file came or went meanwhile.
    """
    for _ in range(_SNAPSHOT_TRIES_MAX):
        files = set(folder.iterdir())
        try:
            db = Rdict(str(folder), _options(), access_type=AccessType.read_only())
        except Exception:
            if files == set(folder.iterdir()):
                raise
        else:
            if files == set(folder.iterdir()):
                return db
    raise StoreError("it changes too fast to be read; try again when it is less busy")


@functools.cache
def _write_options(sync: bool, copy: bool) -> WriteOptions:
    options = WriteOptions()
    options.sync = sync and not copy
    options.disable_wal = copy  # type: ignore[assignment, method-assign]  # the stub is wrong
    return options


def _open(folder: Path) -> Rdict:
    """Unless the column family is named, an existing store opens without its cache and filters."""
    options = _options()
    return Rdict(str(folder), options, column_families={"default": options})


def _options() -> Options:
    """Most reads are for rows that do not exist yet, so both memory and files have filters."""
    table = BlockBasedOptions()
    table.set_bloom_filter(10, False)
    table.set_block_cache(Cache(_BLOCK_CACHE_BYTES))
    options = Options(raw_mode=True)
    options.set_block_based_table_factory(table)
    options.set_write_buffer_size(_WRITE_BUFFER_BYTES)
    options.set_memtable_whole_key_filtering(True)
    options.set_memtable_prefix_bloom_ratio(0.05)
    options.set_allow_concurrent_memtable_write(False)  # there is one writer
    # The newest files are read and rewritten the most, and are a small share of a large store.
    plain, packed = DBCompressionType.none(), DBCompressionType.lz4()
    options.set_compression_per_level([plain, plain, packed])
    options.set_keep_log_file_num(2)
    return options
