"""The one implementation behind both clients, written once as coroutines.

- They run in the caller's thread, and wait only through `wait`. For the asyncio client that is an
  ordinary `await`. For the blocking client it blocks, so the coroutine never suspends and needs
  no event loop. Code built on a session must therefore await nothing but the session.
- Every command leaves with an `id`, and keeps it through retries, so none applies twice.
- After any try whose outcome is unknown, giving up raises `OutcomeUnknown` and nothing else.
"""

import asyncio
import contextlib
import random
import secrets
import threading
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Sequence,
)
from concurrent.futures import Future
from functools import partial
from typing import Any, Final, Protocol, TypeVar

import msgspec
from msgspec.structs import replace

from foldbox.backend import Backend, Change, Mark, Watch
from foldbox.client import queries
from foldbox.client.arguments import AnyCommand, many_commands
from foldbox.client.link import Closed, Link
from foldbox.client.result import Result
from foldbox.schemas import codec, results
from foldbox.schemas.base import Command, Query, Survey
from foldbox.schemas.errors import OutcomeUnknown, Rejected, Unavailable
from foldbox.streams.mailbox import Mailbox
from foldbox.streams.waiting import release

T = TypeVar("T")
_Relay = asyncio.Queue[Change | Mark | Exception]

REQUEST_COMMANDS_MAX: Final = 1000
_RELAYED_ITEMS_MAX: Final = 64
_FIRST_PAUSE_SECONDS: Final = 0.05
_PAUSE_SECONDS_MAX: Final = 1.0

_this_thread: Final = threading.local()


class Wait(Protocol):
    def __call__(self, future: Future[T], /) -> Awaitable[T]: ...


async def block_on(future: Future[T]) -> T:
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C, stop retrying


async def wait_on(future: Future[T]) -> T:
    """`asyncio.wrap_future`, with one wake-up for all the answers that arrive together."""
    loop, mailbox = asyncio.get_running_loop(), getattr(_this_thread, "mailbox", None)
    if mailbox is None or mailbox.loop is not loop:
        mailbox = _this_thread.mailbox = Mailbox(loop)
    done = loop.create_future()
    future.add_done_callback(lambda _: mailbox.post(release, done))
    try:
        await done
        return future.result()
    finally:
        future.cancel()


class Session:
    def __init__(self, link: Link, *, blocking: bool, retry_seconds: float) -> None:
        self.blocking = blocking
        self._link, self._retry_seconds = link, retry_seconds
        self._wait: Wait = block_on if blocking else wait_on

    async def open(self) -> None:
        try:
            await self.pause(0)
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        await self._wait(self._link.close())

    async def pause(self, seconds: float) -> None:
        await self.call(lambda _: asyncio.sleep(seconds))

    def call(self, action: Callable[[Backend], Awaitable[T]]) -> Awaitable[T]:
        """Run `action` on the backend's own event loop."""
        return self._wait(self._link.call(action))

    async def apply(self, command: AnyCommand) -> Result:
        (result,) = await self.batch([command])
        return result

    async def batch(self, commands: Iterable[AnyCommand]) -> list[Result]:
        """Everything is checked before anything is sent."""
        items = [_prepare(command) for command in many_commands(commands)]
        valid = [item for item in items if isinstance(item, Command)]
        answers = iter(await self.submit(valid) if valid else ())
        encoded = (next(answers) if isinstance(item, Command) else item for item in items)
        return [Result(msgspec.json.decode(result)) for result in encoded]

    async def submit(self, commands: Sequence[Command]) -> list[bytes]:
        """The results, as JSON, of commands that are checked and have ids."""
        answers = self.call(lambda backend: _submit(backend, commands, self._retry_seconds))
        try:
            return await answers
        except Closed as error:
            raise _unknown(error, commands) from None

    async def read(self, query: Query[T]) -> T | None:
        kind: Any = Any if isinstance(query, Survey) else queries.answer_type(type(query))
        answer: T | None = msgspec.json.decode(await self.read_json(query), type=kind)
        return answer

    async def read_json(self, query: Query[Any]) -> bytes:
        query = queries.checked(query)
        return await self.call(
            lambda backend: _persist(lambda: backend.read(query), self._retry_seconds)
        )

    async def pages(self, query: Query[T]) -> AsyncIterator[T]:
        """Each page of a read that has `after`, and whose answer has `next`."""
        while (page := await self.read(query)) is not None:
            yield page
            if (after := getattr(page, "next", None)) is None:
                return
            query = replace(query, after=after)

    async def json_pages(self, query: Query[Any]) -> AsyncIterator[dict[str, Any]]:
        """Like `pages`, but as plain JSON."""
        while (page := msgspec.json.decode(await self.read_json(query))) is not None:
            after = page.get("next")
            yield page
            if after is None:
                return
            query = replace(query, after=after)

    async def survey(self, query: Survey) -> AsyncIterator[Any]:
        async for page in self.json_pages(query):
            for item in page[query.field]:
                yield item

    async def watch(self, watch: Watch) -> AsyncIterator[Change | Mark]:
        """Ends when the client is closed. A slow reader holds the watch back, losing nothing."""
        watch = queries.checked(watch)
        queue: _Relay = asyncio.Queue(_RELAYED_ITEMS_MAX)
        relay = self._link.call(lambda backend: _relay(backend, watch, queue, self._retry_seconds))
        try:
            while True:
                for item in await self.call(lambda _: _drain(queue)):
                    if isinstance(item, Exception):
                        raise item
                    yield item
        except Closed:
            return
        finally:
            relay.cancel()


async def _relay(backend: Backend, watch: Watch, queue: _Relay, seconds: float) -> None:
    async def attempt() -> None:
        async with contextlib.aclosing(backend.watch(watch)) as items:
            async for item in items:
                await queue.put(item)

    try:
        await _persist(attempt, seconds)  # only its start can fail: it waits out later drops itself
    except Exception as error:
        await queue.put(error)


async def _drain(queue: _Relay) -> list[Change | Mark | Exception]:
    """All that is waiting, since crossing threads costs more than a change does."""
    first = await queue.get()
    return [first, *(queue.get_nowait() for _ in range(queue.qsize()))]


def _prepare(source: AnyCommand) -> Command | bytes:
    """The checked command with an id, or else the result that refuses it."""
    try:
        command = codec.to_command(source if isinstance(source, Command) else dict(source))
    except Rejected as error:
        return results.refused(error, _label(source, "key"), _label(source, "id"))
    if command.id is None:
        command.id = secrets.token_urlsafe(12)
    return command


def _label(source: AnyCommand, name: str) -> str | None:
    value = getattr(source, name) if isinstance(source, Command) else source.get(name)
    return value.encode(errors="replace").decode() if isinstance(value, str) else None


async def _submit(backend: Backend, commands: Sequence[Command], seconds: float) -> list[bytes]:
    """Send one request at a time, which keeps the order, and retry each for up to `seconds`."""
    answers: list[bytes] = []
    try:
        for part in _requests(commands):
            answers += await _persist(partial(backend.submit, part), seconds)
    except Rejected as error:  # of a whole request, as for a bad token
        if not answers:
            raise
        answers += (results.refused(error, each.key, each.id) for each in commands[len(answers) :])
    except (Unavailable, OutcomeUnknown) as error:
        if isinstance(error, Unavailable) and not answers:
            raise
        raise _unknown(error, commands) from error
    return answers


def _unknown(cause: Exception, commands: Sequence[Command]) -> OutcomeUnknown:
    error = OutcomeUnknown(str(cause))
    error.add_note("To retry safely, pass this error's `commands` to `batch`.")
    error.commands = commands
    return error


def _requests(commands: Sequence[Command]) -> Iterator[Sequence[Command]]:
    for start in range(0, len(commands), REQUEST_COMMANDS_MAX):
        rest = commands[start : start + REQUEST_COMMANDS_MAX]
        for group in codec.pack(map(codec.encode, rest)):
            yield rest[: len(group)]
            rest = rest[len(group) :]


async def _persist(attempt: Callable[[], Awaitable[T]], seconds: float) -> T:
    clock = asyncio.get_running_loop().time
    deadline, pause, in_doubt = clock() + seconds, _FIRST_PAUSE_SECONDS, False
    while True:
        try:
            return await attempt()
        except Rejected as error:
            if in_doubt:
                raise OutcomeUnknown(f"a try got no answer, and the next: {error}") from error
            raise
        except (Unavailable, OutcomeUnknown) as error:
            in_doubt = in_doubt or isinstance(error, OutcomeUnknown)
            if clock() >= deadline:
                if in_doubt:
                    raise OutcomeUnknown(str(error)) from error
                raise
        await asyncio.sleep(pause * random.uniform(0.5, 1))
        pause = min(pause * 2, _PAUSE_SECONDS_MAX)
