"""Which records a partition folds next.

Batches that are offered are only hints: they may repeat, overlap, or never come. The partition's
own position is the truth, and whatever the hints leave out is read from the log.
"""

import asyncio
from typing import Final

from foldbox.streams.log import Hint, Log
from foldbox.streams.waiting import Pulse

_HINTS_MAX: Final = 2
_OFFER_SECONDS_MAX: Final = 1.0
_BLOCKED_SECONDS: Final = 0.02


class Intake:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._hints: list[Hint] = []
        self._pulse = Pulse()
        self._reading = False
        self.known_end = 0
        """The log reaches at least this far."""

    def expect(self, end: int) -> None:
        if end > self.known_end:
            self.known_end = end
            self._pulse.beat()

    def hint(self, batch: Hint) -> None:
        self._hints.append(batch)
        self.known_end = max(self.known_end, batch.end)
        self._pulse.beat()

    async def offer(self, batch: Hint, patient: bool) -> None:
        """Hint if there is room. A `patient` caller waits a little for it, which paces fetching.

        It does not wait while the partition reads a backlog, since no room will come soon.
        """
        seconds = _OFFER_SECONDS_MAX if patient and not self._reading else 0
        if await self._pulse.within(seconds, lambda: len(self._hints) < _HINTS_MAX):
            self.hint(batch)
        else:
            self.expect(batch.end)

    async def next(self, position: int) -> Hint:
        """A batch that holds `position`."""
        while True:
            self._drop_passed(position)  # or the next offer might wait for their room
            await self._pulse.until(lambda: self.known_end > position)
            self._drop_passed(position)
            for index, hint in enumerate(self._hints):
                if hint.start <= position:
                    self._reading = False
                    return self._hints.pop(index)
            self._reading = True
            batch = await self._log.stream(position)
            if batch.end > position:
                return batch
            await asyncio.sleep(_BLOCKED_SECONDS)  # behind a publisher's open transaction

    def _drop_passed(self, position: int) -> None:
        if self._hints:
            self._hints = [hint for hint in self._hints if hint.end > position]
        self._pulse.beat()
