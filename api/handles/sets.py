"""Last-writer-wins sets."""

from collections.abc import AsyncIterator, Iterator

from foldbox.client.arguments import Moment, millis
from foldbox.handles.base import Async, Blocking, Handle, Mode, Scope, command, iterator, operation
from foldbox.schemas.sets import (
    Bias,
    SetAdd,
    SetContains,
    SetCreate,
    SetExpire,
    SetMembers,
    SetRemove,
)
from foldbox.schemas.values import Json


class SetHandle(Handle[Mode]):
    @command
    def add(self, element: Json, *, at: Moment | None = None, id: str | None = None) -> SetAdd:
        """Put an element in, unless a write later than `at` has taken it out."""
        return SetAdd(element, millis(at), key=self.key, id=id)

    @command
    def remove(
        self, element: Json, *, at: Moment | None = None, id: str | None = None
    ) -> SetRemove:
        """Take an element out, unless a write later than `at` has put it in."""
        return SetRemove(element, millis(at), key=self.key, id=id)

    @command
    def create(self, bias: Bias, *, id: str | None = None) -> SetCreate:
        """Before the first write, choose whether `add` or `remove` wins a tie."""
        return SetCreate(bias, key=self.key, id=id)

    @command
    def expire(self, age_ms: int, *, id: str | None = None) -> SetExpire:
        """Forget the removals that are over `age_ms` older than the set's newest timestamp."""
        return SetExpire(age_ms, key=self.key, id=id)

    @operation
    async def contains(self, element: Json) -> bool:
        """Whether the element is a member, read from one row however large the set."""
        answer = await self._session.read(SetContains(element, key=self.key))
        return bool(answer and answer.member)

    @iterator
    async def members(self) -> AsyncIterator[Json]:
        """The members in JSON order, fetched a page at a time."""
        async for page in self._session.pages(SetMembers(key=self.key)):
            for member in page.members:
                yield member

    def __contains__(self: "SetHandle[Blocking]", element: Json) -> bool:
        if not self._session.blocking:  # a coroutine would pass for True
            raise TypeError("`in` cannot wait; use `await handle.contains(element)`")
        return self.contains(element)

    def __iter__(self: "SetHandle[Blocking]") -> Iterator[Json]:
        if not self._session.blocking:
            raise TypeError("this client is for asyncio; use `async for`")
        return self.members()

    def __aiter__(self: "SetHandle[Async]") -> AsyncIterator[Json]:
        return self.members()


class Sets(Scope[Mode]):
    def set(self, key: str) -> SetHandle[Mode]:
        """The key's last-writer-wins set."""
        return SetHandle(self, key)
