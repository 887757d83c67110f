"""Getting work from other threads onto an event loop."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any


class Mailbox:
    """Like `call_soon_threadsafe`, but callbacks that arrive together share one wake-up.

    A wake-up is a system call, which hands the interpreter to another thread. Under load that
    costs more than all the rest of a small request.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._posted: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
        self._woken = False

    def post(self, callback: Callable[..., object], *arguments: Any) -> None:
        """Run `callback` on the loop, in order, unless the loop has closed. It must not raise."""
        self._posted.append((callback, arguments))
        if not self._woken:
            try:
                self._woken = True
                self.loop.call_soon_threadsafe(self._deliver)
            except RuntimeError:
                self._posted.clear()
            except KeyboardInterrupt:  # the next post must not count on this one
                self._woken = False
                raise

    def _deliver(self) -> None:
        self._woken = False  # first, so that nothing is posted unnoticed
        for _ in range(len(self._posted)):
            callback, arguments = self._posted.popleft()
            callback(*arguments)
