"""Finding commands' results in the results topic.

A result is in the same partition as its command, and is known by its `key` and `id`. A partition is
read only while someone waits on it, and once for all who do.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Final

import msgspec

from foldbox.schemas.base import Command
from foldbox.schemas.errors import FoldboxError, OutcomeUnknown
from foldbox.schemas.names import partition_of
from foldbox.streams.kafka.formats import result_json
from foldbox.streams.kafka.reader import Place, Reader

_POLL_SECONDS: Final = 0.002
_POLL_SECONDS_MAX: Final = 0.1


class _Result(msgspec.Struct):
    key: str | None
    id: str | None
    position: str
    outcome: str
    code: str | None = None


_decode = msgspec.json.Decoder(_Result).decode


class _Wait:
    """One call's share of a partition."""

    def __init__(self, commands: list[Command]) -> None:
        self.missing = Counter((command.key, command.id) for command in commands)
        self.left = len(commands)
        self.seen: list[tuple[_Result, bytes]] = []
        self.results: dict[tuple[str | None, str | None], list[bytes]] = defaultdict(list)

    def take(self, first_offset: int) -> None:
        """An id's earlier use may have its result still on the way. A retry is never `applied`."""
        seen, self.seen = self.seen, []
        for result, data in seen:
            name: Any = result.key, result.id
            earlier = int(result.position.partition(":")[2]) < first_offset
            if earlier and (result.outcome == "applied" or result.code == "key_reused"):
                continue
            if self.missing[name]:
                self.missing[name] -= 1
                self.left -= 1
                self.results[name].append(data)


class _Tail:
    def __init__(self, reader: Reader, place: Place) -> None:
        self._reader, self._place = reader, place
        self._waits: set[_Wait] = set()
        self._offset = self._fetches = 0
        self._turn = asyncio.Lock()

    async def join(self, wait: _Wait) -> None:
        async with self._turn:
            if not self._waits:
                self._offset = (await self._reader.ends([self._place], stable=False))[self._place]
            self._waits.add(wait)

    def leave(self, wait: _Wait) -> None:
        self._waits.discard(wait)

    async def finish(self, wait: _Wait, first_offset: int) -> None:
        pause = _POLL_SECONDS
        while True:
            wait.take(first_offset)
            if not wait.left:
                return
            if not await self._read():
                await asyncio.sleep(pause)
                pause = min(pause * 1.2, _POLL_SECONDS_MAX)

    async def _read(self) -> bool:
        """Whether there was anything new. Callers that arrive during a fetch share it."""
        fetches, offset = self._fetches, self._offset
        async with self._turn:
            if self._fetches == fetches:
                batch = await self._reader.fetch(self._place, self._offset)
                self._offset, self._fetches = batch.end, fetches + 1
                for record in batch.records:
                    self._share(result_json(record.value or b"{}"))
        return self._offset > offset

    def _share(self, data: bytes) -> None:
        result = _decode(data)
        for wait in self._waits:
            if (result.key, result.id) in wait.missing:
                wait.seen.append((result, data))


class Verdicts:
    def __init__(self, reader: Reader, topic: str, partitions: int, seconds: float) -> None:
        self._tails = [_Tail(reader, (topic, number)) for number in range(partitions)]
        self._seconds = seconds

    async def of(
        self, commands: Sequence[Command], deliver: Callable[[], Awaitable[dict[int, int]]]
    ) -> list[bytes]:
        """The results of commands with ids. `deliver` logs them, and gives the first offsets."""
        places = [partition_of(command.key, len(self._tails)) for command in commands]
        groups: dict[int, list[Command]] = defaultdict(list)
        for place, command in zip(places, commands, strict=True):
            groups[place].append(command)
        waits = {place: _Wait(group) for place, group in groups.items()}
        try:
            for place, wait in waits.items():
                await self._tails[place].join(wait)
            await self._finish(waits, await deliver())
        finally:
            for place, wait in waits.items():
                self._tails[place].leave(wait)
        return [
            waits[place].results[command.key, command.id].pop(0)
            for place, command in zip(places, commands, strict=True)
        ]

    async def _finish(self, waits: dict[int, _Wait], offsets: dict[int, int]) -> None:
        try:
            async with asyncio.timeout(self._seconds):
                for place, wait in waits.items():
                    await self._tails[place].finish(wait, offsets[place])
        except (FoldboxError, TimeoutError) as error:
            cause = str(error) or f"none came in {self._seconds:g} s; is a worker running?"
            raise OutcomeUnknown(
                f"the commands are in the log, with no verdict: {cause}"
            ) from error
