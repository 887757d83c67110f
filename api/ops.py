"""The built-in ops of a box, for those who would rather have them type-checked than write lists."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from foldbox.schemas.values import Json

Op: TypeAlias = list[Json]


def add(element: Json) -> Op:
    return ["add", element]


def remove(element: Json) -> Op:
    return ["del", element]


def union(elements: Iterable[Json]) -> Op:
    return ["union", _listed(elements)]


def subtract(elements: Iterable[Json]) -> Op:
    return ["subtract", _listed(elements)]


def store(field: str, value: Json) -> Op:
    return ["store", field, value]


def erase(field: str) -> Op:
    return ["erase", field]


def merge(fields: Mapping[str, Json] | Iterable[tuple[str, Json]]) -> Op:
    """Store each field. Among pairs, the last of a repeated name wins."""
    return ["merge", dict(fields)]


def field_union(field: str, elements: Iterable[Json]) -> Op:
    return ["field_union", field, _listed(elements)]


def field_subtract(field: str, elements: Iterable[Json]) -> Op:
    return ["field_subtract", field, _listed(elements)]


def delete_pair(field: str, value: Json) -> Op:
    """Erase the field only if it has this value at the event's time."""
    return ["delete_pair", field, value]


def update(field: str, *ops: Op) -> Op:
    """Run ops on one field, which is created if it is missing."""
    return ["update", field, list(ops)]


def inc(n: int = 1) -> Op:
    return ["inc", n]


def inc_once(n: int, *, at: int, id: str | int) -> Op:
    """An increment that counts once, however many events carry the same `at` and `id`."""
    return ["inc", n, 0, at, id]


def _listed(elements: Iterable[Json]) -> list[Json]:
    if isinstance(elements, str | bytes):
        raise TypeError(f"expected several elements, not one string; write [{elements!r}]")
    return list(elements)
