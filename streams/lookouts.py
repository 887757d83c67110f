"""Reads that wait for their answer to be the one wanted."""

import asyncio
from dataclasses import dataclass
from typing import Any

from foldbox.schemas.base import Poll
from foldbox.streams.partition import Partition
from foldbox.streams.waiting import release


@dataclass(slots=True)
class _Lookout:
    poll: Poll[Any]
    address: str
    seen: bytes


class Lookouts:
    """Each costs one lookup for each batch folded, and a read only when its row has changed."""

    def __init__(self, partition: Partition) -> None:
        self._partition = partition
        self._waiting: dict[asyncio.Future[None], _Lookout] = {}

    async def wait(self, poll: Poll[Any]) -> None:
        """Return once the poll is over, or has had its time, or the tenure has ended."""
        loop, view = asyncio.get_running_loop(), self._partition.view(poll.key)
        address = f"{poll.row.letter}{view.prefix}{poll.row.kind}"
        over = loop.create_future()
        self._waiting[over] = _Lookout(poll, address, view.storage.get(address))
        timer = loop.call_later(poll.wait_ms / 1000, release, over)
        try:
            await over
        finally:
            timer.cancel()
            del self._waiting[over]

    def look(self) -> None:
        get = self._partition.step.storage.get
        for over, lookout in self._waiting.items():
            if (row := get(lookout.address)) != lookout.seen:
                lookout.seen = row
                if lookout.poll.is_over(self._partition.read(lookout.poll)):
                    release(over)

    def dismiss(self) -> None:
        for over in self._waiting:
            release(over)
