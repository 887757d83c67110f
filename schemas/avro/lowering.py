"""From a JSON value, to what fastavro writes under one of Foldbox's own schemas.

Each union's branch is named outright: left to choose, fastavro tries every one in turn.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import msgspec
from msgspec import inspect

from foldbox.schemas.avro.mapping import JSON_TEXT, Schema, kind_for, kind_of

Lower: TypeAlias = Callable[[Any], Any]


class Lowerer:
    """Compiles one schema."""

    def __init__(self, structs: Mapping[str, inspect.StructType]) -> None:
        self._structs = structs
        self._named: dict[str, Lower] = {}

    def compile(self, schema: Schema) -> Lower:
        match schema:
            case list():
                return self._union({kind_of(branch): self.compile(branch) for branch in schema})
            case {"items": items}:
                item = self.compile(items)
                return lambda value: [*map(item, value)]
            case {"values": items}:
                item = self.compile(items)
                return lambda value: {name: item(value[name]) for name in value}
            case {"name": name}:
                lower = _json_text if name == JSON_TEXT["name"] else self._record(schema["fields"])
                return self._named.setdefault(name, lower)
        return self._named.get(schema, _same)

    def _record(self, fields: list[Schema]) -> Lower:
        plan = [(field["name"], self.compile(field["type"]), _default(field)) for field in fields]
        return lambda value: {
            name: lower(value[name]) if name in value else default for name, lower, default in plan
        }

    def _union(self, branches: dict[str, Lower]) -> Lower:
        structs = [(name, self._structs[name]) for name in branches if name in self._structs]
        otherwise = JSON_TEXT["name"] if JSON_TEXT["name"] in branches else "double"

        def lower(value: Any) -> tuple[str, Any]:
            kind = kind_for(value)
            if kind not in branches:
                kind = _struct_for(value, structs) or otherwise
            return kind, branches[kind](value)

        return lower


def _struct_for(value: Any, structs: list[tuple[str, inspect.StructType]]) -> str | None:
    for name, struct in structs if isinstance(value, dict) else ():
        if struct.tag_field is None or value.get(struct.tag_field) == struct.tag:
            return name
    return None


def _default(field: Schema) -> Any:
    default = field.get("default")
    return (kind_of(field["type"][0]), default) if isinstance(field["type"], list) else default


def _json_text(value: Any) -> dict[str, str]:
    return {"text": msgspec.json.encode(value).decode()}


def _same(value: Any) -> Any:
    return value
