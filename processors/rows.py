"""Typed access to a partition's rows.

A row that belongs to a key has the record key `<key> <generation> <kind> <name>`. One that belongs
to the partition has `!<kind> <name>`. Build names from the parts in `schemas.names`.

Rows are kept as JSON and decoded afresh by every read. So a fold may change what it has read, and
nothing is stored until it calls `put`.
"""

from typing import Final, Protocol

from foldbox.schemas import limits
from foldbox.schemas.base import Row, RowT
from foldbox.schemas.codec import encode
from foldbox.schemas.errors import Rejected

LAST: Final = "\U0010ffff" * 2
"""Sorts after the rest of any name."""


class Storage(Protocol):
    """An ordered map from address to bytes that can undo its latest writes. Empty means absent."""

    def get(self, address: str) -> bytes: ...

    def put(self, address: str, data: bytes) -> None: ...

    def scan(
        self, low: str, high: str, limit: int, reverse: bool = False, bytes_max: int | None = None
    ) -> list[tuple[str, bytes]]:
        """Rows from `low` up to, but without, `high`: as many as fit, and at least one."""

    undo: list[tuple[str, bytes | None]]
    """One item for each write since this was last cleared."""

    written_bytes: int
    scanned_bytes: int
    """These grow with each write or scan. Only growth within one step is the same on a replay."""

    def roll_back(self, mark: int) -> None:
        """Undo the writes made since `undo` had the length `mark`."""


class Rows:
    """The rows under one prefix: those of a key, or those of the partition."""

    __slots__ = ("prefix", "storage")

    def __init__(self, storage: Storage, prefix: str) -> None:
        self.storage = storage
        self.prefix = prefix

    def get(self, kind: type[RowT], name: str = "") -> RowT | None:
        data = self.storage.get(f"{kind.letter}{self.prefix}{kind.kind}{name and ' '}{name}")
        return kind.decode(data) if data else None

    def has(self, kind: type[Row]) -> bool:
        """Whether the row with no name is there."""
        return bool(self.storage.get(f"{kind.letter}{self.prefix}{kind.kind}"))

    def put(self, row: Row, name: str = "") -> None:
        """Store a row, or reject the whole command if no topic could take it."""
        address, data = f"{row.letter}{self.prefix}{row.kind}{name and ' '}{name}", encode(row)
        if len(data) + 4 * len(address) > limits.row_bytes_max:  # a character is at most 4 bytes
            raise Rejected(
                "too_large",
                f"this would make a row of {len(data):,} bytes in {row.table}, "
                f"and the limit is about {limits.command_bytes_max:,}",
            )
        self.storage.put(address, data)

    def delete(self, kind: type[Row], name: str = "") -> None:
        self.storage.put(f"{kind.letter}{self.prefix}{kind.kind}{name and ' '}{name}", b"")

    def scan(
        self,
        kind: type[RowT],
        prefix: str = "",
        *,
        limit: int,
        after: str | None = None,
        reverse: bool = False,
        bytes_max: int | None = None,
    ) -> list[tuple[str, RowT]]:
        """Up to `limit` named rows whose names start with `prefix`, in order, beyond `after`.

        With `bytes_max` the list may be shorter, and then only an empty one means the end. Deleted
        rows still cost time to pass, so a sweep carries `after` from one step to the next.
        """
        base = f"{kind.letter}{self.prefix}{kind.kind} "
        low, high = prefix, prefix + LAST
        if after is not None and reverse:
            high = min(high, after)
        elif after is not None:
            low = max(low, after + "\0")
        found = self.storage.scan(base + low, base + high, limit, reverse, bytes_max)
        return [(address[len(base) :], kind.decode(data)) for address, data in found]

    def page(
        self, kind: type[RowT], prefix: str = "", *, limit: int, after: str | None = None
    ) -> tuple[list[tuple[str, RowT]], str | None]:
        """A scan bounded in rows and bytes, with the cursor for the next, or None at the end."""
        found = self.scan(kind, prefix, limit=limit, after=after, bytes_max=limits.page_bytes_max)
        more = found and self.scan(kind, prefix, limit=1, after=found[-1][0])
        return found, found[-1][0] if more else None
