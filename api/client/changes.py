"""What a watch yields."""

from typing import Any

from msgspec import Struct


class Change(Struct, frozen=True):
    """A key's latest state in one table."""

    table: str
    key: str
    value: dict[str, Any] | None
    """Its first page, as in `GET /v1/{table}/{key}`, or None if it now holds nothing."""
    cursor: str
    """A watch that starts `after` this misses nothing that followed this change."""
