"""Ways through a tree that can stop after any move, and carry on from a cursor.

A move reads a few rows at most and may find nothing: the climb out of a deep branch is as many
moves as the branch is long. Whoever drives a walk decides how much effort it gets.
"""

import re
from typing import Final, Protocol

from foldbox.processors.logs.tree import Tree
from foldbox.schemas.errors import Rejected
from foldbox.schemas.log_ids import TOP
from foldbox.schemas.logs import LogEntry

Found = tuple[int, LogEntry]

_NUMBER: Final = "([0-9]{1,18})"


class Walk(Protocol):
    @property
    def cursor(self) -> str | None:
        """Where the next move starts, or None at the end."""

    @property
    def done(self) -> bool: ...

    def move(self) -> Found | None: ...


class Descent:
    """Depth first through what lies below `top`.

    Entries numbered above `horizon` are passed over, and the cursor carries it, so that all the
    pages of a read show the tree as it was at the first.
    """

    def __init__(self, tree: Tree, top: int, horizon: int, cursor: str | None = None) -> None:
        self._tree, self._top = tree, top
        self._horizon, self._at, self._going_down = horizon, top, True
        if cursor is not None:
            seen, at, direction = _parse(f"{_NUMBER}-{_NUMBER}-(down|up)", cursor)
            self._horizon, self._at, self._going_down = int(seen), int(at), direction == "down"
        self._parents: dict[int, int] = {}
        self._siblings: dict[int, list[int]] = {}  # by parent, those still to visit, last first

    @property
    def done(self) -> bool:
        return self._at <= self._top and not self._going_down

    @property
    def cursor(self) -> str | None:
        direction = "down" if self._going_down else "up"
        return None if self.done else f"{self._horizon}-{self._at}-{direction}"

    def move(self) -> Found | None:
        if self._going_down:
            child = self._first_child()
            self._going_down = child is not None
            return None if child is None else self._enter(child)
        parent = self._parents.pop(self._at, None)
        if parent is None:
            parent = _visit(self._tree, self._at).parent
        sibling = self._next_sibling(parent)
        if sibling is None:
            self._at = parent
            return None
        return self._enter(sibling)

    def _enter(self, number: int) -> Found | None:
        entry = _visit(self._tree, number)
        self._at, self._going_down = number, True
        self._parents[number] = entry.parent
        return number, entry

    def _first_child(self) -> int | None:
        fork = self._tree.fork(self._at)
        return fork.first if fork and fork.first <= self._horizon else None

    def _next_sibling(self, parent: int) -> int | None:
        if not (waiting := self._siblings.get(parent)):
            waiting = self._siblings[parent] = self._tree.siblings_after(parent, self._at)[::-1]
        return waiting.pop() if waiting and waiting[-1] <= self._horizon else None


class Children(Descent):
    """A descent of one level."""

    def _first_child(self) -> int | None:
        return super()._first_child() if self._at == self._top else None


class Leaves(Descent):
    """A descent that finds only the entries it cannot go below."""

    def _enter(self, number: int) -> Found | None:
        found = super()._enter(number)
        self._going_down = self._first_child() is not None
        return None if self._going_down else found


class Climb:
    """From an entry up through its ancestors, stopping short of `ancestor` or at the top."""

    def __init__(self, tree: Tree, start: int, ancestor: int, cursor: str | None = None) -> None:
        self._tree, self._ancestor = tree, ancestor
        self._at = start if cursor is None else int(_parse(_NUMBER, cursor)[0])

    @property
    def done(self) -> bool:
        return self._at in (self._ancestor, TOP)

    @property
    def cursor(self) -> str | None:
        return None if self.done else str(self._at)

    def move(self) -> Found:
        number, entry = self._at, _visit(self._tree, self._at)
        self._at = entry.parent
        return number, entry


class Picks:
    """The entries with the given numbers, where there are any."""

    def __init__(self, tree: Tree, numbers: list[int], cursor: str | None = None) -> None:
        self._tree, self._numbers = tree, numbers
        self._index = 0 if cursor is None else int(_parse(_NUMBER, cursor)[0])

    @property
    def done(self) -> bool:
        return self._index >= len(self._numbers)

    @property
    def cursor(self) -> str | None:
        return None if self.done else str(self._index)

    def move(self) -> Found | None:
        number = self._numbers[self._index]
        self._index += 1
        entry = self._tree.entry(number)
        return None if entry is None else (number, entry)


def _visit(tree: Tree, number: int) -> LogEntry:
    """Rows lead only to entries that exist, so a missing one came from a cursor."""
    entry = tree.entry(number)
    if entry is None:
        raise _bad_cursor()
    return entry


def _parse(pattern: str, cursor: str) -> tuple[str, ...]:
    match = re.fullmatch(pattern, cursor)
    if match is None:
        raise _bad_cursor()
    return match.groups()


def _bad_cursor() -> Rejected:
    return Rejected("bad_request", "`after` must be the `next` of this same read's last page")
