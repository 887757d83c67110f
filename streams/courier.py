"""Carries a partition's outbox to the logs of its targets.

Only checkpointed messages go, in order, and outside any transaction. After a failure the same
numbers go again, and the target skips those it has. Once they are in the target's log they are
sure to be folded, so the source acknowledges them to itself, which deletes the rows.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Final

from foldbox.processors.rows import Rows
from foldbox.schemas import codec, limits
from foldbox.schemas.base import Command
from foldbox.schemas.names import number
from foldbox.schemas.system import Acknowledge, Deliver, Letter, Outbox
from foldbox.streams.log import Log
from foldbox.streams.waiting import Pulse

logger = logging.getLogger(__name__)

_LETTERS_PER_TRIP: Final = 2000
_RETRY_SECONDS: Final = 0.5


def outboxes(shared: Rows, partitions: int) -> list[Outbox]:
    return [outbox for _, outbox in shared.scan(Outbox, limit=partitions)]


class Courier:
    def __init__(
        self,
        log: Log,
        checkpointed: Callable[[], Rows],
        submit: Callable[[list[Command]], Awaitable[object]],
    ) -> None:
        self._log, self._checkpointed, self._submit = log, checkpointed, submit
        self._carried: dict[int, int] = {}
        self._called = False
        self._pulse = Pulse()

    def call(self) -> None:
        """A checkpoint has committed new messages."""
        self._called = True
        self._pulse.beat()

    async def run(self) -> None:
        while True:
            await self._pulse.until(lambda: self._called)
            self._called = False
            waiting = outboxes(self._checkpointed(), self._log.partitions)
            own = [outbox for outbox in waiting if outbox.target == self._log.partition]
            async with asyncio.TaskGroup() as trips:
                for outbox in waiting:
                    if outbox not in own:
                        trips.create_task(self._carry(outbox))
            for outbox in own:  # last, since one of these may say that a broadcast is complete
                await self._carry(outbox)

    async def _carry(self, outbox: Outbox) -> None:
        name = number(outbox.target)
        # Read afresh for each trip: a former owner's acknowledgement may have deleted letters.
        while (
            done := self._carried_to(self._checkpointed().get(Outbox, name) or outbox)
        ) < outbox.sent:
            group = next(codec.pack(self._messages(outbox, done)))
            try:
                await self._log.append(outbox.target, codec.join(group))
            except Exception as error:
                logger.warning("messages to partition %d will be resent: %r", outbox.target, error)
                await asyncio.sleep(_RETRY_SECONDS)
                continue
            self._carried[outbox.target] = done + len(group)
            await self._submit([Acknowledge(outbox.target, done + len(group))])

    def _messages(self, outbox: Outbox, done: int) -> list[bytes]:
        prefix = f"{number(outbox.target)} "
        letters = self._checkpointed().scan(
            Letter,
            prefix,
            after=prefix + number(done),
            limit=min(_LETTERS_PER_TRIP, outbox.sent - done),
            bytes_max=limits.command_bytes_max,
        )
        return [
            codec.encode(Deliver(self._log.partition, count, letter.command))
            for count, (_, letter) in enumerate(letters, done + 1)
        ]

    def _carried_to(self, outbox: Outbox) -> int:
        return max(outbox.acknowledged, self._carried.get(outbox.target, 0))
