"""Writing straight to the command topic, with no worker in between.

- A command is checked in the caller's thread, so a bad one raises at once and is never sent.
- One publisher's commands on one key reach the log in the order given.
- `send` only queues. If Kafka fails to take what was queued, every later call raises, because a
  later command might otherwise land without an earlier one.
"""

import asyncio
import contextlib
import os
import weakref
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from functools import partial
from typing import Any, Final, Literal, NoReturn, cast

from foldbox.backend import Watch
from foldbox.client.arguments import AnyCommand
from foldbox.client.bases import AsyncConnection, BlockingConnection, Writer
from foldbox.client.link import Link
from foldbox.client.session import Session
from foldbox.handles.base import Async, Blocking, Mode, finish, operation
from foldbox.schemas import codec
from foldbox.schemas.base import Command, Query, op_of
from foldbox.schemas.errors import FoldboxError, OutcomeUnknown, Rejected, StoreError
from foldbox.streams.kafka.cluster import Cluster, Security
from foldbox.streams.kafka.outlet import Join, Outlet, count_partitions
from foldbox.streams.kafka.reader import Reader
from foldbox.streams.kafka.verdicts import Verdicts

Spell = Callable[[Command, bytes], bytes]
"""A checked command and its JSON, to its bytes on the wire."""

_LINGER_SECONDS: Final = 0.005
_QUEUED_BYTES_MAX: Final = 4 << 20
_ONLY_WRITES: Final = "a Publisher only writes; read with a View or `connect`"


class _Queue:
    """What callers' threads share with the one that talks to Kafka."""

    def __init__(self) -> None:
        self.reset()
        _QUEUES.add(self)

    def reset(self) -> None:
        self.commands: deque[tuple[str, bytes]] = deque()
        self.unflushed_bytes = 0
        self.called_for = False
        """Whether a flush is on its way that will take whatever is added now."""
        self.failure: FoldboxError | None = None


def _leave_queued_commands_to_the_parent() -> None:
    for queue in _QUEUES:
        queue.reset()


_QUEUES: Final[weakref.WeakSet[_Queue]] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_queued_commands_to_the_parent)


class _Sender:
    """The `Backend` of a publisher."""

    def __init__(self, queue: _Queue, outlet: Outlet, verdicts: Verdicts, spell: Spell) -> None:
        self._queue, self._outlet, self._verdicts, self._spell = queue, outlet, verdicts, spell
        self._flushing = asyncio.Lock()

    async def submit(self, commands: Sequence[Command]) -> list[bytes]:
        await self.flush()
        encoded = [(each.key, self._spell(each, codec.encode(each))) for each in commands]
        return await self._verdicts.of(commands, partial(self._outlet.deliver, encoded))

    async def read(self, query: Query[Any]) -> bytes:
        raise Rejected("bad_request", _ONLY_WRITES)

    def watch(self, watch: Watch) -> NoReturn:
        raise Rejected("bad_request", _ONLY_WRITES)

    async def flush(self, linger_seconds: float = 0) -> None:
        await asyncio.sleep(linger_seconds)
        await asyncio.shield(self._drain())  # a caller that gives up must not drop others' commands
        if self._queue.failure:
            raise self._queue.failure

    async def close(self) -> None:
        try:
            await self.flush()
        finally:
            await self._outlet.close()

    async def _drain(self) -> None:
        queue = self._queue
        async with self._flushing:
            queue.called_for = False
            commands = [queue.commands.popleft() for _ in range(len(queue.commands))]
            if commands and not queue.failure:
                try:
                    await self._outlet.deliver(commands)
                except Exception as error:
                    queue.failure = OutcomeUnknown(
                        f"commands since the last flush may be missing from the log ({error}). "
                        "Open a new Publisher and send them again, with the same ids."
                    )


@contextlib.asynccontextmanager
async def _open(
    cluster: Cluster, queue: _Queue, spell: Spell, join: Join, seconds: float
) -> AsyncIterator[_Sender]:
    partitions = await count_partitions(cluster)
    async with Reader(cluster) as reader:
        verdicts = Verdicts(reader, cluster.topic("results"), partitions, seconds)
        sender = _Sender(queue, Outlet(cluster, partitions, join, seconds), verdicts, spell)
        try:
            yield sender
        finally:
            await sender.close()


def _spelling(format: str) -> tuple[Spell, Join]:
    if format == "json":
        return lambda _, data: data, codec.join
    if format != "avro":
        raise ValueError(f"the format is 'json' or 'avro', not {format!r}")
    from foldbox.schemas.avro import writing

    return lambda command, data: writing.command(op_of(type(command)), data), writing.batch


class _Publishing(Writer[Mode]):
    """All that both publishers do. Handles, `apply` and `batch` await the results topic."""

    def __init__(
        self,
        brokers: str,
        namespace: str = "foldbox",
        *,
        format: Literal["json", "avro"] = "json",
        security: Security | None = None,
        timeout_seconds: float = 30.0,
    ) -> None:
        cluster = Cluster(brokers, namespace, security or Security())
        self._queue, (self._spell, join) = _Queue(), _spelling(format)
        opener = partial(_open, cluster, self._queue, self._spell, join, timeout_seconds)
        self._link = Link(opener, survives_fork=True)
        session = Session(self._link, blocking=self._blocking, retry_seconds=timeout_seconds)
        super().__init__(session)
        if self._blocking:
            finish(session.open())

    @operation
    async def send(self, command: AnyCommand) -> None:
        """Queue a dict or a draft, to leave within milliseconds. Raises `Rejected` if it is bad."""
        if self._enqueue(*codec.checked(command)):
            await self._flush()

    @operation
    async def publish(self, commands: Iterable[AnyCommand]) -> None:
        """Send each command, and flush. Those before a bad one are sent; the rest are not."""
        for command in commands:
            if self._enqueue(*codec.checked(command)):
                await self._flush()
        await self._flush()

    @operation
    async def flush(self) -> None:
        """Return once all that was sent is durable in the log."""
        await self._flush()

    @operation
    async def close(self) -> None:
        """Flush, and let go of the connections."""
        try:
            if self._queue.commands:  # they would go unreported if Kafka was never reached
                await self._flush()
        finally:
            await self._shut()

    async def _shut(self) -> None:
        try:
            await self._session.close()
        finally:
            self._queue.commands.clear()
            self._queue.failure = self._queue.failure or StoreError("this Publisher is closed")

    def _enqueue(self, command: Command, data: bytes) -> bool:
        """Returns whether the caller should wait for the queue to empty."""
        queue = self._queue
        if queue.failure:
            raise queue.failure
        queue.commands.append((command.key, data := self._spell(command, data)))
        queue.unflushed_bytes += len(data)
        if not queue.called_for:
            queue.called_for = True
            self._link.call(lambda sender: cast(_Sender, sender).flush(_LINGER_SECONDS))
        return queue.unflushed_bytes > _QUEUED_BYTES_MAX

    async def _flush(self) -> None:
        self._queue.unflushed_bytes = 0
        await self._session.call(lambda sender: cast(_Sender, sender).flush())


class Publisher(_Publishing[Blocking], BlockingConnection):
    """Writes commands to Kafka, many to a record. Threads may share one.

    `brokers` is `host:port`, or several with commas between. `timeout_seconds` bounds each wait for
    Kafka, and for a verdict.
    """


class AsyncPublisher(_Publishing[Async], AsyncConnection):
    """`Publisher` for asyncio. Await it, or use it in `async with`."""
