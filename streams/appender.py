"""Callers' commands on their way into the log, and their results on the way back.

One append is in flight at a time. Whatever arrives meanwhile goes into the next one, as a single
record, so many callers share each round trip or disk sync.
"""

import asyncio
from collections import deque
from typing import Final, NamedTuple

from foldbox.schemas import codec, limits
from foldbox.schemas.errors import OutcomeUnknown, Overloaded, Unavailable
from foldbox.streams.intake import Intake
from foldbox.streams.log import Hint, Log
from foldbox.streams.partition import Partition
from foldbox.streams.waiting import Pulse

_WAITING_BYTES_MAX: Final = 16 << 20


class _Request(NamedTuple):
    commands: list[bytes]
    size: int
    results: asyncio.Future[list[bytes]]


class Appender:
    def __init__(self, log: Log, partition: Partition, intake: Intake) -> None:
        self._log, self._partition, self._intake = log, partition, intake
        self._queued: deque[_Request] = deque()
        self._in_flight: list[_Request] = []
        self._appended: deque[tuple[int, list[_Request]]] = deque()
        self._answers: dict[int, list[bytes]] = {}
        self._waiting_bytes = 0
        self._pulse = Pulse()
        self.clock_lead_ms = 0
        """How far the log's clock was ahead of this worker's at the last append."""

    def submit(self, commands: list[bytes], limited: bool = True) -> asyncio.Future[list[bytes]]:
        """Queue a group from `codec.pack`. The engine's own few are not `limited`."""
        size = sum(map(len, commands)) + len(commands)
        if limited and self._waiting_bytes + size > _WAITING_BYTES_MAX:
            raise Overloaded(f"partition {self._log.partition} has too many commands waiting")
        request = _Request(commands, size, asyncio.get_running_loop().create_future())
        self._waiting_bytes += size
        self._queued.append(request)
        self._pulse.beat()
        return request.results

    async def run(self) -> None:
        while True:
            await self._pulse.until(lambda: self._queued)
            self._in_flight = self._take_record()
            commands = [command for request in self._in_flight for command in request.commands]
            # The record may be folded before its offset is known here, so keep every result.
            self._partition.answers = self._answers
            record = await self._log.append(self._log.partition, codec.join(commands))
            self.clock_lead_ms = record.timestamp - self._log.now()
            self._appended.append((record.offset, self._in_flight))
            self._in_flight = []
            self._intake.hint(Hint(record.offset, [record], record.offset + 1))
            self.answer()

    def answer(self) -> None:
        """Give results to the callers whose records have been folded."""
        while self._appended and self._appended[0][0] < self._partition.position:
            offset, requests = self._appended.popleft()
            results, start = self._answers.pop(offset), 0
            for commands, size, future in requests:
                if not future.done():
                    future.set_result(results[start : start + len(commands)])
                start += len(commands)
                self._waiting_bytes -= size
        if self._in_flight:
            return
        if not self._appended:
            self._answers.clear()
            self._partition.answers = None
        elif self._answers:
            for offset in self._answers.keys() - {offset for offset, _ in self._appended}:
                del self._answers[offset]

    def fail(self, cause: str) -> None:
        """Tell every waiting caller whether its commands can have reached the log."""
        sent = [*self._in_flight, *(each for _, requests in self._appended for each in requests)]
        for requests, error in (sent, OutcomeUnknown), (self._queued, Unavailable):
            for request in requests:
                if not request.results.done():
                    request.results.set_exception(error(cause))

    def _take_record(self) -> list[_Request]:
        requests = [self._queued.popleft()]
        size = requests[0].size
        while self._queued and (size := size + self._queued[0].size) < limits.command_bytes_max:
            requests.append(self._queued.popleft())
        return requests
