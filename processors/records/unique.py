"""Unique attributes: an index with a row for each value that an entity holds.

- A declaration indexes one page of entities at once. If that is all of them, its verdict is final.
- Otherwise it is `building` while a sweep indexes the rest. Writes keep the index up meanwhile,
  but are checked only against what it has so far, so nothing may be looked up in it yet.
- If the sweep meets a value twice, the declaration has `failed`, and binds nobody.
- Each declaration numbers its index afresh, so rows that still await deletion never count.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from foldbox.processors.registry import folds
from foldbox.processors.step import Step, View
from foldbox.schemas import limits
from foldbox.schemas.base import APPLIED, NO_CHANGE, Verdict
from foldbox.schemas.codec import encode
from foldbox.schemas.errors import Rejected
from foldbox.schemas.names import clipped, number, ordered, part
from foldbox.schemas.records import (
    Attributes,
    Declared,
    Entity,
    IndexBuild,
    IndexDrop,
    RecordSchema,
    RecordUnique,
    Unique,
    UniqueValue,
)
from foldbox.schemas.values import Json, same


def holder(view: View, attr: str, value: Json) -> str | None:
    """The id of the entity that has this value of a unique attribute. `id` counts as one."""
    if value is None:
        raise Rejected("null_value", f"null means absent, so no entity has it as its `{attr}`")
    if attr == "id":
        if type(value) is not str or not 0 < len(value) <= limits.id_chars_max:
            cause = f"an entity's id is text of 1 to {limits.id_chars_max} characters"
            raise Rejected("bad_request", cause)
        return value
    declared = schema_of(view).unique.get(attr)
    if declared is None:
        cause = f"`{attr}` names no entity until `record.unique` declares it for this key"
        raise Rejected("not_unique", cause)
    if declared.status == "failed":
        raise Rejected("not_unique", f"the declaration of `{attr}` failed: {declared.message}")
    if declared.status == "building":
        raise Rejected("not_ready", f"`{attr}` is still being indexed; ask again shortly")
    taken = view.get(UniqueValue, _name(attr, declared.index, value))
    return taken.id if taken else None


def schema_of(view: View) -> RecordSchema:
    return view.get(RecordSchema) or RecordSchema()


def reindex(step: Step, schema: RecordSchema, changes: list[tuple[Entity, Attributes]]) -> None:
    """Follow writes to entities. All values are freed before any is taken, so two may swap."""
    for attr, declared in schema.unique.items():
        if declared.status == "failed":
            continue
        written = [(entity, writes[attr]) for entity, writes in changes if attr in writes]
        for entity, value in written:
            old = entity.attributes.get(attr)
            if old is not None and not same(old, value):
                _release(step, _name(attr, declared.index, old), entity.id)
        _claim(step, attr, declared.index, [(entity.id, value) for entity, value in written])


@folds(RecordUnique)
def declare(step: Step, command: RecordUnique) -> Verdict:
    attr, schema = command.attr, schema_of(step)
    if attr == "id":
        raise Rejected("bad_request", "`id` is always unique")
    if not command.unique:
        return _withdraw(step, schema, attr)
    declared = schema.unique.get(attr)
    if declared and declared.status != "failed":
        return Declared(outcome="no_change", status=declared.status)
    if not declared and len(schema.unique) >= limits.unique_attributes_max:
        cause = f"a key can have at most {limits.unique_attributes_max} unique attributes"
        raise Rejected("too_large", cause)
    schema.indexes += 1
    finished = _index_page(step, IndexBuild(attr, schema.indexes, key=step.key))
    declared = schema.unique[attr] = Unique(schema.indexes, "ready" if finished else "building")
    step.put(schema)
    return Declared(outcome="applied", status=declared.status)


@folds(IndexBuild)
def build(step: Step, job: IndexBuild) -> Verdict:
    schema = schema_of(step)
    declared = schema.unique.get(job.attr)
    if declared is None or declared.index != job.index:
        return NO_CHANGE
    try:
        if not _index_page(step, job):
            return APPLIED
        declared.status = "ready"
    except Rejected as violation:
        declared.status, declared.message = "failed", violation.message
        step.later(IndexDrop(job.attr, job.index, key=step.key))
    step.put(schema)
    return APPLIED


@folds(IndexDrop)
def drop(step: Step, job: IndexDrop) -> Verdict:
    prefix = _prefix(job.attr, job.index)
    rows, after = step.page(UniqueValue, prefix, limit=limits.sweep_rows_max, after=job.after)
    for name, _ in rows:
        step.delete(UniqueValue, name)
    if after is not None:
        step.later(replace(job, after=after))
    return APPLIED


def _withdraw(step: Step, schema: RecordSchema, attr: str) -> Verdict:
    declared = schema.unique.pop(attr, None)
    if declared is None:
        return NO_CHANGE
    step.put(schema)
    return drop(step, IndexDrop(attr, declared.index, key=step.key))


def _index_page(step: Step, job: IndexBuild) -> bool:
    """Index a page of entities, and say whether it was the last."""
    rows, after = step.page(Entity, limit=limits.sweep_rows_max, after=job.after)
    _claim(step, job.attr, job.index, [(row.id, row.attributes.get(job.attr)) for _, row in rows])
    if after is not None:
        step.later(replace(job, after=after))
    return after is None


def _claim(step: Step, attr: str, index: int, values: Iterable[tuple[str, Json]]) -> None:
    for id, value in values:
        if value is None:
            continue
        taken = step.get(UniqueValue, name := _name(attr, index, value))
        if taken is None:
            step.put(UniqueValue(id), name)
        elif taken.id != id:
            cause = f"{taken.id!r} and {id!r} cannot share the `{attr}` {encode(value).decode()}"
            raise Rejected("unique_violation", cause)


def _release(step: Step, name: str, id: str) -> None:
    """While an index is building, an entity's value may be on record as another's."""
    taken = step.get(UniqueValue, name)
    if taken and taken.id == id:
        step.delete(UniqueValue, name)


def _name(attr: str, index: int, value: Json) -> str:
    return _prefix(attr, index) + clipped(ordered(value))


def _prefix(attr: str, index: int) -> str:
    return f"{part(attr)} {number(index)} "
