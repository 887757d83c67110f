"""Stateboxes."""

from collections.abc import Sequence
from typing import Any

import msgspec

from foldbox.client.arguments import Moment, millis
from foldbox.client.session import Session
from foldbox.handles.base import Handle, Mode, Scope, command, operation
from foldbox.schemas.boxes import (
    BoxExpire,
    BoxMerge,
    BoxModify,
    BoxReplica,
    BoxState,
    BoxTruncate,
    BoxValue,
    Replica,
)
from foldbox.schemas.retention import Retained, StoreRetain
from foldbox.schemas.values import Json
from foldbox.statebox import Statebox


class BoxHandle(Handle[Mode]):
    @command
    def modify(
        self, *ops: Sequence[Json], at: Moment | None = None, id: str | None = None
    ) -> BoxModify:
        """Apply ops as one event. With no `at` it comes after all that the box has seen."""
        return BoxModify(list(ops), millis(at), key=self.key, id=id)

    @command
    def merge(self, replica: Statebox[Any], *, id: str | None = None) -> BoxMerge:
        """Take in all that a replica knows and the box does not. Doing it twice is harmless."""
        return _merging(replica, self.key, id)

    @command
    def truncate(self, n: int, *, id: str | None = None) -> BoxTruncate:
        """Keep the newest `n` events. What arrives at or before the others is then too late."""
        return BoxTruncate(n, key=self.key, id=id)

    @command
    def expire(self, age_ms: int, *, id: str | None = None) -> BoxExpire:
        """Forget the events that are over `age_ms` older than the box's newest timestamp."""
        return BoxExpire(age_ms, key=self.key, id=id)

    @operation
    async def read(self) -> BoxState | None:
        """The `value`, `last_modified` and `conflicts`, or None if there is no box."""
        return await self._session.read(BoxValue(key=self.key))

    @operation
    async def value(self, default: Json = None) -> Json:
        """The value alone. A set is a list in JSON order, and a counter its total."""
        state = await self._session.read(BoxValue(key=self.key))
        return state.value if state else default

    @operation
    async def replica(self) -> Statebox[Json]:
        """The box with its queue, to edit offline. It is empty if there is no box."""
        return await _replica(self._session, self.key)

    @operation
    async def sync(self, replica: Statebox[Any]) -> Statebox[Json]:
        """Send a replica's own edits, and return the replica to carry on with.

        A replica that was read before the key was erased is `Rejected` with `erased`.
        """
        result = await self._session.apply(_merging(replica, self.key, partial=True))
        if result.get("code") == "unknown_origin":
            result = await self._session.apply(_merging(replica, self.key))
        result.check()
        return await _replica(self._session, self.key)


def _merging(
    replica: Statebox[Any], key: str, id: str | None = None, partial: bool = False
) -> BoxMerge:
    if not isinstance(replica, Statebox):
        raise TypeError(
            f"a replica is a Statebox, not a {type(replica).__name__}; make one with "
            "`Statebox.new(value)` or `Statebox.from_json(form)`"
        )
    return BoxMerge(msgspec.convert(replica.to_dict(partial=partial), Replica), key=key, id=id)


async def _replica(session: Session, key: str) -> Statebox[Json]:
    form = await session.read(BoxReplica(key=key))
    return Statebox.from_json(form) if form else Statebox.new(at=0)


class Boxes(Scope[Mode]):
    def box(self, key: str) -> BoxHandle[Mode]:
        """The key's statebox."""
        return BoxHandle(self, key)

    @command
    def retain(
        self,
        table: Retained,
        *,
        queue_max: int | None = None,
        age_ms: int | None = None,
        idle_ms: int | None = None,
    ) -> StoreRetain:
        """Set the standing retention rule for all boxes or all sets. With no limit, lift it."""
        return StoreRetain(table=table, queue_max=queue_max, age_ms=age_ms, idle_ms=idle_ms)
