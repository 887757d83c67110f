"""What one worker asks of another. These routes answer for one partition, and never forward."""

import contextlib
from collections.abc import AsyncGenerator, Iterator, Sequence
from typing import Any, Final

import msgspec

from foldbox.backend import Watch
from foldbox.feeds import Update
from foldbox.http import parameters
from foldbox.http.transport import Transport
from foldbox.schemas.base import Command, Query
from foldbox.schemas.errors import Rejected, Unavailable

# These are no fault of whoever sent the request, and must not reach them as if they were.
_FIXES: Final = {
    "unauthorized": "give all workers the same tokens, or the same --worker-secret",
    "forbidden": "give all workers the same tokens, or the same --worker-secret",
    "tls_failed": "set --worker-ca, and --advertise a name that the certificate has",
    "bad_response": "check its --advertise",
    "no_route": "check its --advertise",
}


class Peers:
    def __init__(self, transport: Transport | None = None) -> None:
        self._transport = transport or Transport()

    async def submit(self, url: str, partition: int, commands: Sequence[Command]) -> list[bytes]:
        with _own_faults(url):
            return await self._transport.submit(f"{url}/peer/commands/{partition}", commands)

    async def read(self, url: str, partition: int, query: Query[Any]) -> bytes:
        body = parameters.to_body(query)
        with _own_faults(url):
            return await self._transport.fetch(f"{url}/peer/read/{partition}", body)

    async def feed(self, url: str, partition: int, watch: Watch) -> AsyncGenerator[Update, None]:
        target = parameters.to_url(watch).replace(watch.path, f"/peer/watch/{partition}", 1)
        with _own_faults(url):
            async with contextlib.aclosing(self._transport.stream(url + target)) as events:
                async for event in events:
                    yield msgspec.json.decode(event.data, type=Update)

    async def report(self, url: str) -> bytes:
        with _own_faults(url):
            return await self._transport.fetch(f"{url}/peer/report")

    async def close(self) -> None:
        await self._transport.close()


@contextlib.contextmanager
def _own_faults(url: str) -> Iterator[None]:
    try:
        yield
    except Rejected as error:
        if fix := _FIXES.get(error.code):
            raise Unavailable(f"the worker at {url} cannot be used ({error.code}); {fix}") from None
        raise
