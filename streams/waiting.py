"""Waiting for a condition on state that one event loop owns."""

import asyncio
import contextlib
from collections.abc import Callable


def release(waiter: asyncio.Future[None]) -> None:
    """Let a waiter go on, unless it has given up or been let go already."""
    if not waiter.done():
        waiter.set_result(None)


class Pulse:
    """Whoever changes the state calls `beat`, and every waiter looks at its condition again."""

    def __init__(self) -> None:
        self._waiters: list[asyncio.Future[None]] = []

    def beat(self) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            waiter = asyncio.get_running_loop().create_future()
            self._waiters.append(waiter)
            try:
                await waiter
            except asyncio.CancelledError:
                with contextlib.suppress(ValueError):
                    self._waiters.remove(waiter)
                raise

    async def within(self, seconds: float | None, condition: Callable[[], object]) -> bool:
        """Wait for `condition`, but no longer than `seconds`. Returns whether it holds."""
        if not condition():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self.until(condition)
        return bool(condition())
