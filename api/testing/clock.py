"""A clock that moves only when it is told to."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Callable

from sortedcontainers import SortedDict

from foldbox.streams.calls.clock import Clock


class FakeClock(Clock):
    def __init__(self, now: int) -> None:
        self.now = now
        self._alarms: SortedDict[tuple[int, int], Callable[[], None]] = SortedDict()
        self._order = itertools.count()
        self._sleeps: set[asyncio.Future[None]] = set()

    @property
    def next_due(self) -> int | None:
        return self._alarms.peekitem(0)[0][0] if self._alarms else None

    @property
    def sleepers(self) -> int:
        """How many tasks cannot go on until the clock moves."""
        return sum(not sleep.done() for sleep in self._sleeps)

    def ring(self) -> None:
        while (due := self.next_due) is not None and due <= self.now:
            self._alarms.popitem(0)[1]()

    def after(self, seconds: float, callback: Callable[[], None]) -> Callable[[], None]:
        alarm = self.now + round(seconds * 1000), next(self._order)
        self._alarms[alarm] = callback

        def cancel() -> None:
            self._alarms.pop(alarm, None)

        return cancel

    @contextlib.asynccontextmanager
    async def timeout(self, seconds: float) -> AsyncIterator[None]:
        async with asyncio.timeout(None) as limit:
            cancel = self.after(seconds, lambda: limit.reschedule(0))
            try:
                yield
            finally:
                cancel()

    async def sleep(self, seconds: float) -> None:
        sleep = asyncio.get_running_loop().create_future()
        cancel = self.after(seconds, lambda: sleep.set_result(None))
        self._sleeps.add(sleep)
        try:
            await sleep
        finally:
            self._sleeps.remove(sleep)
            cancel()
