"""The ordinary client, with a few more methods."""

import contextlib
import os
from collections.abc import AsyncIterator, Callable
from datetime import timedelta
from pathlib import Path
from typing import Any, Final

from foldbox.backend import Backend
from foldbox.client.clients import Client
from foldbox.client.link import Link
from foldbox.client.session import Session
from foldbox.handles.base import finish
from foldbox.schemas.values import Json
from foldbox.testing.clock import FakeClock
from foldbox.testing.engine import Engine
from foldbox.testing.fakes import FakeCall, Fakes

START: Final = 1_767_225_600_000  # 2026-01-01T00:00:00Z


class Sandbox(Client):
    """A command returns once all that follows from it has happened: calls, children and mail."""

    def __init__(self, folder: str | os.PathLike[str], *, now: int = START) -> None:
        self._clock = FakeClock(now)
        self._fakes = Fakes(self._clock)
        self._engine = Engine(Path(folder), self._clock, self._fakes)
        link = Link(self._open, survives_fork=False)
        super().__init__(Session(link, blocking=True, retry_seconds=0))
        finish(self._session.open())

    @property
    def now(self) -> int:
        """The fake time, in Unix milliseconds."""
        return self._clock.now

    @property
    def calls(self) -> list[FakeCall]:
        """Every attempt at an outside call so far, in order."""
        return self._fakes.calls

    def fake(
        self,
        action: str,
        function: Callable[..., Any] | None = None,
        *,
        returns: Json = None,
        takes: timedelta = timedelta(),
    ) -> None:
        """Answer an action with `function`, written like a real one, or else with `returns`.

        Each attempt first `takes` so much of the fake clock's time.
        """
        self._fakes.add(action, function or (lambda *_: returns), takes.total_seconds())

    def advance(self, span: timedelta = timedelta(), /, **units: float) -> None:
        """Let time pass, as in `advance(days=3)`. Timers, retries and time-outs come in order."""
        ms = _milliseconds(span + timedelta(**units))
        finish(self._session.call(lambda _: self._engine.advance(ms)))

    def restart(self, downtime: timedelta = timedelta(), /, **units: float) -> None:
        """Stop the engine, and start it again after some downtime. Unanswered calls repeat."""
        ms = _milliseconds(downtime + timedelta(**units))
        finish(self._session.call(lambda _: self._engine.restart(ms)))

    @contextlib.asynccontextmanager
    async def _open(self) -> AsyncIterator[Backend]:
        try:
            await self._engine.start()
            yield self._engine
        finally:
            await self._engine.close()


def _milliseconds(span: timedelta) -> int:
    if span < timedelta():
        raise ValueError("time cannot go back")
    return span // timedelta(milliseconds=1)
