"""A live copy of chosen tables in this process's memory, read straight from their topics.

- It shows only committed checkpoints, and each one whole, so it trails the workers a little.
- Queries go through the same readers as on a worker, and give the same answers.
- Changes are merged for a consumer that falls behind. The latest state of each row always arrives.
"""

import asyncio
import contextlib
import logging
import weakref
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterable, Sequence
from functools import partial
from typing import Any, Final, NamedTuple, cast, get_args

import msgspec

from foldbox.backend import Change, Mark, Watch
from foldbox.client import queries
from foldbox.client.bases import AsyncConnection, BlockingConnection
from foldbox.client.clients import Database, TableName, load_app
from foldbox.client.link import Closed, Link
from foldbox.client.session import Session
from foldbox.handles.base import Async, Blocking, Mode, finish, iterator, operation
from foldbox.router import merge, share_of
from foldbox.schemas.base import TABLE_LETTERS, Command, Query, Read, Survey, Table
from foldbox.schemas.codec import encode
from foldbox.schemas.errors import Rejected, StoreError
from foldbox.schemas.names import part, partition_of
from foldbox.streams.kafka.cluster import Cluster, Security
from foldbox.streams.kafka.mirror import Edit, Mirror, no_copy_of, parse
from foldbox.streams.kafka.outlet import count_partitions
from foldbox.streams.kafka.reader import Reader
from foldbox.streams.waiting import Pulse

logger = logging.getLogger(__name__)

_TABLES: Final[tuple[TableName, ...]] = get_args(TableName)
_POLL_SECONDS: Final = 0.05
_RETRY_SECONDS: Final = 1.0

_Changed = dict[tuple[Table, str, str, str], tuple[bytes, bytes]]


class RowChange(NamedTuple):
    """One row of one key, as JSON. `row` is None if it is gone, and `previous` if it is new."""

    table: str
    key: str
    kind: str
    name: str
    row: dict[str, Any] | None
    previous: dict[str, Any] | None


class _Subscription:
    """The rows that have changed since a consumer last asked, each as it was and as it is."""

    def __init__(self, watch: Watch) -> None:
        name = part(watch.prefix) if watch.key is None else f"{part(watch.key)} "
        tables = [watch.table] if watch.table else _TABLES
        self.starts = tuple(TABLE_LETTERS[table] + name for table in tables)
        """How the addresses that it covers begin."""
        self.rows: _Changed = {}

    def add(self, edits: Iterable[Edit]) -> None:
        for address, before, after in edits:
            if address.startswith(self.starts) and (name := parse(address)):
                before = self.rows.pop(name, (before, after))[0]
                if before != after:
                    self.rows[name] = before, after


class _Copy:
    """The `Backend` of a view."""

    def __init__(
        self, reader: Reader, cluster: Cluster, partitions: int, tables: Collection[Table]
    ) -> None:
        self._reader, self._tables = reader, tables
        self._mirrors = [Mirror(reader, cluster, number, tables) for number in range(partitions)]
        self._systems = [(cluster.topic("system"), number) for number in range(partitions)]
        self._advancing = asyncio.Lock()
        self._subscriptions: weakref.WeakSet[_Subscription] = weakref.WeakSet()
        self._pulse = Pulse()
        self._fault: StoreError | None = None

    async def submit(self, commands: Sequence[Command]) -> list[bytes]:
        raise Rejected("bad_request", "a View only reads; write with a Publisher or `connect`")

    async def read(self, query: Query[Any]) -> bytes:
        self._check_sound()
        if isinstance(query, Read):
            return encode(self._mirrors[partition_of(query.key, len(self._mirrors))].read(query))
        assert isinstance(query, Survey)
        share = share_of(query, len(self._mirrors))
        return merge(query, (encode(each.read(share)) for each in self._mirrors))

    async def watch(self, watch: Watch) -> AsyncGenerator[Change | Mark, None]:
        if watch.after is not None:
            raise Rejected("cursor_expired", "a View keeps no history, so it cannot resume a watch")
        subscription = await self.subscribe(watch)
        yield Mark("")
        while True:
            rows = await self.take(subscription, None)
            for table, key in dict.fromkeys(name[:2] for name in rows):
                value = await self.read(queries.whole_key(table, key))
                yield Change(cast(TableName, table), key, msgspec.Raw(value))

    async def close(self) -> None:
        """There is nothing to save."""

    async def catch_up(self) -> None:
        async with self._advancing:
            ends = await self._reader.ends(self._systems, stable=False)
            for mirror, place in zip(self._mirrors, self._systems, strict=True):
                await self._advance(mirror, ends[place])
        self._fault = None

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                await self.catch_up()
            except Exception as error:
                logger.warning("the view is falling behind: %r", error)
                self._fault = error if isinstance(error, StoreError) else None
                self._pulse.beat()
                await asyncio.sleep(_RETRY_SECONDS)

    async def subscribe(self, watch: Watch) -> _Subscription:
        if watch.table not in (None, *self._tables):
            raise no_copy_of(watch.table)
        self._subscriptions.add(subscription := _Subscription(watch))
        for mirror in self._mirrors if watch.initial else ():
            subscription.add(mirror.rows(subscription.starts))
        return subscription

    async def take(self, subscription: _Subscription, seconds: float | None) -> _Changed:
        await self._pulse.within(seconds, lambda: subscription.rows or self._fault)
        self._check_sound()
        rows, subscription.rows = subscription.rows, {}
        return rows

    async def _advance(self, mirror: Mirror, system_end: int) -> None:
        if edits := await mirror.advance(system_end, len(self._mirrors)):
            for subscription in self._subscriptions:
                subscription.add(edits)
            self._pulse.beat()

    def _check_sound(self) -> None:
        """An outage passes, so the copy answers meanwhile. This kind of fault does not."""
        if self._fault:
            raise self._fault


@contextlib.asynccontextmanager
async def _open(cluster: Cluster, tables: Collection[Table]) -> AsyncIterator[_Copy]:
    partitions = await count_partitions(cluster)
    async with Reader(cluster) as reader:
        copy = _Copy(reader, cluster, partitions, tables)
        await copy.catch_up()
        following = asyncio.create_task(copy.follow())
        try:
            yield copy
        finally:
            following.cancel()
            await asyncio.wait([following])


class _Viewing(Database[Mode]):
    """All that both views do. They read as a client does, with the same handles."""

    def __init__(
        self,
        brokers: str,
        namespace: str = "foldbox",
        *,
        tables: TableName | Iterable[TableName] = _TABLES,
        security: Security | None = None,
        app: str | Iterable[str] = (),
    ) -> None:
        chosen = {tables} if isinstance(tables, str) else set(tables)
        if not chosen or not chosen <= set(_TABLES):
            raise ValueError(f"`tables` takes some of {', '.join(_TABLES)}, not {tables!r}")
        load_app(app)
        cluster = Cluster(brokers, namespace, security or Security())
        link = Link(partial(_open, cluster, sorted(chosen)), survives_fork=True)
        super().__init__(Session(link, blocking=self._blocking, retry_seconds=0))
        if self._blocking:
            finish(self._session.open())

    @operation
    async def catch_up(self) -> None:
        """Return once the copy holds every checkpoint that was committed before this call."""
        await self._session.call(lambda copy: cast(_Copy, copy).catch_up())

    @iterator
    async def changes(
        self,
        table: TableName | None = None,
        key: str | None = None,
        *,
        prefix: str = "",
        initial: bool = True,
        idle_seconds: float | None = None,
    ) -> AsyncIterator[RowChange]:
        """Like `watch`, but row by row, so the cost does not depend on how much a key holds.

        It ends when the view is closed, or after `idle_seconds` without a change.
        """
        watch = queries.checked(Watch(table=table, key=key, prefix=prefix, initial=initial))
        call = self._session.call
        subscription = await call(lambda copy: cast(_Copy, copy).subscribe(watch))
        with contextlib.suppress(Closed):
            while rows := await call(
                lambda copy: cast(_Copy, copy).take(subscription, idle_seconds)
            ):
                for name, (before, after) in rows.items():
                    yield RowChange(*name, _decoded(after), _decoded(before))


def _decoded(data: bytes) -> dict[str, Any] | None:
    return msgspec.json.decode(data) if data else None


class View(_Viewing[Blocking], BlockingConnection):
    """A local copy of `tables`, loaded before this returns and then kept current.

    `brokers` is `host:port`, or several with commas between. `app` names the modules that register
    your own box ops. Threads may share a view.
    """


class AsyncView(_Viewing[Async], AsyncConnection):
    """`View` for asyncio. Await it, or use it in `async with`."""
