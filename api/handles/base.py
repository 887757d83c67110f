"""How a handle is written once, and serves blocking code, asyncio and drafts with exact types.

| Decorator    | Written as               | `Blocking` | `Async`         | `Draft`     |
|--------------|--------------------------|------------|-----------------|-------------|
| `@command`   | returns a `Command`      | `Result`   | awaits `Result` | the command |
| `@operation` | coroutine that gives `T` | `T`        | awaits `T`      |             |
| `@iterator`  | async generator of `T`   | `Iterator` | `AsyncIterator` |             |

A `@command` raises `Rejected` or `Conflict` rather than return them. The other two may await
`self._session` and nothing else, not even each other: see `foldbox.client.session`.
"""

import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from foldbox.client.result import Result
from foldbox.client.session import Session
from foldbox.schemas.base import Command


class Blocking:
    """The mode of `connect`: calls return their answers."""


class Async:
    """The mode of `connect_async`: calls are awaited."""


class Draft:
    """The mode of `draft`: calls return their commands, unsent."""


Mode = TypeVar("Mode", Blocking, Async, Draft)
P = ParamSpec("P")
T = TypeVar("T")


class Scope(Generic[Mode]):
    """Anything with decorated methods: a client, or a handle that came from one."""

    def __init__(self, session: Session | None) -> None:
        self._connection = session

    @property
    def _session(self) -> Session:
        if self._connection is None:
            raise TypeError("a draft only builds commands; for anything else use a client")
        return self._connection


class Handle(Scope[Mode]):
    """What one key holds in one table. Making a handle reads and writes nothing."""

    def __init__(self, scope: Scope[Mode], key: str) -> None:
        super().__init__(scope._connection)
        self.key = key

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.key!r})"


def session_of(client: Scope[Any]) -> Session:
    """For Foldbox's own tools, which work below the typed calls."""
    return client._session


def finish(work: Awaitable[T]) -> T:
    """Run work on a blocking session, which never suspends."""
    try:
        next(work.__await__())
    except StopIteration as done:
        value: T = done.value
        return value
    raise RuntimeError("a handle awaited something other than its session")


class _Method:
    """Binds like a function, with the name, signature and docstring of the one it wraps."""

    def __init__(self, written: Callable[..., Any], called: Callable[..., Any]) -> None:
        self._function = functools.wraps(written)(called)

    def _bind(self, scope: object) -> Any:
        return self._function if scope is None else MethodType(self._function, scope)


class command(_Method, Generic[P]):
    def __init__(self, build: Callable[Concatenate[Any, P], Command]) -> None:
        async def send(session: Session, built: Command) -> Result:
            return (await session.apply(built)).check()

        def call(scope: Scope[Any], /, *args: P.args, **kwargs: P.kwargs) -> object:
            built = build(scope, *args, **kwargs)
            if (session := scope._connection) is None:
                return built
            return finish(send(session, built)) if session.blocking else send(session, built)

        super().__init__(build, call)

    @overload
    def __get__(self, scope: None, owner: type) -> Self: ...
    @overload
    def __get__(self, scope: Scope[Blocking], owner: type) -> Callable[P, Result]: ...
    @overload
    def __get__(
        self, scope: Scope[Async], owner: type
    ) -> Callable[P, Coroutine[Any, Any, Result]]: ...
    @overload
    def __get__(self, scope: Scope[Draft], owner: type) -> Callable[P, Command]: ...
    def __get__(self, scope: object, owner: type) -> Any:
        return self._bind(scope)


class operation(_Method, Generic[P, T]):
    def __init__(self, run: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> None:
        def call(scope: Scope[Any], /, *args: P.args, **kwargs: P.kwargs) -> object:
            blocking, work = scope._session.blocking, run(scope, *args, **kwargs)
            return finish(work) if blocking else work

        super().__init__(run, call)

    @overload
    def __get__(self, scope: None, owner: type) -> Self: ...
    @overload
    def __get__(self, scope: Scope[Blocking], owner: type) -> Callable[P, T]: ...
    @overload
    def __get__(self, scope: Scope[Async], owner: type) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, scope: object, owner: type) -> Any:
        return self._bind(scope)


class iterator(_Method, Generic[P, T]):
    def __init__(self, run: Callable[Concatenate[Any, P], AsyncIterator[T]]) -> None:
        def call(scope: Scope[Any], /, *args: P.args, **kwargs: P.kwargs) -> object:
            blocking, items = scope._session.blocking, run(scope, *args, **kwargs)
            return _unwind(items) if blocking else items

        super().__init__(run, call)

    @overload
    def __get__(self, scope: None, owner: type) -> Self: ...
    @overload
    def __get__(self, scope: Scope[Blocking], owner: type) -> Callable[P, Iterator[T]]: ...
    @overload
    def __get__(self, scope: Scope[Async], owner: type) -> Callable[P, AsyncIterator[T]]: ...
    def __get__(self, scope: object, owner: type) -> Any:
        return self._bind(scope)


def _unwind(items: AsyncIterator[T]) -> Iterator[T]:
    while True:
        try:
            yield finish(anext(items))
        except StopAsyncIteration:
            return
