"""The `Backend` for a worker's address. It resumes watches, and leaves retries to the client."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncGenerator, Sequence
from typing import Any, Final

import msgspec
from yarl import URL

from foldbox.backend import Change, Mark, Watch
from foldbox.http import parameters
from foldbox.http.failures import HOLDS_NOTHING
from foldbox.http.transport import Transport
from foldbox.schemas.base import Command, Query
from foldbox.schemas.errors import Rejected, Unavailable

_URL_CHARS_MAX: Final = 4000  # common proxies take 8,000
_RESUME_SECONDS: Final = 0.25

_decode_change = msgspec.json.Decoder(Change).decode
_decode_mark = msgspec.json.Decoder(Mark).decode


class Remote:
    """Use it from one event loop. `tls` says whom to trust, if not the system's authorities."""

    def __init__(
        self, url: str, token: str | None = None, tls: ssl.SSLContext | None = None
    ) -> None:
        self.url = check_address(url)
        self._transport = Transport(token, tls)

    async def submit(self, commands: Sequence[Command]) -> list[bytes]:
        return await self._transport.submit(f"{self.url}/v1/commands", commands)

    async def read(self, query: Query[Any]) -> bytes:
        target = parameters.to_url(query)
        try:
            if len(target) <= _URL_CHARS_MAX:
                return await self.get(target)
            return await self._transport.fetch(f"{self.url}/v1/read", parameters.to_body(query))
        except Rejected as error:
            if error.code == HOLDS_NOTHING:
                return b"null"
            raise

    async def watch(self, watch: Watch) -> AsyncGenerator[Change | Mark, None]:
        begun = False
        while True:
            try:
                stream = self._transport.stream(self.url + parameters.to_url(watch))
                async with contextlib.aclosing(stream) as events:
                    async for name, data in events:
                        if name == "change":
                            yield _decode_change(data)
                        elif name == "mark":
                            mark = _decode_mark(data)
                            watch, begun = msgspec.structs.replace(watch, after=mark.cursor), True
                            yield mark
            except Unavailable:
                if not begun:
                    raise
            await asyncio.sleep(_RESUME_SECONDS)

    async def get(self, target: str) -> bytes:
        """The body of any other route, such as `/v1/cluster`. `target` is escaped already."""
        return await self._transport.fetch(self.url + target)

    async def close(self) -> None:
        await self._transport.close()


def check_address(url: str) -> str:
    """A worker's address, escaped and without a last slash."""
    try:
        parsed = URL(url.strip())
    except ValueError:
        parsed = URL()
    if parsed.user or parsed.password:
        raise Rejected("bad_request", "an address takes no user or password; give a token instead")
    if parsed.scheme not in ("http", "https") or not parsed.host or parsed.query or parsed.fragment:
        raise Rejected("bad_request", f"{url!r} is not an address like http://localhost:8080")
    return str(parsed).rstrip("/")
