"""Threads for one blocking action.

The standard executor would keep the process alive for a function that never returns, so these are
daemons. A function whose caller has given up keeps its thread, so threads stay bounded.
"""

import asyncio
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from foldbox.streams.mailbox import Mailbox

_Outcome = tuple[Any, BaseException | None]


class Threads:
    def __init__(self, name: str, most: int) -> None:
        self._name, self._most = name, most
        self._loop = asyncio.get_running_loop()
        self._free = asyncio.Semaphore(most)
        self._jobs: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[_Outcome]] | None]
        self._jobs = SimpleQueue()
        self._mailbox = Mailbox(self._loop)
        self._threads = self._busy = 0

    async def run(self, function: Callable[[], Any]) -> Any:
        if self._busy == self._threads < self._most:
            threading.Thread(target=self._work, name=f"foldbox {self._name}", daemon=True).start()
            self._threads += 1
        await self._free.acquire()
        self._busy += 1
        outcome: asyncio.Future[_Outcome] = self._loop.create_future()
        self._jobs.put((function, outcome))
        result, error = await outcome
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        for _ in range(self._threads):
            self._jobs.put(None)

    def _work(self) -> None:
        for function, future in iter(self._jobs.get, None):
            try:
                self._mailbox.post(self._collect, future, (function(), None))
            except BaseException as error:
                self._mailbox.post(self._collect, future, (None, error))

    def _collect(self, future: asyncio.Future[_Outcome], outcome: _Outcome) -> None:
        self._busy -= 1
        self._free.release()
        if not future.done():
            future.set_result(outcome)
