"""Requests to a Foldbox server, with each failure sorted by whether anything may be written."""

import re
import ssl
from collections.abc import AsyncGenerator, Sequence
from typing import Final

import aiohttp
import msgspec
from yarl import URL

from foldbox.http import events, failures
from foldbox.schemas import codec
from foldbox.schemas.base import Command
from foldbox.schemas.errors import OutcomeUnknown, Rejected, StoreError, Unavailable

_CONNECT_SECONDS_MAX: Final = 3.0
_SILENCE_SECONDS_MAX: Final = 60.0
_QUIET_SECONDS_MAX: Final = 15.0  # a stream that is well says something every few seconds
_IDLE_SECONDS_MAX: Final = 15.0  # well below the server's, so that it never closes one in use

_decode_results = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Transport:
    def __init__(self, token: str | None = None, tls: ssl.SSLContext | None = None) -> None:
        self._headers = {"Content-Type": "application/json"}
        if token and not re.fullmatch(r"\s*[!-~]+\s*", token):
            raise Rejected(
                "bad_request", "a token is ASCII letters, digits or signs, with no spaces"
            )
        if token:
            self._headers["Authorization"] = f"Bearer {token.strip()}"
        self._tls = tls
        self._session: aiohttp.ClientSession | None = None

    async def submit(self, url: str, commands: Sequence[Command]) -> list[bytes]:
        """A large batch goes as several requests, one after another."""
        results: list[bytes] = []
        try:
            for group in codec.pack(map(codec.encode, commands)):
                results += await self._post(url, b"[%b]" % b",".join(group))
        except (Unavailable, Rejected) as error:
            if results:
                raise OutcomeUnknown(f"only part of the batch is done: {error}") from error
            raise
        return results

    async def _post(self, url: str, array: bytes) -> list[bytes]:
        status, body = await self.request("POST", url, array, wrote=True)
        if status != 200:
            raise failures.to_error(status, body, wrote=True)
        try:
            return [bytes(result) for result in _decode_results(body)]
        except msgspec.DecodeError:
            raise failures.to_error(status, body, wrote=True) from None

    async def fetch(self, url: str, body: bytes | None = None) -> bytes:
        status, answer = await self.request("POST" if body else "GET", url, body)
        if status != 200 or answer.lstrip().startswith(b"<"):  # a web page, from the wrong port
            raise failures.to_error(status, answer, wrote=False)
        return answer

    async def request(
        self, method: str, url: str, body: bytes | None = None, *, wrote: bool = False
    ) -> tuple[int, bytes]:
        """`url` is sent as it is, so it must be escaped already."""
        try:
            async with self._open().request(
                method, URL(url, encoded=True), data=body, allow_redirects=False
            ) as response:
                return response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _explain(url, error, wrote) from error

    async def stream(self, url: str) -> AsyncGenerator[events.Event, None]:
        """A stream of server-sent events. It ends only by raising."""
        timeout = aiohttp.ClientTimeout(connect=_CONNECT_SECONDS_MAX, sock_read=_QUIET_SECONDS_MAX)
        try:
            async with self._open().get(
                URL(url, encoded=True), timeout=timeout, allow_redirects=False
            ) as response:
                if response.content_type != events.CONTENT_TYPE:
                    raise failures.to_error(response.status, await response.read(), wrote=False)
                parser = events.Parser()
                async for chunk in response.content.iter_any():
                    for event in parser.feed(chunk):
                        if event.name == "failure":
                            raise failures.to_error(503, event.data, wrote=False)
                        yield event
        except (aiohttp.ClientError, TimeoutError) as error:
            raise _explain(url, error, wrote=False) from error
        raise Unavailable("the worker has ended the stream")

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    def _open(self) -> aiohttp.ClientSession:
        """A session belongs to an event loop, so it is made on first use."""
        if self._session and self._session.closed:
            raise StoreError("the connection has been closed")
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                ssl=self._tls or True, limit=0, keepalive_timeout=_IDLE_SECONDS_MAX
            ),
            timeout=aiohttp.ClientTimeout(
                connect=_CONNECT_SECONDS_MAX, sock_read=_SILENCE_SECONDS_MAX
            ),
            headers=self._headers,
            skip_auto_headers=("Accept", "Accept-Encoding", "User-Agent"),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        return self._session


def _explain(url: str, error: Exception, wrote: bool) -> Exception:
    origin = URL(url, encoded=True).origin()
    if isinstance(error, aiohttp.ClientSSLError):
        return Rejected("tls_failed", f"there is no trusted TLS connection to {origin}: {error}")
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return Unavailable(f"nothing answers at {origin}: {error}")
    cause = f"the connection to {origin} failed: {error or type(error).__name__}"
    return OutcomeUnknown(cause) if wrote else Unavailable(cause)
