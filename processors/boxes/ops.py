"""Checks ops, and breaks them into changes that each concern one place in the value.

Two changes with the same `cell` overwrite each other, whatever lies between them, so only the later
one matters. That is not so for `inc`, `delete_pair` and `call`, which have no cell.

Beside the changes comes `order`, text that sorts as the ops do: by rank, then by their arguments in
JSON order. It settles ties between events with one timestamp.
"""

import functools
import json
from collections.abc import Callable
from typing import Final, NamedTuple

from msgspec import Struct

from foldbox.schemas import limits, values
from foldbox.schemas.boxes import Kind
from foldbox.schemas.errors import Rejected
from foldbox.schemas.names import clipped, ordered, part
from foldbox.schemas.values import Json, normal

Path = tuple[str, ...]


class Change(Struct, frozen=True, gc=False):
    """`add`, `del`, `inc` and `open` act inside the value at `path`. The others replace it."""

    verb: str
    path: Path
    value: Json = None
    cell: str = ""


class Parsed(Struct, gc=False):
    changes: list[Change] = []
    order: list[str] = []
    kind: Kind | None = None
    """The kind of box that the ops need, if they need one."""
    opaque: bool = False
    """Whether some change depends on the value at its own time."""
    keyed: bool = False
    """Whether some increment has a time and an id of its own."""


def parse(ops: list[Json]) -> Parsed:
    """Take an op, or a list of ops to any depth."""
    parsed = Parsed()
    _parse(parsed, (), ops)
    return parsed


def copied(value: object) -> Json:
    """A value from Python code, made only of JSON's own types. Raises if that would change it."""
    values.check(value)
    try:
        return json.loads(json.dumps(value, ensure_ascii=False).encode())
    except (TypeError, UnicodeError) as error:
        raise Rejected("bad_request", f"this is not a JSON value: {error}") from None


@functools.lru_cache(maxsize=4096)
def place(path: Path) -> str:
    """The beginning of the cell of every change at or below `path`."""
    name = ""
    for field in path:
        name += f".{clipped(part(field))} "
    return name


def reset(verb: str, path: Path, value: Json = None) -> Change:
    return Change(verb, path, value, place(path) + "reset")


def opening(path: Path, kind: Kind) -> Change:
    """Creates an empty set or dict, if nothing is there."""
    return Change("open", path, kind, f"{place(path)}open {kind}")


def as_op(change: Change) -> list[Json]:
    """An op that makes just this change."""
    verb, path, value = change.verb, change.path, change.value
    if verb == "call":
        return within(path, value)
    if verb == "open":
        return within(path, ["union", []] if value == "set" else ["merge", {}])
    if verb == "erase":
        return within(path[:-1], [verb, path[-1]])
    if verb in ("store", "delete_pair"):
        return within(path[:-1], [verb, path[-1], value])
    return within(path, [verb, value])


def within(path: Path, op: list[Json]) -> list[Json]:
    for field in reversed(path):
        op = ["update", field, [op]]
    return op


def _parse(parsed: Parsed, path: Path, op: Json) -> None:
    if type(op) is not list:
        raise Rejected("bad_request", f'an op is a list such as ["add", "tea"], not {op!r}')
    if not op or type(op[0]) is not str:
        for item in op:
            _parse(parsed, path, item)
        return
    if (known := BUILT_IN.get(op[0])) is None:
        parsed.changes.append(Change("call", path, normal(op)))
        parsed.order.append(f"z{ordered(op)}")
        parsed.opaque = True
        return
    rank, kind, lengths, usage, handle = known
    if len(op) not in lengths:
        raise Rejected("bad_request", f"`{op[0]}` is written {usage}, not {op!r}")
    if not path and kind != parsed.kind:
        if parsed.kind:
            cause = f"`{op[0]}` is an op for a {kind}, and those before it are for a {parsed.kind}"
            raise Rejected("wrong_kind", cause)
        parsed.kind = kind
    parsed.order.append(rank)
    handle(parsed, path, op)


def _member(parsed: Parsed, path: Path, op: list[Json]) -> None:
    verb, element = op
    name = ordered(element)
    element = element if type(element) is str else normal(element)
    parsed.changes.append(Change(verb, path, element, f"{place(path)}has {clipped(name)}"))
    parsed.order.append(f"{name}!!")


def _members(parsed: Parsed, path: Path, op: list[Json]) -> None:
    verb = "add" if op[0].endswith("union") else "del"
    elements = {ordered(element): element for element in _typed(op, -1, list, "a list")}
    for name in sorted(elements):
        _member(parsed, path, [verb, elements[name]])
    if not elements:
        parsed.changes.append(opening(path, "set"))
    parsed.order.append("!!")


def _field_members(parsed: Parsed, path: Path, op: list[Json]) -> None:
    _members(parsed, _field(parsed, path, op), op)


def _store(parsed: Parsed, path: Path, op: list[Json]) -> None:
    parsed.changes.append(reset("store", _field(parsed, path, op), normal(op[2])))
    parsed.order.append(f"{ordered(op[2])}!!")


def _erase(parsed: Parsed, path: Path, op: list[Json]) -> None:
    parsed.changes.append(reset("erase", _field(parsed, path, op)))


def _merge(parsed: Parsed, path: Path, op: list[Json]) -> None:
    fields = _typed(op, 1, dict, "an object")
    for name in sorted(fields):
        _store(parsed, path, ["store", name, fields[name]])
    if not fields:
        parsed.changes.append(opening(path, "dict"))
    parsed.order.append("!!")


def _delete_pair(parsed: Parsed, path: Path, op: list[Json]) -> None:
    parsed.changes.append(Change("delete_pair", _field(parsed, path, op), normal(op[2])))
    parsed.order.append(f"{ordered(op[2])}!!")
    parsed.opaque = True


def _update(parsed: Parsed, path: Path, op: list[Json]) -> None:
    _parse(parsed, _field(parsed, path, op), op[2])
    parsed.order.append("!!")


def _inc(parsed: Parsed, path: Path, op: list[Json]) -> None:
    delta = op[1] if type(op[1]) is int else _whole(op, 1)
    parsed.changes.append(Change("inc", path, delta))
    if len(op) == 2:
        parsed.order.append(ordered(delta))
    else:  # the delta is no part of its identity, so that a second delta under one id is noticed
        _whole(op, 2)
        parsed.order.append(ordered([_whole(op, 3), op[4]]))
        parsed.keyed = True


def _field(parsed: Parsed, path: Path, op: list[Json]) -> Path:
    name = _typed(op, 1, str, "text as a field's name")
    path = (*path, name)
    if len("".join(path)) > limits.box_path_chars_max:  # every mark below it repeats the names
        most = limits.box_path_chars_max
        cause = f"a field's name, with those above it, may have {most:,} characters"
        raise Rejected("too_large", cause)
    parsed.order.append(f"~{part(name)}!!")
    return path


def _whole(op: list[Json], index: int) -> int:
    number: int = _typed(normal(op), index, int, "whole numbers, such as cents")
    return number


def _typed(op: list[Json], index: int, kind: type, wanted: str) -> Json:
    if type(op[index]) is not kind:
        raise Rejected("bad_request", f"`{op[0]}` takes {wanted}, not {op[index]!r}")
    return op[index]


class _Op(NamedTuple):
    rank: str
    kind: Kind
    lengths: tuple[int, ...]
    usage: str
    handle: Callable[[Parsed, Path, list[Json]], None]


BUILT_IN: Final = {
    "delete_pair": _Op("a", "dict", (3,), '["delete_pair", field, value]', _delete_pair),
    "erase": _Op("b", "dict", (2,), '["erase", field]', _erase),
    "store": _Op("c", "dict", (3,), '["store", field, value]', _store),
    "add": _Op("d", "set", (2,), '["add", element]', _member),
    "del": _Op("e", "set", (2,), '["del", element]', _member),
    "union": _Op("f", "set", (2,), '["union", elements]', _members),
    "subtract": _Op("g", "set", (2,), '["subtract", elements]', _members),
    "merge": _Op("h", "dict", (2,), '["merge", fields]', _merge),
    "field_subtract": _Op("i", "dict", (3,), '["field_subtract", field, elements]', _field_members),
    "field_union": _Op("j", "dict", (3,), '["field_union", field, elements]', _field_members),
    "update": _Op("k", "dict", (3,), '["update", field, ops]', _update),
    "inc": _Op("l", "counter", (2, 5), '["inc", n] or ["inc", n, age, at, id]', _inc),
}
