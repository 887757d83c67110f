"""State machines, and the graphs that they run."""

import math
import time
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

import msgspec

from foldbox.client.result import Result
from foldbox.handles.base import Handle, Mode, Scope, command, iterator, operation
from foldbox.schemas.errors import Rejected
from foldbox.schemas.graphs import (
    Graph,
    GraphDefine,
    GraphGet,
    GraphList,
    GraphRemove,
    GraphSummary,
)
from foldbox.schemas.machines import (
    LIVE,
    MachineAbort,
    MachineDetails,
    MachineExpire,
    MachineGet,
    MachineInspect,
    MachineLaunch,
    MachineMigrate,
    MachineRemove,
    MachineResume,
    MachineSearch,
    MachineState,
    MachineSummary,
    MachineTrigger,
    MachineWait,
    Status,
)
from foldbox.schemas.values import Json

_POLL_SECONDS_MAX = 1.0  # a worker that is stopping lets its requests finish


class GraphHandle(Handle[Mode]):
    @command
    def define(self, source: str | Path, *, id: str | None = None) -> GraphDefine:
        """Make this text, or file, the current version. The result has `version` and `warnings`."""
        if isinstance(source, Path):
            source = source.read_text("utf-8-sig")
        return GraphDefine(source, key=self.key, id=id)

    @operation
    async def remove(self, *, id: str | None = None) -> Result:
        """Delete every version. Raises `Rejected` while a machine of it is active or failed."""
        # The graph's own partition hears of a launch elsewhere a moment late. A search does not.
        for status in LIVE:
            search = MachineSearch(graph=self.key, status=status, limit=1)
            async for page in self._session.json_pages(search):
                if found := page[search.field]:
                    cause = f"the machine {found[0]['key']!r} is {status} on the graph {self.key!r}"
                    raise Rejected("in_use", cause)
        return (await self._session.apply(GraphRemove(key=self.key, id=id))).check()

    @operation
    async def get(self, version: int | None = None) -> Graph | None:
        """A version's source, states and drawing, by default the current one's."""
        return await self._session.read(GraphGet(version, key=self.key))


class MachineHandle(Handle[Mode]):
    @command
    def launch(
        self,
        graph: str,
        ctx: Mapping[str, Json] | None = None,
        *,
        version: int | None = None,
        expire_ms: int | None = None,
        id: str | None = None,
    ) -> MachineLaunch:
        """Start a machine, unless the key has one of that graph already."""
        return MachineLaunch(graph, version, dict(ctx or {}), expire_ms, key=self.key, id=id)

    @command
    def trigger(self, name: str, payload: Json = None, *, id: str | None = None) -> MachineTrigger:
        """Send a trigger. The result has the `state` and `status` reached, or says `queued`."""
        return MachineTrigger(name, payload, key=self.key, id=id)

    @command
    def abort(self, *, id: str | None = None) -> MachineAbort:
        """End an active machine for good. Its data stays readable."""
        return MachineAbort(key=self.key, id=id)

    @command
    def migrate(
        self, version: int | None = None, *, state: str | None = None, id: str | None = None
    ) -> MachineMigrate:
        """Move to another version, by default the current. No hooks run."""
        return MachineMigrate(version, state, key=self.key, id=id)

    @command
    def resume(self, *, reenter: bool = False, id: str | None = None) -> MachineResume:
        """Restart a failed machine, and its failed call. `reenter` runs the enter hooks instead."""
        return MachineResume(reenter, key=self.key, id=id)

    @command
    def expire(self, age_ms: int, *, id: str | None = None) -> MachineExpire:
        """Have the machine removed once it has been finished or aborted for `age_ms`."""
        return MachineExpire(age_ms, key=self.key, id=id)

    @command
    def remove(self, *, id: str | None = None) -> MachineRemove:
        """Delete a machine that is not active."""
        return MachineRemove(key=self.key, id=id)

    @operation
    async def get(self) -> MachineState | None:
        """The machine's state, status and data."""
        return await self._session.read(MachineGet(key=self.key))

    @operation
    async def details(self) -> MachineDetails | None:
        """The same with its timers, its pending calls and the length of its inbox."""
        return await self._session.read(MachineInspect(key=self.key))

    @operation
    async def wait(self, *states: str, seconds: float = 60) -> MachineState:
        """The machine once it is in one of `states` or is not active. Raises `TimeoutError`.

        A state that the machine only passes through may be missed.
        """
        if not all(isinstance(state, str) for state in states):
            raise TypeError('`wait` takes names of states, as in wait("paid", "sent", seconds=5)')
        deadline = time.monotonic() + seconds
        while True:
            left = max(0, min(deadline - time.monotonic(), _POLL_SECONDS_MAX))
            poll = MachineWait(list(states), key=self.key, wait_ms=math.ceil(left * 1000))
            if (machine := await self._session.read(poll)) and poll.is_over(machine):
                return machine
            if time.monotonic() >= deadline:
                found = f"is still in {machine.state!r}" if machine else "does not exist"
                raise TimeoutError(f"after {seconds} s, the machine {self.key!r} {found}")


class Machines(Scope[Mode]):
    def graph(self, name: str) -> GraphHandle[Mode]:
        """The graph of that name."""
        return GraphHandle(self, name)

    def machine(self, key: str) -> MachineHandle[Mode]:
        """The key's state machine."""
        return MachineHandle(self, key)

    @iterator
    async def graphs(self, prefix: str = "") -> AsyncIterator[GraphSummary]:
        """The graphs by name, each with its current version."""
        async for item in self._session.survey(GraphList(prefix)):
            yield msgspec.convert(item, GraphSummary)

    @iterator
    async def machines(
        self,
        graph: str | None = None,
        *,
        version: int | None = None,
        state: str | None = None,
        status: Status | None = None,
        before: int | None = None,
    ) -> AsyncIterator[MachineSummary]:
        """The machines that match. With `before`, those in their state since before that time."""
        async for item in self._session.survey(
            MachineSearch(graph, version, state, status, before)
        ):
            yield msgspec.convert(item, MachineSummary)
