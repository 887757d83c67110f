"""Stand-ins for every outside call. Nothing leaves the process."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from foldbox.schemas.calls import Request
from foldbox.schemas.values import Json
from foldbox.streams.calls import answers
from foldbox.streams.calls.actions import Action
from foldbox.streams.calls.attempts import Attempt, CallFailed
from foldbox.streams.calls.redaction import Redactor
from foldbox.testing.clock import FakeClock


class FakeCall(NamedTuple):
    """One attempt at a call. In its arguments a secret reads `secret-NAME`."""

    action: str
    arguments: list[Json]
    machine: str
    idempotency_key: str
    attempt: int
    time: int


class Fakes:
    def __init__(self, clock: FakeClock) -> None:
        self.calls: list[FakeCall] = []
        self.complaints: list[BaseException] = []
        """What should fail the test, rather than the call."""
        self._clock = clock
        self._fakes: dict[str, tuple[Action, float]] = {}

    def add(self, name: str, function: Callable[..., Any], seconds: float) -> None:
        self._fakes[name] = Action(function), seconds

    async def send(self, request: Request, attempt: Attempt) -> Json:
        name, arguments = request.action, request.filled("secret-{}".format)
        machine, key, number, _ = attempt
        self.calls.append(FakeCall(name, arguments, machine, key, number, self._clock.now))
        try:
            return answers.checked(await self._run(name, arguments, attempt))
        except CallFailed as error:
            raise answers.cleaned(error, Redactor({})) from None
        except AssertionError as error:
            self.complaints.append(error)
            raise CallFailed("an assertion in the test failed") from None
        except Exception as error:
            raise answers.cleaned(answers.failure_from(error), Redactor({})) from None

    async def _run(self, name: str, arguments: list[Json], attempt: Attempt) -> object:
        if name not in self._fakes:
            raise AssertionError(f"{attempt.machine!r} called {name}: add fake({name!r}, ...)")
        action, seconds = self._fakes[name]
        if seconds:
            await self._clock.sleep(seconds)
        result = action.function(*arguments, **action.keywords(arguments, attempt))
        return await result if inspect.isawaitable(result) else result
