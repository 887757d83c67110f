"""Records."""

import copy
import random
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Any, Final

import msgspec

from foldbox.client.session import Session
from foldbox.handles.base import Handle, Mode, Scope, command, iterator, operation
from foldbox.schemas import values
from foldbox.schemas.errors import Rejected
from foldbox.schemas.records import (
    Attributes,
    Cas,
    Draw,
    Expect,
    Jii,
    Operation,
    Put,
    RecordCounters,
    RecordEntities,
    RecordEntity,
    RecordLookup,
    RecordOp,
    RecordTransact,
    RecordUnique,
    Ref,
    Sac,
    Unset,
)
from foldbox.schemas.values import Json

Change = Callable[[Attributes], Mapping[str, Json]]

ATTEMPTS_DEFAULT: Final = 100
_FIRST_PAUSE_SECONDS: Final = 0.002
_PAUSE_SECONDS_MAX: Final = 0.5


class RecordsHandle(Handle[Mode]):
    """Where a command takes `id`, that is the request's id. An entity is named by `ref`."""

    @command
    def transact(
        self, ops: Iterable[Operation | Mapping[str, Any]], *, id: str | None = None
    ) -> RecordTransact:
        """Apply operations wholly or not at all. Each reads the state from before them all."""
        if isinstance(ops, RecordOp | Mapping):
            raise TypeError("`transact` takes a list of operations, not one")
        # Checking the command encodes it, which turns the dicts in it into operations.
        mixed: list[Any] = [op if isinstance(op, RecordOp) else dict(op) for op in ops]
        return RecordTransact(mixed, key=self.key, id=id)

    @command
    def put(
        self, ref: str, attributes: Mapping[str, Json], *, id: str | None = None
    ) -> RecordTransact:
        """Make the entity with the id `ref`, or merge attributes into it. None drops one."""
        return RecordTransact([Put(ref, dict(attributes))], key=self.key, id=id)

    @command
    def unset(self, ref: Ref, attr: str, *, id: str | None = None) -> RecordTransact:
        """Drop an attribute."""
        return RecordTransact([Unset(ref, attr)], key=self.key, id=id)

    @command
    def cas(
        self,
        ref: Ref,
        attr: str,
        old: Json,
        new: Json,
        *,
        sha: str | None = None,
        create: bool = False,
        id: str | None = None,
    ) -> RecordTransact:
        """Swap `old` for `new`. With a `sha`, a repeat is a duplicate rather than a conflict."""
        return RecordTransact([Cas(ref, attr, old, new, sha, create)], key=self.key, id=id)

    @command
    def sac(self, ref: Ref, attr: str, value: Json, *, id: str | None = None) -> RecordTransact:
        """Set an attribute. The outcome is `no_change` if it has that value already."""
        return RecordTransact([Sac(ref, attr, value)], key=self.key, id=id)

    @command
    def jii(self, ref: Ref, attr: str, *, id: str | None = None) -> RecordTransact:
        """Add one to an integer attribute."""
        return RecordTransact([Jii(ref, attr)], key=self.key, id=id)

    @command
    def counter(self, name: str, ref: Ref, attr: str, *, id: str | None = None) -> RecordTransact:
        """Write the next number of a gapless sequence to an entity. The result has `numbers`."""
        return RecordTransact([Draw(name, ref, attr)], key=self.key, id=id)

    @command
    def unique(self, attr: str, unique: bool = True, *, id: str | None = None) -> RecordUnique:
        """Declare that no two entities share a value of `attr`, so that a value can name one."""
        return RecordUnique(attr, unique, key=self.key, id=id)

    @operation
    async def get(self, ref: Ref) -> Attributes | None:
        """The `id` and attributes of the entity with this id, or this `{attr: value}`."""
        if not isinstance(ref, dict):
            return await self._session.read(RecordEntity(ref, key=self.key))
        if len(ref) != 1:
            raise Rejected("bad_request", "a ref is an id, or one unique attribute with its value")
        ((attr, value),) = ref.items()
        return await self._session.read(RecordLookup(attr, value, key=self.key))

    @iterator
    async def entities(self, prefix: str = "") -> AsyncIterator[Attributes]:
        """Each entity whose id starts with `prefix`, in order of id, fetched a page at a time."""
        async for page in self._session.pages(RecordEntities(prefix, key=self.key)):
            for id, attributes in page.entities.items():
                yield {"id": id, **attributes}

    @operation
    async def counters(self) -> dict[str, int]:
        """The last number drawn from each sequence."""
        pages = self._session.pages(RecordCounters(key=self.key))
        return {name: last async for page in pages for name, last in page.counters.items()}


class Records(Scope[Mode]):
    def records(self, key: str) -> RecordsHandle[Mode]:
        """The key's entities and counters."""
        return RecordsHandle(self, key)

    @operation
    async def update(
        self,
        key: str,
        id: str,
        function: Change,
        *,
        default: Mapping[str, Json] | None = None,
        attempts: int = ATTEMPTS_DEFAULT,
    ) -> Attributes:
        """Replace an entity's attributes with `function(attributes)`, and return what was stored.

        If anyone changes the entity in between, `function` runs again on what they left, so it
        should have no side effects. After so many `attempts` this raises `Conflict`. A missing
        entity starts from `default`, and without one is `not_found`.
        """
        pause = _FIRST_PAUSE_SECONDS
        while True:
            swap = await _plan_swap(self._session, key, id, function, default)
            result = await self._session.apply(swap)
            if result.outcome != "conflict" or (attempts := attempts - 1) <= 0:
                stored: Attributes = result.check().entities[id]
                return stored
            await self._session.pause(random.uniform(0, pause))
            pause = min(2 * pause, _PAUSE_SECONDS_MAX)


async def _plan_swap(
    session: Session, key: str, id: str, function: Change, default: Mapping[str, Json] | None
) -> RecordTransact:
    old = await session.read(RecordEntity(id, key=key))
    if old is not None:
        del old["id"]
        new = function(msgspec.to_builtins(old))  # a deep copy, and a quick one
    elif default is not None:
        new = function(copy.deepcopy(dict(default)))
    else:
        raise Rejected("not_found", f"{key!r} has no entity {id!r}; pass a `default` to make one")
    if not isinstance(new, Mapping):
        raise TypeError(f"the function must return the new attributes, not {type(new).__name__}")
    return RecordTransact([Expect(id, old), Put(id, _changes(old or {}, dict(new)))], key=key)


def _changes(old: Attributes, new: Attributes) -> Attributes:
    values.check(new)
    written = dict.fromkeys(old) | new
    return {attr: to for attr, to in written.items() if not values.same(to, old.get(attr))}
