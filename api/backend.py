"""What a client or the HTTP server talks to: this process's partitions, or a worker's address."""

from collections.abc import Sequence
from typing import Any, Protocol

from foldbox.schemas.base import Command, Query


class Backend(Protocol):
    """Both directions are JSON already, so a worker that only passes them on decodes nothing."""

    async def submit(self, commands: Sequence[Command]) -> list[bytes]:
        """The result of each checked command, in order. Commands on one key keep their order.

        Raises `Unavailable` if nothing was written, and `OutcomeUnknown` if anything may have been.
        """

    async def read(self, query: Query[Any]) -> bytes:
        """The answer, which is `null` if the key holds nothing. Surveys come merged."""

    async def close(self) -> None: ...
