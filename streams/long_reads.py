"""Reads that are not paged, such as a box's, kept from holding up other keys.

One is first tried in place. If it meets too many rows, it starts again in a thread, on a frozen
copy of the key's rows, while the partition folds on.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Final, cast

from foldbox.processors.registry import READERS
from foldbox.processors.rows import LAST, Storage
from foldbox.schemas.base import TABLE_LETTERS, Read, Table
from foldbox.streams.overlay import Overlay
from foldbox.streams.partition import Partition

_IN_PLACE_BYTES_MAX: Final = 400_000
_THREAD: Final = ThreadPoolExecutor(1, "foldbox-read")  # more would only starve the event loop


async def read(partition: Partition, query: Read[Any], table: Table) -> Any:
    """The answer as of this call, to a query that reads only its key's rows in `table`."""
    reader, view = READERS[type(query)], partition.view(query.key)
    overlay = cast(Overlay, view.storage)
    view.storage = cast(Storage, _Metered(overlay))
    try:
        return reader(view, query)
    except _TooLong:
        low = TABLE_LETTERS[table] + view.prefix
    with overlay.frozen(low, low + LAST) as view.storage:
        return await asyncio.get_running_loop().run_in_executor(_THREAD, reader, view, query)


class _TooLong(Exception):
    pass


class _Metered:
    def __init__(self, overlay: Overlay) -> None:
        self._overlay, self._left = overlay, _IN_PLACE_BYTES_MAX

    def get(self, address: str) -> bytes:
        data = self._overlay.get(address)
        self._spend(len(data))
        return data

    def scan(
        self, low: str, high: str, limit: int, reverse: bool = False, bytes_max: int | None = None
    ) -> list[tuple[str, bytes]]:
        before, most = self._overlay.scanned_bytes, min(bytes_max or self._left, self._left)
        rows = self._overlay.scan(low, high, limit, reverse, most)
        self._spend(self._overlay.scanned_bytes - before)  # which counts the row that did not fit
        return rows

    def _spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise _TooLong
