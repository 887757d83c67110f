"""What clients, publishers and views share. Each is what it does, plus one of the last two here."""

from collections.abc import Generator, Iterable
from typing import Any, ClassVar, Self

from foldbox.client.arguments import AnyCommand
from foldbox.client.result import Result
from foldbox.handles.base import Async, Blocking, Mode, Scope, operation
from foldbox.handles.tables import Tables


class Connection(Scope[Mode]):
    """The owner of a session."""

    _blocking: ClassVar[bool]

    @operation
    async def close(self) -> None:
        """Let go of the folder or the connections. What was acknowledged is safe without this."""
        await self._session.close()


class Writer(Tables[Mode], Connection[Mode]):
    @operation
    async def apply(self, command: AnyCommand) -> Result:
        """Send a dict or a draft. Every outcome is returned: look at `ok`, or call `check()`."""
        return await self._session.apply(command)

    @operation
    async def batch(self, commands: Iterable[AnyCommand]) -> list[Result]:
        """Like `apply`, for many at once. Each stands alone; those on one key keep their order."""
        return await self._session.batch(commands)


class BlockingConnection(Connection[Blocking]):
    """Open from the start, and closed at the end of a `with`."""

    _blocking = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncConnection(Connection[Async]):
    """Opened by `await` or by `async with`, which also closes it."""

    _blocking = False

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await self._session.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
