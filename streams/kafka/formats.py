"""Rows and results on their way to and from the topics, where they may be JSON or Avro.

Each value's first byte tells its format, so the setting can change while a store is in use. The
system topic and the dead letters are always JSON. Avro is loaded only once it is met.
"""

from typing import Any, Final

from foldbox.schemas.base import ROWS, TABLE_LETTERS, Row
from foldbox.schemas.errors import Rejected, StoreError

Pair = tuple[bytes | None, bytes | None]

_AVRO: Final = 0xC3


def to_avro(topic: str, pairs: list[Pair]) -> list[Pair]:
    """The keys and JSON values for a topic, by its name within the namespace, as Avro."""
    from foldbox.schemas.avro import writing

    if topic == "results":
        return [(key, data and writing.result(data)) for key, data in pairs]
    if topic == "system" or topic not in TABLE_LETTERS:
        return pairs
    return [(key, key and data and writing.row(_kind(topic, key), data)) for key, data in pairs]


def row_json(table: str, record: Any) -> bytes:
    """The row in a record of a table's topic. A tombstone gives no bytes."""
    data: bytes = record.value or b""
    if not data or data[0] != _AVRO:
        return data
    from foldbox.schemas.avro import writing

    try:
        return writing.row_json(_kind(table, record.key), data)
    except (KeyError, Rejected) as error:
        cause = f"the row at offset {record.offset} of {table} may be from a later release: {error}"
        raise StoreError(cause) from error


def result_json(data: bytes) -> bytes:
    """The result in a value of the results topic."""
    if data[0] != _AVRO:
        return data
    from foldbox.schemas.avro import writing

    return writing.result_json(data)


def _kind(table: Any, key: bytes) -> type[Row]:
    """After a leading `!`, an escape in a key has a digit, and a partition's row has a letter."""
    parts = key.split(b" ", 3)
    shared = key.startswith(b"!") and key[1:2].isalpha()
    return ROWS[table, (parts[0][1:] if shared else parts[2]).decode()]
