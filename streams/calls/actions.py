"""Users' own actions: Python functions that a graph calls by name."""

import inspect
import re
from collections.abc import Callable
from typing import Any, Final, Self, TypeVar, overload

from foldbox.processors.language.actions import BUILT_IN
from foldbox.schemas.values import Json
from foldbox.streams.calls.attempts import Attempt, CallFailed

F = TypeVar("F", bound=Callable[..., Any])

_OFFERED: Final = ("idempotency_key", "machine", "attempt")


class Action:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.is_async = inspect.iscoroutinefunction(function)
        self._signature = inspect.signature(function)
        self._wanted = [
            name
            for name, parameter in self._signature.parameters.items()
            if name in _OFFERED and parameter.kind is parameter.KEYWORD_ONLY
        ]
        self._counts_that_fit: set[int] = set()

    def keywords(self, arguments: list[Json], attempt: Attempt) -> dict[str, Any]:
        """What the function asks to know. No retry would mend arguments that do not fit it."""
        keywords = {name: getattr(attempt, name) for name in self._wanted}
        if len(arguments) not in self._counts_that_fit:
            try:
                self._signature.bind(*arguments, **keywords)
            except TypeError as error:
                raise CallFailed(f"the arguments do not fit the function: {error}") from None
            self._counts_that_fit.add(len(arguments))
        return keywords

    def is_reload_of(self, other: Self) -> bool:
        return _home(self.function) == _home(other.function)


ACTIONS: Final[dict[str, Action]] = {}


@overload
def action(function: F, /) -> F: ...
@overload
def action(name: str, /) -> Callable[[F], F]: ...
def action(subject: F | str, /) -> F | Callable[[F], F]:
    """Let graphs call a function, by its own name or, as `@action("name")`, by another.

    It gets the graph's arguments, and any of `idempotency_key`, `machine` and `attempt` that it
    declares as keyword-only. It returns JSON. It runs at least once for each call.
    """
    if isinstance(subject, str):
        return lambda function: _register(subject, function)
    return _register(subject.__name__, subject)


def _register(name: str, function: F) -> F:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError(f"a graph cannot spell the action {name!r}: use letters, digits and _")
    if name in BUILT_IN:
        raise ValueError(f"the action {name} is built in; choose another name")
    new, old = Action(function), ACTIONS.get(name)
    if old and not new.is_reload_of(old):
        raise ValueError(f"the action {name} is registered already, as {_home(old.function)}")
    ACTIONS[name] = new
    return function


def _home(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{getattr(function, '__qualname__', function)}"
