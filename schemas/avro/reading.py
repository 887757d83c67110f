"""Framed Avro to JSON: single-object encoding, and the Confluent framing."""

import functools
import json
from collections.abc import Callable
from io import BytesIO
from typing import Any, Final, NamedTuple

import msgspec
from fastavro import parse_schema, schemaless_reader
from fastavro.schema import to_parsing_canonical_form

from foldbox.schemas import limits
from foldbox.schemas.avro import catalog
from foldbox.schemas.avro.lifting import Lifter
from foldbox.schemas.avro.mapping import Schema, kind_of
from foldbox.schemas.errors import Rejected

HEADER_BYTES: Final = 10
_FRAME_BYTES: Final = 5
_BATCH: Final = catalog.BATCH["name"]

_encode = msgspec.json.Encoder().encode


class Fault(NamedTuple):
    """Avro that stands for no JSON. `label` is a JSON object with its `key` and `id`, if read."""

    data: bytes
    error: Rejected
    label: bytes = b"{}"


class Reader:
    """Reads what was written under one schema."""

    def __init__(self, schema: Schema) -> None:
        # The canonical form has no logical types, so a timestamp stays a number.
        canonical = json.loads(to_parsing_canonical_form(schema))
        self.name = "a union" if isinstance(canonical, list) else kind_of(canonical)
        # fastavro parses anything but a record again on each call. A wrapper adds no bytes.
        self._wrapped = not (isinstance(canonical, dict) and canonical["type"] == "record")
        wrapper = {"type": "record", "name": "_", "fields": [{"name": "_", "type": canonical}]}
        self._parsed = parse_schema(wrapper if self._wrapped else canonical)
        self.lift = Lifter(catalog.STRUCTS).compile(canonical)
        if self.name == "array":  # item by item, so that a bad one spoils no other
            self.lift = Lifter(catalog.STRUCTS).compile(canonical["items"])

    def read(self, data: bytes, start: int) -> Any:
        """The one value from `start` to the end. Raises `Rejected`."""
        if len(data) > limits.record_bytes_max:
            cause = f"the record is {len(data):,} bytes; the limit is {limits.record_bytes_max:,}"
            raise Rejected("too_large", cause)
        stream = BytesIO(data[start:])
        try:
            found: Any = schemaless_reader(stream, self._parsed, None, True)  # with records' names
        except (EOFError, LookupError, OverflowError, ValueError) as error:
            cause = "a string is not UTF-8" if isinstance(error, UnicodeError) else "cut short"
            raise self._mismatch(f"it is damaged or {cause}") from None
        if stream.read(1):
            raise self._mismatch("bytes are left over")
        return found["_"] if self._wrapped else found

    def to_json(self, found: Any, data: bytes) -> bytes | Fault:
        try:
            return _encode(self.lift(found))
        except Rejected as error:
            return Fault(data, error, _label(found))
        except (AttributeError, KeyError, RecursionError, TypeError, UnicodeError):
            return Fault(data, self._mismatch("it holds a value that JSON cannot"), _label(found))

    def _mismatch(self, cause: str) -> Rejected:
        return Rejected("bad_request", f"this Avro cannot be read as {self.name}: {cause}")


@functools.cache
def _published() -> dict[bytes, Reader]:
    schemas = [*catalog.retired(), *catalog.SCHEMAS.values()]
    return {catalog.header_of(schema): Reader(schema) for schema in schemas}


def reader_of(data: bytes) -> Reader:
    """The reader that a single-object header names. Raises `Rejected`."""
    reader = _published().get(data[:HEADER_BYTES])
    if reader:
        return reader
    if not data.startswith(b"\xc3\x01") or len(data) < HEADER_BYTES:
        raise Rejected("bad_request", "this Avro does not begin with a single-object header")
    raise Rejected(
        "unknown_schema",
        f"no schema has the fingerprint {data[2:HEADER_BYTES].hex()}; write with the .avsc files "
        "of this release of Foldbox or an earlier one, unchanged",
    )


def commands(data: bytes, look_up: Callable[[int], str]) -> list[bytes | Fault]:
    """Each command of a record as JSON. `look_up` gives a registry's schema, or rejects the id."""
    try:
        if data[0]:
            reader, start = reader_of(data), HEADER_BYTES
        elif len(data) < _FRAME_BYTES:
            raise Rejected("bad_request", "the record is too short to name a registry's schema")
        else:
            reader = _registered(look_up(int.from_bytes(data[1:_FRAME_BYTES])))
            start = _FRAME_BYTES
        found = reader.read(data, start)
    except Rejected as error:
        return [Fault(data, error)]
    if reader.name == _BATCH:
        return [_batched(item) for item in found["commands"]]
    if reader.name == "array":
        return [reader.to_json(item, _as_text(item)) for item in found]
    return [reader.to_json(found, data)]


def _batched(data: bytes) -> bytes | Fault:
    try:
        reader = reader_of(data)
        return reader.to_json(reader.read(data, HEADER_BYTES), data)
    except Rejected as error:
        return Fault(data, error)


def _registered(text: str) -> Reader:
    reader = _compile(text)
    if isinstance(reader, str):
        raise Rejected("unknown_schema", f"the registry's schema cannot be used: {reader}")
    return reader


@functools.lru_cache(maxsize=256)
def _compile(text: str) -> Reader | str:
    """A reader, or why there can be none."""
    try:
        schema = json.loads(text)
        reader = Reader(schema)
        if reader.name == _BATCH and catalog.header_of(schema) != catalog.header_of(catalog.BATCH):
            return f"it differs from {_BATCH}, whose name it has"
    except Exception as error:  # on a malformed schema, fastavro raises whatever it trips over
        return str(error) if type(error) is ValueError else f"it is not valid Avro: {error!r}"
    return reader


def _label(found: Any) -> bytes:
    fields = found[1] if isinstance(found, tuple) else found
    if not isinstance(fields, dict):
        return b"{}"
    return _encode({name: fields[name] for name in ("key", "id") if type(fields.get(name)) is str})


def _as_text(found: Any) -> bytes:
    """An item of an array has no bytes of its own, so its dead letter shows what was read."""
    return repr(found).encode()
