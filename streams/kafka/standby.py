"""A warm copy of a partition that another worker owns: its restore, run for ever."""

import asyncio
import logging
from typing import Final

from foldbox.streams.kafka.link import Link
from foldbox.streams.kafka.restore import Restorer
from foldbox.streams.store import Shelf
from foldbox.streams.waiting import Pulse

logger = logging.getLogger(__name__)

_REFRESH_SECONDS: Final = 600.0  # even an idle copy must show that it missed no tombstone
_RETRY_SECONDS: Final = 2.0


class Standby:
    def __init__(self, link: Link, partition: int, shelf: Shelf) -> None:
        self._link, self._partition = link, partition
        self._restorer = Restorer(link.reader, link.cluster, partition, shelf)
        self._known_end = self._copied = 0
        self._pulse = Pulse()
        self._task = asyncio.create_task(self._run())

    def expect(self, end: int) -> None:
        """The system topic, which every checkpoint writes to, reaches `end`."""
        self._known_end = end
        self._pulse.beat()

    async def stop(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _run(self) -> None:
        while True:
            try:
                bookmark = await self._restorer.run(self._link.layout.tombstones_ms)
            except Exception as error:
                logger.warning("the copy of partition %d is behind: %r", self._partition, error)
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self._copied = bookmark.offsets.get("system", 0)
                await self._pulse.within(_REFRESH_SECONDS, lambda: self._known_end > self._copied)
