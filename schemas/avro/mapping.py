"""The Avro schema of any declared type.

- A struct is a record named `foldbox.<module>.<Class>`. Its name stands for its tag.
- A JSON value is a union of the scalars and `foldbox.Json`, which holds any value as JSON text. So
  is a type that Avro cannot spell, such as a recursive one. No schema is recursive, and therefore
  no input can nest deeply enough to overflow a decoder's stack.
- A field for which "left out" differs from every value, null included, may be `foldbox.Absent`.
- Bounds and choices are left to the JSON checks, so changing one changes no fingerprint.
"""

from inspect import get_annotations
from typing import Any, Final, TypeAlias

import msgspec
from msgspec import NODEFAULT, UNSET, Raw, inspect

Schema: TypeAlias = Any

JSON_TEXT: Final[Schema] = {
    "type": "record",
    "name": "foldbox.Json",
    "doc": "Any JSON value, as JSON text.",
    "fields": [{"name": "text", "type": "string"}],
}
ABSENT: Final[Schema] = {
    "type": "record",
    "name": "foldbox.Absent",
    "doc": "Stands for a field that is left out, where null would be a value.",
    "fields": [],
}
_JSON_VALUE: Final[Schema] = ["null", "boolean", "long", "double", "string", JSON_TEXT]

_SCALARS: Final[dict[type[inspect.Type], str]] = {
    inspect.NoneType: "null",
    inspect.BoolType: "boolean",
    inspect.IntType: "long",
    inspect.FloatType: "double",
    inspect.StrType: "string",
    inspect.BytesType: "string",  # base64, as in JSON
}
_KINDS: Final[dict[type, str]] = {
    type(None): "null",
    bool: "boolean",
    int: "long",
    float: "double",
    str: "string",
    list: "array",
    dict: "map",
}


def name_of(cls: type) -> str:
    return f"foldbox.{cls.__module__.rpartition('.')[2]}.{cls.__name__}"


def kind_of(schema: Schema) -> str:
    """What tells the branches of a union apart: a name, or else a type."""
    return str(schema if isinstance(schema, str) else schema.get("name") or schema["type"])


def kind_for(value: object) -> str:
    """The kind of branch that holds a plain JSON value as it is."""
    return _KINDS[type(value)]


class Mapper:
    """Maps types to schemas, and remembers in `structs` which one each record stands for."""

    def __init__(self) -> None:
        self.structs: dict[str, inspect.StructType] = {}
        self._open: list[type] = []

    def schema(self, declared: Any) -> Schema:
        """A schema that stands alone, with each name defined once."""
        return _define_once(self._map(inspect.type_info(declared)), set())

    def _map(self, kind: inspect.Type) -> Schema:
        match kind:
            case inspect.Metadata():
                return self._map(kind.type)
            case inspect.UnionType():
                return _union([self._map(each) for each in kind.types])
            case inspect.LiteralType():
                return _union([kind_for(value) for value in kind.values])
            case inspect.CollectionType():
                return {"type": "array", "items": self._map(kind.item_type)}
            case inspect.TupleType() if kind.item_types:
                return {"type": "array", "items": _union([*map(self._map, kind.item_types)])}
            case inspect.DictType():
                return {"type": "map", "values": self._map(kind.value_type)}
            case inspect.StructType() if not kind.array_like and kind.cls not in self._open:
                return self._record(kind)
        return _SCALARS.get(type(kind), _JSON_VALUE)

    def _record(self, struct: inspect.StructType) -> Schema:
        self.structs[name := name_of(struct.cls)] = struct
        self._open.append(struct.cls)
        # Inherited fields, such as `key`, come first: a reader of the file looks for them there.
        own = get_annotations(struct.cls)
        fields = [self._field(each) for each in sorted(struct.fields, key=lambda f: f.name in own)]
        self._open.pop()
        summary = " ".join((struct.cls.__doc__ or "").partition("\n\n")[0].split())
        doc = summary if struct.tag is None else f"`{struct.tag}`. {summary}".strip()
        return {"type": "record", "name": name, **({"doc": doc} if doc else {}), "fields": fields}

    def _field(self, field: inspect.Field) -> Schema:
        spelt = {"name": field.encode_name, "type": self._map(field.type)}
        if doc := _describe(field.type):
            spelt["doc"] = doc
        if field.required:
            return spelt
        first, default = _default(field, spelt["type"])  # a default belongs to the first branch
        return spelt | {"type": _union([first, spelt["type"]]), "default": default}


def _default(field: inspect.Field, schema: Schema) -> tuple[Schema, Any]:
    """The branch that holds a field's default, and the default as that branch spells it."""
    value = field.default if field.default_factory is NODEFAULT else field.default_factory()
    if value is NODEFAULT or value is UNSET or isinstance(value, Raw):
        return ABSENT, {}
    plain = msgspec.json.decode(text := msgspec.json.encode(value))
    branches = {kind_of(branch): branch for branch in _branches(schema)}
    if kind_for(plain) in branches and not (plain and isinstance(plain, list | dict)):
        return branches[kind_for(plain)], plain
    if JSON_TEXT["name"] in branches:
        return JSON_TEXT, {"text": text.decode()}
    return ABSENT, {}


def _describe(kind: inspect.Type) -> str:
    match kind:
        case inspect.Metadata():
            return str((kind.extra_json_schema or {}).get("description") or _describe(kind.type))
        case inspect.UnionType():
            return " ".join(filter(None, map(_describe, kind.types)))
        case inspect.LiteralType():
            return f"One of: {', '.join(map(str, kind.values))}"
    return ""


def _branches(schema: Schema) -> list[Schema]:
    return schema if isinstance(schema, list) else [schema]


def _union(schemas: list[Schema]) -> Schema:
    """Avro's unions are flat, and hold one array and one map at most."""
    branches: dict[str, Schema] = {}
    for branch in (branch for schema in schemas for branch in _branches(schema)):
        if branches.setdefault(kind_of(branch), branch) != branch:
            return _JSON_VALUE
    return [*branches.values()] if len(branches) > 1 else branches.popitem()[1]


def _define_once(schema: Schema, defined: set[str]) -> Schema:
    match schema:
        case list():
            return [_define_once(branch, defined) for branch in schema]
        case {"items": items}:
            return schema | {"items": _define_once(items, defined)}
        case {"values": values}:
            return schema | {"values": _define_once(values, defined)}
        case {"name": name} if name in defined:
            return name
        case {"name": name, "fields": fields}:
            defined.add(name)
            fields = [field | {"type": _define_once(field["type"], defined)} for field in fields]
            return schema | {"fields": fields}
    return schema
