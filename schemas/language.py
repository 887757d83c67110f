"""What the machine language hands to others: its findings, a graph's outline, a paused step."""

from __future__ import annotations

from typing import Any, Literal

from msgspec import Struct


class Diagnostic(Struct, frozen=True):
    """Something wrong or doubtful in a graph. Lines and columns count from 1."""

    severity: Literal["error", "warning"]
    message: str
    line: int
    column: int
    source_line: str
    """The line itself, or the part of a very long one that starts `margin` characters in."""
    margin: int = 0

    def excerpt(self) -> str:
        """The source line, and a caret under the column."""
        before = self.source_line[: self.column - 1 - self.margin]
        return f"  {self.source_line}\n  {''.join(c if c == chr(9) else ' ' for c in before)}^"

    def __str__(self) -> str:
        return f"line {self.line}, column {self.column}: {self.message}\n{self.excerpt()}"


class Move(Struct, frozen=True):
    """A handler. It has no target if it stays put."""

    trigger: str
    target: str | None


class StateOutline(Struct, frozen=True):
    name: str
    start: bool
    finish: bool
    moves: list[Move]


class Continuation(Struct, frozen=True):
    """Where a step stopped to wait for a call. It holds only within one version of a graph."""

    trigger: str | None
    """The trigger being handled, or None for the launch."""
    payload: Any
    block: Literal["handler", "leave", "enter"]
    instruction: int
