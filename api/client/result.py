"""What became of a command."""

from typing import Any, Self

from foldbox.schemas.base import Outcome
from foldbox.schemas.errors import FoldboxError, Rejected


class Result(dict[str, Any]):
    """A result as it is on the wire. Every field is also an attribute, the table's own included."""

    __slots__ = ()

    outcome: Outcome
    id: str | None
    key: str | None
    position: str | None
    time: int | None

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"this result has {', '.join(self)}, but no {name}") from None

    @property
    def ok(self) -> bool:
        """Whether the command was accepted: `applied`, `duplicate` or `no_change`."""
        return self["outcome"] not in ("rejected", "conflict")

    def check(self) -> Self:
        """This result if it is `ok`. Otherwise raises `Rejected` or `Conflict`."""
        if self["outcome"] == "rejected":
            raise Rejected(self["code"], self["message"])
        if self["outcome"] == "conflict":
            raise Conflict(self)
        return self


class Conflict(FoldboxError):
    """The key did not hold what the command expected, so nothing changed. Read, and try again."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        result = self.result
        if "child" in result:
            return f"in {result.key!r}, the entry {result.child} got there first"
        if result.get("attr") is not None:
            place = f"{result.attr!r} of {result.entity!r} in {result.key!r}"
            return f"{place} is {result.expected!r}, not {result.given!r}"
        return f"{result.key!r} did not hold what the command expected: {result}"
