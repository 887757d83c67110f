"""What compiled code runs against."""

from __future__ import annotations

from abc import ABC, abstractmethod

from foldbox.processors.language.values import Meter, ScriptError, Value
from foldbox.schemas.calls import Request


class Run(Meter, ABC):
    """One machine's data while it steps, and the doors to everything beyond that data."""

    __slots__ = ("answer", "ctx", "key", "left", "now", "payload", "state")

    key: str
    now: int
    state: str
    ctx: dict[str, Value]
    payload: Value
    left: bool  # the next move skips the leave hooks
    answer: Value  # of the call that the step has just waited for

    @abstractmethod
    def move(self, state: str, trigger: str | None = None) -> None:
        """Change `state`, between the leave hooks and the enter hooks."""

    @abstractmethod
    def act(self, action: str, arguments: list[Value], *, kept: bool) -> Value:
        """Perform an immediate action. `kept` says whether the graph uses its result."""

    @abstractmethod
    def call(self, request: Request, *, at: int, detached: bool) -> None:
        """Start the outside call that is written at offset `at`."""

    @abstractmethod
    def report(self, action: str, error: ScriptError) -> None:
        """Take note that a `!` statement failed. The step goes on."""
