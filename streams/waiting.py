"""Waiting for a condition on state that one event loop owns."""

import asyncio
import contextlib
from collections.abc import Callable


def release(waiter: asyncio.Future[None]) -> None:
    """Let a waiter go on, unless it has given up or been let go already."""
    if not waiter.done():
        waiter.set_result(None)


class Pulse:
    """Whoever has changed the state calls `beat`, which wakes those whose condition now holds."""

    def __init__(self) -> None:
        self._waiters: dict[asyncio.Future[None], Callable[[], object]] = {}

    def beat(self) -> None:
        for waiter, condition in self._waiters.items():
            if not waiter.done() and condition():
                waiter.set_result(None)

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            waiter = asyncio.get_running_loop().create_future()
            self._waiters[waiter] = condition
            try:
                await waiter
            finally:
                del self._waiters[waiter]

    async def within(self, seconds: float | None, condition: Callable[[], object]) -> bool:
        """Wait for `condition`, but no longer than `seconds`. Returns whether it holds."""
        if not condition():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self.until(condition)
        return bool(condition())
