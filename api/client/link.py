"""A backend on a thread of its own, so that any thread and any event loop may call it.

The embedded engine blocks its loop while the disk syncs, and its timers must fire while the
caller does something else. Neither suits a loop that belongs to the caller.
"""

import asyncio
import atexit
import contextlib
import os
import selectors
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Final, TypeVar

from foldbox.backend import Backend
from foldbox.schemas.errors import StoreError
from foldbox.streams.mailbox import Mailbox

T = TypeVar("T")
Opener = Callable[[], AbstractAsyncContextManager[Backend]]

# A forked child shares its parent's epoll set, and would disturb it. poll keeps no such state.
_Selector: Final = getattr(selectors, "PollSelector", selectors.DefaultSelector)

_inherited: Final[list["_Engine"]] = []
"""The parent's connections, which a forked child must neither use nor finalise."""


class Closed(StoreError):
    """The client has been closed."""


class _Engine:
    """One thread, from opening the backend to closing it."""

    def __init__(self, opener: Opener) -> None:
        self.pid = os.getpid()
        self.loop = asyncio.SelectorEventLoop(_Selector())
        self._mailbox = Mailbox(self.loop)
        self.stopped: Future[None] = Future()
        self.stopped.set_running_or_notify_cancel()  # a waiter that gives up cancels nothing
        self._backend: asyncio.Future[Backend] = self.loop.create_future()
        self._stopping = asyncio.Event()
        self._calls: set[asyncio.Task[object]] = set()
        threading.Thread(target=self._run, args=[opener], name="foldbox", daemon=True).start()

    def call(self, action: Callable[[Backend], Awaitable[T]]) -> Future[T]:
        answer: Future[T] = Future()
        self._mailbox.post(self._begin, action, answer)
        return answer

    def stop(self) -> None:
        self._mailbox.post(self._stopping.set)

    def _begin(self, action: Callable[[Backend], Awaitable[T]], answer: Future[T]) -> None:
        task = self.loop.create_task(self._perform(action))
        self._calls.add(task)
        task.add_done_callback(partial(self._end, answer))
        answer.add_done_callback(lambda _: None if task.done() else self._mailbox.post(task.cancel))

    async def _perform(self, action: Callable[[Backend], Awaitable[T]]) -> T:
        backend = self._backend
        return await action(backend.result() if backend.done() else await asyncio.shield(backend))

    def _end(self, answer: Future[T], task: asyncio.Task[T]) -> None:
        self._calls.remove(task)
        # The failure is fetched even if its caller gave up, or asyncio would log it.
        closed = task.cancelled()
        error = Closed("the client was closed during this call") if closed else task.exception()
        if answer.set_running_or_notify_cancel():
            answer.set_result(task.result()) if error is None else answer.set_exception(error)

    def _run(self, opener: Opener) -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
                runner.run(self._serve(opener))
        except BaseException as error:
            self.stopped.set_exception(error)
        else:
            self.stopped.set_result(None)

    async def _serve(self, opener: Opener) -> None:
        async with contextlib.AsyncExitStack() as stack:
            try:
                self._backend.set_result(await stack.enter_async_context(opener()))
            except Exception as error:
                self._backend.set_exception(error)
            await self._stopping.wait()
            calls = [call for call in self._calls if call.cancel()]
            await asyncio.gather(*calls, return_exceptions=True)


class Link:
    """Opens its backend at the first call, and again in a forked child if it `survives_fork`."""

    def __init__(self, opener: Opener, *, survives_fork: bool) -> None:
        self._opener, self._survives_fork = opener, survives_fork
        self._engine: _Engine | None = None
        self._closed = False
        self._locks: dict[int, threading.Lock] = {}

    def call(self, action: Callable[[Backend], Awaitable[T]]) -> Future[T]:
        with self._lock():
            return self._running().call(action)

    def close(self) -> Future[None]:
        with self._lock():
            was_closed, self._closed = self._closed, True
            atexit.unregister(self._close_at_exit)
            if self._engine and self._engine.pid == os.getpid():
                if not was_closed:
                    self._engine.stop()
                return self._engine.stopped
        nothing: Future[None] = Future()
        nothing.set_result(None)
        return nothing

    def _running(self) -> _Engine:
        if self._closed:
            raise Closed("this client is closed; connect again")
        if self._engine and self._engine.pid != os.getpid():
            if not self._survives_fork:
                raise StoreError(
                    "a folder belongs to the process that opened it, not to a forked child. To "
                    "share it, run `foldbox serve` and connect to its address."
                )
            _inherited.append(self._engine)
            self._engine = None
        if self._engine is None:
            self._engine = _Engine(self._opener)
            atexit.register(self._close_at_exit)
        return self._engine

    def _lock(self) -> threading.Lock:
        """One for each process: a fork copies a lock that another thread may be holding."""
        return self._locks.get(pid := os.getpid()) or self._locks.setdefault(pid, threading.Lock())

    def _close_at_exit(self) -> None:
        self.close().result()
