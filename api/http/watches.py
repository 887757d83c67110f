"""The routes that stream changes: a whole watch for callers, and one feed for another worker."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Iterator
from typing import Final

from aiohttp import web

from foldbox import feeds
from foldbox.backend import Change, Mark, Watch
from foldbox.http import events, failures, parameters
from foldbox.http.access import Right
from foldbox.http.monitor import Monitor
from foldbox.http.routes import HEADERS, Call, Route
from foldbox.http.store import owner_for
from foldbox.router import Router
from foldbox.schemas.errors import FoldboxError, Overloaded, Rejected, Unavailable
from foldbox.watching import is_place

Items = AsyncGenerator[Change | Mark | feeds.Update, None]

WATCHES_MAX: Final = 2000
_STREAM_HEADERS: Final = HEADERS | {"Content-Type": events.CONTENT_TYPE, "X-Accel-Buffering": "no"}


class Watches:
    def __init__(self, router: Router, monitor: Monitor) -> None:
        self._router, self._monitor = router, monitor
        self._open: set[asyncio.Task[object]] = set()

    def routes(self) -> Iterator[Route]:
        yield Route("GET", Watch.path, self._watch, Right.READ, counted=False)
        yield Route("GET", "/peer/watch/{partition}", self._feed, Right.WORKER, counted=False)

    def end(self) -> None:
        """Drop every stream. Their readers resume elsewhere."""
        for task in self._open:
            task.cancel()

    async def _watch(self, call: Call) -> web.StreamResponse:
        watch = parameters.from_url(Watch, {}, call.query_string)
        watch.after = call.request.headers.get("Last-Event-ID") or watch.after
        return await self._stream(call.request, self._router.watch(call.caller.narrow(watch)))

    async def _feed(self, call: Call) -> web.StreamResponse:
        watch = parameters.from_url(Watch, {}, call.query_string)
        if watch.after is not None and not is_place(watch.after):
            raise Rejected("bad_request", "`after` is not a place in a feed")
        return await self._stream(call.request, feeds.feed(owner_for(self._router, call), watch))

    async def _stream(self, request: web.BaseRequest, items: Items) -> web.StreamResponse:
        if self._monitor.stopping:
            raise Unavailable("this worker is stopping")
        if len(self._open) >= WATCHES_MAX:
            raise Overloaded("this worker has too many watches open")
        task = asyncio.current_task()
        assert task is not None
        self._open.add(task)
        self._monitor.watches += 1
        try:
            async with contextlib.aclosing(items):
                return await _write(request, items)
        finally:
            self._open.remove(task)
            self._monitor.watches -= 1


async def _write(request: web.BaseRequest, items: Items) -> web.StreamResponse:
    first = await anext(items)  # until it comes, a failure can still have its own status
    response = web.StreamResponse(headers=_STREAM_HEADERS)
    with contextlib.suppress(ConnectionError):  # a watch ends when its reader leaves
        await response.prepare(request)
        try:
            if request.method != "HEAD":
                await response.write(_event(first))
                async for item in items:
                    await response.write(_event(item))
        except FoldboxError as error:
            await response.write(events.write("failure", failures.describe(error)[1]))
    return response


def _event(item: Change | Mark | feeds.Update) -> bytes:
    name = type(item).__name__.lower()
    return events.write(name, item, item.cursor if isinstance(item, Mark) else None)
