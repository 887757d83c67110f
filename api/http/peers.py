"""What one worker asks of another. These routes answer for one partition, and never forward."""

from collections.abc import Sequence
from typing import Any

from foldbox.http.transport import Transport
from foldbox.schemas.base import Command, Query
from foldbox.schemas.codec import encode


class Peers:
    def __init__(self, transport: Transport | None = None) -> None:
        self._transport = transport or Transport()

    async def submit(self, url: str, partition: int, commands: Sequence[Command]) -> list[bytes]:
        return await self._transport.submit(f"{url}/peer/commands/{partition}", commands)

    async def read(self, url: str, partition: int, query: Query[Any]) -> bytes:
        body = encode((query.path, query))
        return await self._transport.fetch(f"{url}/peer/read/{partition}", body)

    async def close(self) -> None:
        await self._transport.close()
