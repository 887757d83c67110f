"""From a writer's schema, to a function that reads Avro as the JSON value that it stands for.

Fields are resolved by name, as Avro's rules have it: one that the writer lacks takes its default,
and one that only the writer knows is dropped. The exception is a near miss of a field that the
writer lacks. That is kept, so that it is refused by name rather than silently lost.

A value that JSON cannot hold is read as the exception that says why, and `encode` raises that. So
reading goes on past it, and it spoils neither a later command nor, if it is dropped, its own.

A writer's schema is refused if a few bytes could stand for a great many values under it.
"""

import difflib
import operator
from collections.abc import Mapping
from typing import Final, NoReturn

import msgspec
from msgspec import UNSET, Raw, inspect

from foldbox.schemas import values
from foldbox.schemas.avro import binary
from foldbox.schemas.avro.binary import Decode, then
from foldbox.schemas.avro.mapping import ABSENT, JSON_TEXT, Schema, kind_of
from foldbox.schemas.errors import Rejected

_RECORDS_NESTED_MAX: Final = 4
_FIELD_NAME_CHARS_MAX: Final = 100
_check_json = msgspec.json.Decoder(Raw).decode


class Compiler:
    """Compiles one schema, which must be in canonical form. Raises `ValueError` to refuse it."""

    def __init__(self, structs: Mapping[str, inspect.StructType]) -> None:
        self._structs = structs
        self._named: dict[str, Decode] = {}
        self._nesting: dict[str, int] = {}
        self._weightless = {"null"}

    def compile(self, schema: Schema) -> Decode:
        match schema:
            case list() if any(isinstance(branch, list) for branch in schema):
                raise ValueError("a union may not hold another directly")
            case list():
                return binary.Union([*map(self.compile, schema)])
            case {"type": "array", "items": items}:
                return binary.array(self._weighty(items))
            case {"type": "map", "values": items}:
                return binary.mapping(self.compile(items))
            case {"name": name}:
                decode = self._named[name] = self._define(schema)
                return decode
        if known := _PRIMITIVES.get(schema) or self._named.get(schema):
            return known
        raise ValueError(f"`{schema}` is recursive; send nested values as `foldbox.Json`")

    def _weighty(self, schema: Schema) -> Decode:
        decode = self.compile(schema)
        if not isinstance(schema, list) and kind_of(schema) in self._weightless:
            raise ValueError(f"`{kind_of(schema)}` takes no bytes, so it must be in a union")
        return decode

    def _define(self, schema: Schema) -> Decode:
        name, fields = schema["name"], schema.get("fields")
        if fields == [] or schema.get("size") == 0:
            self._weightless.add(name)
        if schema["type"] == "fixed":
            return then(binary.fixed(operator.index(schema["size"])), _text)
        if fields is None:
            return binary.enum(schema["symbols"])
        written = {field["name"]: self._weighty(field["type"]) for field in fields}
        inner = (kind_of(field["type"]) for field in fields if not isinstance(field["type"], list))
        self._nesting[name] = 1 + max((self._nesting.get(kind, 0) for kind in inner), default=0)
        if self._nesting[name] > _RECORDS_NESTED_MAX:
            raise ValueError(f"`{name}` nests more than {_RECORDS_NESTED_MAX} records directly")
        if any(len(field) > _FIELD_NAME_CHARS_MAX for field in written):
            raise ValueError(f"`{name}` has a field name over {_FIELD_NAME_CHARS_MAX} characters")
        if len(written) < len(fields):
            raise ValueError(f"`{name}` has two fields of one name")
        if name == JSON_TEXT["name"]:
            return then(binary.record(written, {}), _json_text)
        if name == ABSENT["name"]:
            return _dropped(binary.record(written, {}))
        return _record(written, self._structs.get(name) or self._structs.get(name.split(".")[-1]))


def _record(written: dict[str, Decode], struct: inspect.StructType | None) -> Decode:
    """A record that stands for no struct is a plain object."""
    if struct is None:
        return binary.record(written, {})
    strangers = {name: _dropped(written[name]) for name in _strangers(written, struct)}
    defaulted = {
        field.encode_name: _unless(field.default, written[field.encode_name])
        for field in struct.fields
        if field.encode_name in written and type(field.default) in (str, int, float)
    }
    tag = {struct.tag_field: struct.tag} if struct.tag_field else {}
    return binary.record(written | strangers | defaulted, tag)


def _strangers(written: Mapping[str, Decode], struct: inspect.StructType) -> list[str]:
    known = {field.encode_name for field in struct.fields}
    lacking = known - written.keys()
    return [
        name
        for name in written.keys() - known - {struct.tag_field}
        if not difflib.get_close_matches(name.lower(), lacking, cutoff=0.8)
    ]


def _dropped(decode: Decode) -> Decode:
    return then(decode, lambda _: UNSET)


def _unless(default: object, decode: Decode) -> Decode:
    """Avro spells out a default. JSON leaves it out, and a retry in either must look the same."""
    kind = type(default)
    return then(decode, lambda found: UNSET if type(found) is kind and found == default else found)


def _json_text(found: dict[str, str]) -> Raw | Exception:
    """Text that is not exactly one value could otherwise add fields to the object around it."""
    try:
        return _check_json(found["text"].encode())
    except msgspec.DecodeError as error:
        cause = f"the text of a `foldbox.Json` must be one JSON value, with no NaN: {error}"
        return Rejected("bad_request", cause)
    except RecursionError:
        return Rejected("too_deep", values.TOO_DEEP)
    except (AttributeError, KeyError):
        return TypeError("the writer's `foldbox.Json` has no text")


def _finite(found: float) -> float | Exception:
    try:
        values.check(found)  # the encoder would write NaN as null
    except Rejected as error:
        return error.with_traceback(None)
    return found


def _text(found: bytes) -> str | Exception:
    try:
        return found.decode()
    except UnicodeError:
        return TypeError("bytes are not UTF-8")


def _refuse(value: object) -> NoReturn:
    raise value if isinstance(value, Exception) else TypeError(f"JSON has no {value!r}")


encode: Final = msgspec.json.Encoder(enc_hook=_refuse).encode
"""The JSON of what was read. Raises `Rejected` where the cause has a message of its own."""

_PRIMITIVES: Final[dict[str, Decode]] = {
    "null": binary.null,
    "boolean": binary.boolean,
    "int": binary.long,
    "long": binary.long,
    "float": then(binary.real("<f"), _finite),
    "double": then(binary.real("<d"), _finite),
    "string": binary.string,
    "bytes": then(binary.sized, _text),
}
