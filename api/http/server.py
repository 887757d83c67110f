"""The HTTP server: one function that every request passes through, with no middleware around it.

A request is identified, matched, checked for rights and let in, in that order, before any of its
body is read. What is let in is bounded in number and in bytes, and the rest is refused at once.
"""

import asyncio
import contextlib
import logging
import socket
import ssl
import time
from collections.abc import AsyncIterator, Sequence
from typing import Final

from aiohttp import web

from foldbox.http import console, failures, openapi, store
from foldbox.http.access import Access, Caller, is_loopback
from foldbox.http.monitor import Monitor
from foldbox.http.routes import Call, Route, Routes, json_response
from foldbox.http.watches import Watches
from foldbox.router import Router
from foldbox.schemas.codec import encode
from foldbox.schemas.errors import FoldboxError, Overloaded, Rejected, StoreError, Unavailable
from foldbox.streams.waiting import Pulse

logger = logging.getLogger(__name__)

BODY_BYTES_MAX: Final = 8 << 20
REQUESTS_MAX: Final = 2000
WAITING_BYTES_MAX: Final = 32 << 20
_BODY_SECONDS_MAX: Final = 30.0
_URL_BYTES_MAX: Final = 1 << 15  # a key and a cursor, with every character escaped
_IDLE_SECONDS_MAX: Final = 620.0  # longer than load balancers keep a connection
_DRAIN_SECONDS_MAX: Final = 2.0
_BACKLOG: Final = 2048


class Server:
    """`url` is what other workers call this one. More can be added to `routes` at any time."""

    def __init__(
        self,
        router: Router,
        access: Access | None = None,
        url: str = "",
        siblings: Sequence[str] = (),
    ) -> None:
        self.router = router
        self._access = access or Access()
        self._monitor = Monitor(router, url, siblings)
        self._watches = Watches(router, self._monitor)
        self.routes = Routes()
        self.routes.add(*store.routes(router), *self._monitor.routes(), *self._watches.routes())
        self.routes.add(*openapi.routes(), *console.routes())
        self._requests = self._waiting_bytes = 0
        self._pulse = Pulse()

    @contextlib.asynccontextmanager
    async def listening(
        self, *sockets: socket.socket, tls: ssl.SSLContext | None = None
    ) -> AsyncIterator[str]:
        """Serve on `sockets`, or on a free loopback port. Gives the first one's address."""
        sockets = sockets or (bind("127.0.0.1", 0),)
        for each in sockets:
            check_exposure(each.getsockname()[0], self._access)
        address = address_of(*sockets[0].getsockname()[:2], tls=tls is not None)
        self._monitor.url = self._monitor.url or address
        protocol = web.Server(
            self._handle,
            access_log=None,
            auto_decompress=False,
            keepalive_timeout=_IDLE_SECONDS_MAX,
            max_line_size=_URL_BYTES_MAX,
        )
        loop = asyncio.get_running_loop()
        listeners = [
            await loop.create_server(protocol, sock=each, ssl=tls, backlog=_BACKLOG)
            for each in sockets
        ]
        try:
            yield address
        finally:
            await self.drain()
            for listener in listeners:
                listener.close()
            protocol.pre_shutdown()
            await protocol.shutdown(_DRAIN_SECONDS_MAX / 4)

    async def drain(self) -> None:
        """Refuse new requests, and give those under way a moment to finish."""
        if not self._monitor.stopping:
            self._monitor.stopping = True
            self._watches.end()
            await self._pulse.within(_DRAIN_SECONDS_MAX, lambda: not self._requests)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        started, name = time.perf_counter(), "none"
        try:
            caller = self._access.identify(request.headers)
            route, segments = self.routes.find(request.raw_path)
            name = route.path
            if request.method != route.method and (request.method, route.method) != ("HEAD", "GET"):
                response: web.StreamResponse = _wrong_method(route)
            else:
                caller.require(route.right, name)
                response = await self._admit(request, caller, route, segments)
        except FoldboxError as error:
            response = _failure(error)
        except Exception as bug:
            if request.writer.output_size or isinstance(bug, ConnectionError):
                raise  # nobody is left to tell
            logger.exception("%s %s met a bug", request.method, name)
            response = json_response(encode(failures.BUG), 500)
        if not response.prepared:  # a stream lasts as long as its reader likes
            self._monitor.count(name, response.status, time.perf_counter() - started)
        if self._monitor.stopping:
            response.force_close()
        return response

    async def _admit(
        self, request: web.BaseRequest, caller: Caller, route: Route, segments: dict[str, str]
    ) -> web.StreamResponse:
        if not route.counted:
            return await route.handle(Call(request, caller, segments, b""))
        size = _declared_size(request) if route.method == "POST" else 0
        if self._monitor.stopping:
            raise Unavailable("this worker is stopping")
        if self._requests >= REQUESTS_MAX or self._waiting_bytes + size > WAITING_BYTES_MAX:
            raise Overloaded("this worker has too many requests waiting")
        self._requests += 1
        self._waiting_bytes += size
        try:
            body = await _read_body(request) if size else b""
            return await route.handle(Call(request, caller, segments, body))
        finally:
            self._requests -= 1
            self._waiting_bytes -= size
            if not self._requests:
                self._pulse.beat()


def bind(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host.strip("[]"), port), family=family, backlog=_BACKLOG)
    except (OSError, TypeError) as error:
        cause = f"cannot listen on {host}:{port}: {error}; try another --host or --port"
        raise StoreError(cause) from None


def check_exposure(host: str, access: Access) -> None:
    if access.is_open and not is_loopback(host):
        raise StoreError(
            f"on {host} anyone on the network could read and erase everything. "
            "Set --token or --tokens, or listen on 127.0.0.1."
        )


def address_of(host: str, port: int, *, tls: bool) -> str:
    name = f"[{host.strip('[]')}]" if ":" in host else host
    return f"{'https' if tls else 'http'}://{name}:{port}"


def _declared_size(request: web.BaseRequest) -> int:
    size = request.content_length
    if size is None:  # it comes in chunks, and may be as large as any
        return BODY_BYTES_MAX if request.body_exists else 0
    _check_size(size)
    return size


def _check_size(size: int) -> None:
    if size > BODY_BYTES_MAX:
        cause = f"the body is over the limit of {BODY_BYTES_MAX:,} bytes; send smaller batches"
        raise Rejected("too_large", cause)


async def _read_body(request: web.BaseRequest) -> bytes:
    if request.headers.get("Content-Encoding", "identity") != "identity":
        raise Rejected("unsupported_media_type", "send the body without a Content-Encoding")
    content = request.content
    if content.is_eof():  # a small body arrives with its headers, and needs no timer
        return content.read_nowait()
    if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS_MAX):
            while chunk := await content.readany():
                body += chunk
                _check_size(len(body))
    except TimeoutError:
        raise Rejected("request_timeout", "the body did not arrive in time") from None
    except web.RequestPayloadError as error:
        raise Rejected("bad_request", f"the body cannot be read: {error}") from None
    return bytes(body)


def _failure(error: FoldboxError) -> web.Response:
    status, failure = failures.describe(error)
    response = json_response(encode(failure), status)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    elif failure.outcome != "rejected":
        response.headers["Retry-After"] = "1"
    return response


def _wrong_method(route: Route) -> web.Response:
    response = _failure(Rejected("method_not_allowed", f"{route.path} takes {route.method}"))
    response.headers["Allow"] = "GET, HEAD" if route.method == "GET" else route.method
    return response
