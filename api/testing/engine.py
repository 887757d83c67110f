"""The embedded engine, run until it has nothing left to do before any caller is answered."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from foldbox.router import Router
from foldbox.schemas.base import Command
from foldbox.schemas.system import Tick
from foldbox.streams.calls.runner import SENDING_MAX, Runner
from foldbox.streams.courier import outboxes
from foldbox.streams.embedded import EmbeddedHost
from foldbox.streams.tenure import Tenure
from foldbox.testing.clock import FakeClock
from foldbox.testing.fakes import Fakes

_SETTLE_SECONDS_MAX = 30.0


class Engine(Router):
    def __init__(self, folder: Path, clock: FakeClock, fakes: Fakes) -> None:
        self._clock, self._fakes = clock, fakes
        super().__init__(EmbeddedHost(folder, [self._make_calls], lambda: clock.now))

    async def start(self) -> None:
        await self.host.start()
        await self._settle()

    async def submit(self, commands: Sequence[Command]) -> list[bytes]:
        results = await super().submit(commands)
        await self._settle()
        return results

    async def advance(self, ms: int) -> None:
        """Stop at every moment when something is due, so that nothing is skipped or late."""
        clock, end = self._clock, self._clock.now + ms
        while True:
            moments = self._tenure.partition.next_due(), clock.next_due, end
            clock.now = max(clock.now, min(each for each in moments if each is not None))
            await self._tenure.submit([Tick()])
            clock.ring()
            await self._settle()
            if clock.now >= end:
                return

    async def restart(self, downtime_ms: int) -> None:
        await self.host.stop()
        self._clock.now += downtime_ms
        await self.start()

    async def _make_calls(self, tenure: Tenure) -> None:
        self._tenure = tenure
        self._runner = Runner(tenure, self._fakes, SENDING_MAX, self._clock)
        await self._runner.run()

    async def _settle(self) -> None:
        deadline = asyncio.get_running_loop().time() + _SETTLE_SECONDS_MAX
        while await self._nudge():
            if asyncio.get_running_loop().time() > deadline:
                raise AssertionError("the machines never come to rest: do their calls loop?")
        if complaints := self._fakes.complaints:
            self._fakes.complaints = []
            raise complaints[0]

    async def _nudge(self) -> bool:
        """Let the engine do its next piece of work, and tell whether there was any."""
        await asyncio.sleep(0)
        tenure, runner = self._tenure, self._runner
        step, due = tenure.partition.step, tenure.partition.next_due()
        if runner.is_busy or runner.sending > self._clock.sleepers:
            return True
        if step.offset < await tenure.log.end():
            await tenure.catch_up()
        elif step.urgent or step.mailed:
            await tenure.checkpoint()
        elif any(box.acknowledged < box.sent for box in outboxes(step.shared, 1)):
            await tenure.deliver_mail()
        elif due is not None and due <= self._clock.now:
            await tenure.submit([Tick()])
        else:
            return False
        return True
