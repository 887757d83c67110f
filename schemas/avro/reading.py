"""Framed Avro to JSON: single-object encoding, and the Confluent framing."""

import functools
import json
from collections.abc import Callable, Iterator
from io import BytesIO
from typing import Any, Final, NamedTuple

from fastavro import parse_schema, schemaless_reader
from fastavro.schema import to_parsing_canonical_form

from foldbox.schemas import limits
from foldbox.schemas.avro import binary, catalog
from foldbox.schemas.avro.decoding import Compiler, encode
from foldbox.schemas.avro.mapping import Schema, kind_of
from foldbox.schemas.errors import Rejected

HEADER_BYTES: Final = 10
_FRAME_BYTES: Final = 5
_BATCH: Final = catalog.BATCH["name"]
_NOT_JSON: Final = "it holds a value that JSON cannot"
_ENCODE_ERRORS: Final = (Rejected, RecursionError, TypeError, UnicodeError)

_batch_items = binary.array(binary.sized)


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
        self.is_array = isinstance(canonical, dict) and canonical["type"] == "array"
        # fastavro parses anything but a record again on each call. A wrapper adds no bytes.
        wrapper = {"type": "record", "name": "_", "fields": [{"name": "_", "type": canonical}]}
        self._parsed = parse_schema(wrapper)
        self._decode = Compiler(catalog.STRUCTS).compile(canonical)

    def read(self, data: bytes, start: int, decode: binary.Decode | None = None) -> Any:
        """The one value from `start` to the end, for `decoding.encode`. Raises `Rejected`."""
        if len(data) > limits.record_bytes_max:
            cause = f"the record is {len(data):,} bytes; the limit is {limits.record_bytes_max:,}"
            raise Rejected("too_large", cause)
        try:
            found, end = (decode or self._decode)(data, start)
        except (LookupError, UnicodeError) as error:
            cause = "a string is not UTF-8" if isinstance(error, UnicodeError) else "cut short"
            raise self._mismatch(f"it is damaged or {cause}") from None
        except RecursionError:
            raise self._mismatch(_NOT_JSON) from None
        if end < len(data):
            raise self._mismatch("bytes are left over")
        return found

    def command(self, data: bytes, start: int) -> bytes | Fault:
        """The value as one command. Raises `Rejected` if it cannot be read to its end."""
        found = self.read(data, start)
        try:
            return encode(found)
        except _ENCODE_ERRORS as error:
            return self._fault(data, error, self._as_written(data, start))

    def items(self, data: bytes, start: int) -> Iterator[bytes | Fault]:
        """An array's commands. One has no bytes of its own, so its fault shows what was read."""
        written = None
        for index, found in enumerate(self.read(data, start)):
            try:
                yield encode(found)
            except _ENCODE_ERRORS as error:
                written = written or self._as_written(data, start)
                yield self._fault(repr(written[index]).encode(), error, written[index])

    def _fault(self, data: bytes, error: Exception, written: Any) -> Fault:
        why = error if isinstance(error, Rejected) else self._mismatch(_NOT_JSON)
        return Fault(data, why, _label(written))

    def _as_written(self, data: bytes, start: int) -> Any:
        """The value in its writer's terms, with records' names. It serves only to show a fault."""
        wrapper: Any = schemaless_reader(BytesIO(data[start:]), self._parsed, None, True)
        return wrapper["_"]

    def _mismatch(self, cause: str) -> Rejected:
        return Rejected("bad_request", f"this Avro cannot be read as {self.name}: {cause}")


@functools.cache
def _published() -> dict[bytes, Reader]:
    schemas = [*catalog.retired(), *catalog.SCHEMAS.values()]
    return {catalog.header_of(schema): Reader(schema) for schema in schemas}


def reader_of(data: bytes) -> Reader:
    """The reader that a single-object header names. Raises `Rejected`."""
    if reader := _published().get(data[:HEADER_BYTES]):
        return reader
    raise _unpublished(data)


def _unpublished(data: bytes) -> Rejected:
    if not data.startswith(b"\xc3\x01") or len(data) < HEADER_BYTES:
        return Rejected("bad_request", "this Avro does not begin with a single-object header")
    return Rejected(
        "unknown_schema",
        f"no schema has the fingerprint {data[2:HEADER_BYTES].hex()}; write with the .avsc files "
        "of this release of Foldbox or an earlier one, unchanged",
    )


def commands(data: bytes, look_up: Callable[[int], str]) -> list[bytes | Fault]:
    """Each command of a record as JSON. `look_up` gives a registry's schema, or rejects the id."""
    try:
        if reader := _published().get(data[:HEADER_BYTES]):
            start = HEADER_BYTES
        elif data[0]:
            raise _unpublished(data)
        elif len(data) < _FRAME_BYTES:
            raise Rejected("bad_request", "the record is too short to name a registry's schema")
        else:
            reader = _registered(look_up(int.from_bytes(data[1:_FRAME_BYTES])))
            start = _FRAME_BYTES
        if reader.name == _BATCH:
            return [*map(_batched, reader.read(data, start, _batch_items))]
        if reader.is_array:
            return [*reader.items(data, start)]
        return [reader.command(data, start)]
    except Rejected as error:
        return [Fault(data, error)]


def _batched(data: bytes) -> bytes | Fault:
    try:
        return reader_of(data).command(data, HEADER_BYTES)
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
    return encode({name: fields[name] for name in ("key", "id") if type(fields.get(name)) is str})
