"""Last-writer-wins sets."""

from collections.abc import AsyncIterator

from foldbox.handles.base import Handle, Mode, Scope, command, iterator, operation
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
    def add(self, element: Json, *, at: int | None = None, id: str | None = None) -> SetAdd:
        """Put an element in, unless a write later than `at` has taken it out."""
        return SetAdd(element, at, key=self.key, id=id)

    @command
    def remove(self, element: Json, *, at: int | None = None, id: str | None = None) -> SetRemove:
        """Take an element out, unless a write later than `at` has put it in."""
        return SetRemove(element, at, key=self.key, id=id)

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


class Sets(Scope[Mode]):
    def set(self, key: str) -> SetHandle[Mode]:
        """The key's last-writer-wins set."""
        return SetHandle(self, key)
