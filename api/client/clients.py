"""`connect` and `connect_async`."""

import importlib
from collections.abc import AsyncIterator, Iterable
from ssl import SSLContext
from typing import Any, Final, Literal, TypeVar

import msgspec

from foldbox.backend import Mark, Watch
from foldbox.client import queries
from foldbox.client.bases import AsyncConnection, BlockingConnection, Writer
from foldbox.client.changes import Change
from foldbox.client.session import Session
from foldbox.client.targets import Target, link_to
from foldbox.handles.base import Async, Blocking, Mode, finish, iterator, operation
from foldbox.handles.inquiries import Inquiries
from foldbox.schemas.base import Query, Survey
from foldbox.schemas.keys import Keys
from foldbox.streams.calls.settings import Calls

T = TypeVar("T")
TableName = Literal["boxes", "sets", "records", "logs", "machines"]

RETRY_SECONDS: Final = 30.0


class Database(Writer[Mode], Inquiries[Mode]):
    """All that both clients do."""

    @operation
    async def get(self, table: TableName, key: str) -> dict[str, Any] | None:
        """What the key holds in a table, as JSON with all pages joined. None if it is nothing."""
        whole: dict[str, Any] | None = None
        async for page in self._session.json_pages(queries.whole_key(table, key)):
            whole = page if whole is None else _join(whole, page)
        return whole

    @iterator
    async def keys(self, table: TableName, prefix: str = "") -> AsyncIterator[str]:
        """The keys that hold something in a table, in order."""
        queries.check_table(table)
        async for key in self._session.survey(Keys(table=table, prefix=prefix)):
            yield key

    @iterator
    async def watch(
        self,
        table: TableName | None = None,
        key: str | None = None,
        *,
        prefix: str = "",
        initial: bool = True,
        after: str | None = None,
    ) -> AsyncIterator[Change]:
        """What keys hold now, unless not `initial`, and then their changes until the client closes.

        Changes may be merged or repeated, but the latest state of each changed key always arrives,
        through any drop. `after` is the `cursor` of a change from an earlier watch.
        """
        if table is not None:
            queries.check_table(table)
        watch = Watch(table=table, key=key, prefix=prefix, initial=initial, after=after)
        cursor = ""
        async for item in self._session.watch(watch):
            if isinstance(item, Mark):
                cursor = item.cursor
            else:
                yield Change(item.table, item.key, msgspec.json.decode(item.value), cursor)

    @operation
    async def read(self, query: Query[Any]) -> Any:
        """The answer to any query in `foldbox.schemas`. None if its key holds nothing."""
        return await self._session.read(query)

    @iterator
    async def survey(self, query: Survey) -> AsyncIterator[Any]:
        """Every item of a query that is put to all partitions."""
        async for item in self._session.survey(query):
            yield item


def _join(whole: dict[str, Any], page: dict[str, Any]) -> dict[str, Any]:
    for name, part in page.items():
        if isinstance(part, list):
            whole[name] += part
        elif isinstance(part, dict):
            whole[name] |= part
        else:
            whole[name] = part
    return whole


class Client(Database[Blocking], BlockingConnection):
    """What `connect` returns. Threads may share one."""


class AsyncClient(Database[Async], AsyncConnection):
    """What `connect_async` returns. Tasks and event loops may share one."""


def connect(
    target: Target,
    *,
    app: str | Iterable[str] = (),
    calls: Calls | None = None,
    token: str | None = None,
    tls: SSLContext | None = None,
    retry_seconds: float = RETRY_SECONDS,
) -> Client:
    """Open a folder in this process, or use the `http(s)://` address of any worker.

    `app` names modules to import first, which register your own ops and actions. `calls` says
    what a folder's machines may call, and defaults to the `FOLDBOX_*` variables. `token` is sent
    to a worker, and defaults to `FOLDBOX_TOKEN`. `tls` says whom to trust, if not the system's
    authorities. A call that cannot be answered is tried again for `retry_seconds`.
    """
    load_app(app)
    session = Session(
        link_to(target, token, tls, calls), blocking=True, retry_seconds=retry_seconds
    )
    finish(session.open())
    return Client(session)


def connect_async(
    target: Target,
    *,
    app: str | Iterable[str] = (),
    calls: Calls | None = None,
    token: str | None = None,
    tls: SSLContext | None = None,
    retry_seconds: float = RETRY_SECONDS,
) -> AsyncClient:
    """`connect` for asyncio. Await it, or use it in `async with`."""
    load_app(app)
    return AsyncClient(
        Session(link_to(target, token, tls, calls), blocking=False, retry_seconds=retry_seconds)
    )


def load_app(app: str | Iterable[str]) -> None:
    for module in [app] if isinstance(app, str) else app:
        importlib.import_module(module)
