"""How a table tells the engine which function handles what."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Final, TypeVar

from foldbox.schemas.base import NO_CHANGE, Command, Internal, Query, Verdict

if TYPE_CHECKING:
    from foldbox.processors.step import Step, View

F = TypeVar("F", bound=Callable[..., Any])

FOLDS: Final[dict[type[Command], Callable[["Step", Any], Verdict]]] = {}
GUARDS: Final[dict[type[Command], Callable[["Step", Any], None]]] = {}
READERS: Final[dict[type[Query[Any]], Callable[["View", Any], Any]]] = {}
HOLDS: Final[dict[str, Callable[["View"], bool]]] = {}
ERASERS: Final[list[Callable[["Step"], None]]] = []
OPENERS: Final[list[Callable[["View"], Iterable[Command]]]] = []


def folds(*commands: type[Command]) -> Callable[[F], F]:
    """Register `(step, command) -> Verdict`."""

    def register(fold: F) -> F:
        def unless_erased(step: "Step", command: Internal) -> Verdict:
            return (
                fold(step, command) if command.generation in (None, step.generation) else NO_CHANGE
            )

        for command in commands:
            FOLDS[command] = unless_erased if issubclass(command, Internal) else fold
        return fold

    return register


def guards(*commands: type[Command]) -> Callable[[F], F]:
    """Register `(step, command)`, which may reject a retry before its saved result is given."""
    return _into(GUARDS, commands)


def reads(*queries: type[Query[Any]]) -> Callable[[F], F]:
    """Register `(view, query) -> answer`. For a survey the view has no key of its own."""
    return _into(READERS, queries)


def holds(table: str) -> Callable[[F], F]:
    """Register `(view) -> bool`, which says whether the key is listed in `table`."""
    return _into(HOLDS, [table])


def on_erase(function: F) -> F:
    """Register `(step)`, which drops the timers and shared rows of a key about to be erased."""
    ERASERS.append(function)
    return function


def on_open(function: F) -> F:
    """Register `(view) -> commands`, which a partition's new owner logs before any caller's."""
    OPENERS.append(function)
    return function


def _into(registry: dict[Any, Any], names: Iterable[Any]) -> Callable[[F], F]:
    def register(function: F) -> F:
        registry.update(dict.fromkeys(names, function))
        return function

    return register
