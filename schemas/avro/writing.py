"""Commands, rows and results in single-object encoding, and the last two back again.

A table's topic is also its changelog, so a row must come back byte for byte. A value that would
not, or whose Avro is too large for a record, is written as a `foldbox.Json` instead.
"""

import contextlib
import functools
from collections.abc import Sequence
from io import BytesIO
from typing import Any, Final

import msgspec
from fastavro import parse_schema, schemaless_writer

from foldbox.schemas import limits
from foldbox.schemas.avro import catalog, reading
from foldbox.schemas.avro.lowering import Lowerer
from foldbox.schemas.base import Row

_RESULT_FIELDS: Final = frozenset(catalog.Result.__struct_fields__) - {"details"}
_SLACK_BYTES: Final = limits.record_bytes_max - limits.row_bytes_max - 1000

_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder().decode


class Writer:
    """Writes JSON values under one of the published schemas."""

    def __init__(self, name: str) -> None:
        schema = catalog.SCHEMAS[name]
        self._header, self._parsed = catalog.header_of(schema), parse_schema(schema)
        self._lower = Lowerer(catalog.STRUCTS).compile(schema)

    def write(self, value: Any) -> bytes:
        stream = BytesIO()
        stream.write(self._header)
        schemaless_writer(stream, self._parsed, self._lower(value))
        return stream.getvalue()


_writer = functools.cache(Writer)


def command(op: str, data: bytes) -> bytes:
    """A checked command, given as JSON."""
    return _write(f"commands/{op}", _decode(data), limits.command_bytes_max) or _as_text(data)


def batch(commands: Sequence[bytes]) -> bytes:
    """One record for commands that are each in single-object encoding."""
    return commands[0] if len(commands) == 1 else _writer("batch").write({"commands": commands})


def row(kind: type[Row], data: bytes) -> bytes:
    """A row, given as JSON."""
    avro = _write(f"rows/{kind.table}.{kind.kind}", _decode(data), len(data) + _SLACK_BYTES)
    with contextlib.suppress(msgspec.ValidationError):
        if avro and row_json(kind, avro) == data:
            return avro
    return _as_text(data)


def result(data: bytes) -> bytes:
    """A result, given as JSON."""
    details = _decode(data)
    fields = {name: details.pop(name) for name in _RESULT_FIELDS & details.keys()}
    avro = _write("result", fields | {"details": details}, limits.result_bytes_max)
    return avro or _as_text(data)


def row_json(kind: type[Row], data: bytes) -> bytes:
    """The inverse of `row`. Raises `Rejected`."""
    name, value = _read(data)
    return bytes(value) if name == "foldbox.Json" else _encode(kind.decode(_encode(value)))


def result_json(data: bytes) -> bytes:
    """The inverse of `result`. Raises `Rejected`."""
    name, value = _read(data)
    if name == "foldbox.Json":
        return bytes(value)
    if value["code"] is None:
        del value["code"]
    if value["message"] is None:
        del value["message"]
    details = value.pop("details")
    return _encode(value | details)


def _write(name: str, value: Any, bytes_max: int) -> bytes | None:
    try:
        data = _writer(name).write(value)
    except (KeyError, OverflowError, TypeError, ValueError):  # say, too large for a long
        return None
    return data if len(data) <= bytes_max else None


def _as_text(data: bytes) -> bytes:
    return _writer("json").write(msgspec.Raw(data))


def _read(data: bytes) -> tuple[str, Any]:
    reader = reading.reader_of(data)
    return reader.name, reader.lift(reader.read(data, reading.HEADER_BYTES))
