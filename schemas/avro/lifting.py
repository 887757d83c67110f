"""From what fastavro read under a writer's schema, to the JSON that it stands for.

Fields are resolved by name, as Avro's rules have it: one that the writer lacks takes its default,
and one that only the writer knows is dropped. The exception is a near miss of a field that the
writer lacks. That is kept, so that it is refused by name rather than silently lost.

A writer's schema is refused if a few bytes could stand for a great many values under it.
"""

import difflib
from collections.abc import Callable, Mapping
from typing import Any, Final, TypeAlias

import msgspec
from msgspec import UNSET, Raw, inspect

from foldbox.schemas import values
from foldbox.schemas.avro.mapping import ABSENT, JSON_TEXT, Schema, kind_of
from foldbox.schemas.errors import Rejected
from foldbox.schemas.splitting import may_overflow

Lift: TypeAlias = Callable[[Any], Any]

_RECORDS_NESTED_MAX: Final = 4
_FIELD_NAME_CHARS_MAX: Final = 100
_PLAIN: Final = frozenset({str, int, bool, type(None)})
_check_json = msgspec.json.Decoder(Raw).decode


class Lifter:
    """Compiles one schema, which must be in canonical form. Raises `ValueError` to refuse it."""

    def __init__(self, structs: Mapping[str, inspect.StructType]) -> None:
        self._structs = structs
        self._named: dict[str, Lift] = {}
        self._nesting: dict[str, int] = {}
        self._weightless = {"null"}

    def compile(self, schema: Schema) -> Lift:
        match schema:
            case list():
                return self._union(schema)
            case {"type": "array", "items": items}:
                item = self._weighty(items)
                return _same if item is _same else lambda found: [*map(item, found)]
            case {"type": "map", "values": items}:
                item = self.compile(items)
                return _same if item is _same else lambda found: {n: item(found[n]) for n in found}
            case {"name": name}:
                lift = self._named[name] = self._define(schema)
                return lift
            case "float" | "double":
                return _finite
            case "bytes":
                return bytes.decode
            case "null" | "boolean" | "int" | "long" | "string":
                return _same
        if schema not in self._named:
            raise ValueError(f"`{schema}` is recursive; send nested values as `foldbox.Json`")
        return self._named[schema]

    def _weighty(self, schema: Schema) -> Lift:
        lift = self.compile(schema)
        if not isinstance(schema, list) and kind_of(schema) in self._weightless:
            raise ValueError(f"`{kind_of(schema)}` takes no bytes, so it must be in a union")
        return lift

    def _union(self, branches: list[Schema]) -> Lift:
        lifts = {kind_of(branch): self.compile(branch) for branch in branches}
        if all(lift is _same for lift in lifts.values()) and not lifts.keys() & self._named:
            return _same
        unnamed: dict[type, Lift] = {float: _finite, bytes: bytes.decode}
        unnamed |= {list: lifts.get("array", _same), dict: lifts.get("map", _same)}

        def lift(found: Any) -> Any:
            if type(found) is tuple:
                return lifts[found[0]](found[1])
            return unnamed.get(type(found), _same)(found)

        return lift

    def _define(self, schema: Schema) -> Lift:
        name, fields = schema["name"], schema.get("fields")
        if fields == [] or schema.get("size") == 0:
            self._weightless.add(name)
        if fields is None:
            return bytes.decode if schema["type"] == "fixed" else _same
        lifts = {field["name"]: self._weighty(field["type"]) for field in fields}
        inner = (kind_of(field["type"]) for field in fields if not isinstance(field["type"], list))
        self._nesting[name] = 1 + max((self._nesting.get(kind, 0) for kind in inner), default=0)
        if self._nesting[name] > _RECORDS_NESTED_MAX:
            raise ValueError(f"`{name}` nests more than {_RECORDS_NESTED_MAX} records directly")
        if any(len(field) > _FIELD_NAME_CHARS_MAX for field in lifts):
            raise ValueError(f"`{name}` has a field name over {_FIELD_NAME_CHARS_MAX} characters")
        if name == JSON_TEXT["name"]:
            return _json_text
        if name == ABSENT["name"]:
            return lambda _: UNSET
        return _record(lifts, self._structs.get(name) or self._structs.get(name.split(".")[-1]))


def _record(lifts: dict[str, Lift], struct: inspect.StructType | None) -> Lift:
    """A record that stands for no struct is a plain object."""
    dropped = _strangers(lifts, struct) if struct else []
    lifted = [
        (name, how) for name, how in lifts.items() if how is not _same and name not in dropped
    ]
    tag = {struct.tag_field: struct.tag} if struct and struct.tag_field else {}
    # Avro spells out every default. JSON leaves them out, and a retry in either must look the same.
    defaults = [
        (field.encode_name, field.default)
        for field in (struct.fields if struct else ())
        if field.encode_name in lifts and type(field.default) in (str, int, float)
    ]

    def lift_record(found: dict[str, Any]) -> dict[str, Any]:
        fields = {**tag, **found}
        for name in dropped:
            del fields[name]
        for name, lift in lifted:
            if type(fields[name]) not in _PLAIN:
                fields[name] = lift(fields[name])
                if fields[name] is UNSET:
                    del fields[name]
        for name, default in defaults:
            if type(fields.get(name)) is type(default) and fields[name] == default:
                del fields[name]
        return fields

    return lift_record


def _strangers(written: Mapping[str, Lift], struct: inspect.StructType) -> list[str]:
    known = {field.encode_name for field in struct.fields}
    lacking = known - written.keys()
    return [
        name
        for name in written.keys() - known - {struct.tag_field}
        if not difflib.get_close_matches(name.lower(), lacking, cutoff=0.8)
    ]


def _json_text(found: dict[str, str]) -> Raw:
    """Text that is not exactly one value could otherwise add fields to the object around it."""
    if may_overflow(text := found["text"].encode()):
        raise Rejected("too_deep", values.TOO_DEEP)
    try:
        return _check_json(text)
    except msgspec.DecodeError as error:
        cause = f"the text of a `foldbox.Json` must be one JSON value, with no NaN: {error}"
        raise Rejected("bad_request", cause) from None


def _finite(found: float) -> float:
    values.check(found)  # the encoder would write NaN as null
    return found


def _same(found: Any) -> Any:
    return found
