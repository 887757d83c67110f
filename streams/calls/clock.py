"""Time as the runner of calls meets it. The test kit has a clock of its own."""

import asyncio
import random
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager


class Clock:
    def timeout(self, seconds: float) -> AbstractAsyncContextManager[object]:
        return asyncio.timeout(seconds)

    def after(self, seconds: float, callback: Callable[[], None]) -> Callable[[], None]:
        """Call back after a pause, a little longer so that retries spread. Returns its cancel."""
        delay = seconds * random.uniform(1, 1.2)
        return asyncio.get_running_loop().call_later(delay, callback).cancel
