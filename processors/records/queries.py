"""Reads of a key's records."""

from foldbox.processors.records import unique
from foldbox.processors.registry import holds, reads
from foldbox.processors.step import View
from foldbox.schemas.names import part
from foldbox.schemas.records import (
    Attributes,
    Counter,
    Counters,
    Entities,
    Entity,
    RecordCounters,
    RecordEntities,
    RecordEntity,
    RecordLookup,
    RecordUniques,
    Uniques,
)


@reads(RecordEntities)
def entities(view: View, query: RecordEntities) -> Entities | None:
    rows, after = view.page(Entity, part(query.prefix), limit=query.limit, after=query.after)
    if not rows and not exists(view):
        return None
    return Entities({row.id: row.attributes for _, row in rows}, after)


@reads(RecordEntity)
def entity(view: View, query: RecordEntity) -> Attributes | None:
    return _with_id(view, query.id)


@reads(RecordLookup)
def lookup(view: View, query: RecordLookup) -> Attributes | None:
    id = unique.holder(view, query.attr, query.value)
    return _with_id(view, id) if id else None


@reads(RecordCounters)
def counters(view: View, query: RecordCounters) -> Counters | None:
    rows, after = view.page(Counter, limit=query.limit, after=query.after)
    if not rows and not exists(view):
        return None
    return Counters({row.name: row.last for _, row in rows}, after)


@reads(RecordUniques)
def uniques(view: View, _: RecordUniques) -> Uniques | None:
    return Uniques(unique.schema_of(view).unique) if exists(view) else None


@holds("records")
def exists(view: View) -> bool:
    return bool(unique.schema_of(view).unique or view.scan(Entity, limit=1))


def _with_id(view: View, id: str) -> Attributes | None:
    row = view.get(Entity, part(id))
    return {"id": id, **row.attributes} if row else None
