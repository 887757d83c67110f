"""Telling when an event need not wait its turn among those with the same timestamp.

Two changes give the same value in either order if they are at separate fields, add to one counter,
or name two elements of one set. Each change leaves traces, and looks for the traces of those that
it does not get on with, so the answer costs the same however many events there are.
"""

from collections.abc import Iterable, Iterator
from typing import Final

from foldbox.processors.boxes.events import Entry
from foldbox.processors.boxes.ops import Change, Path

_Trace = str | tuple[Path, str]

_SORTS: Final = {"add": "set", "del": "set", "inc": "counter"}
_RIVALS: Final = {"set": ("counter", "whole"), "counter": ("set", "whole"), "whole": ("any",)}


class Ties:
    """Events with one timestamp."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._stamps: set[str] = set()
        self._latest: dict[_Trace, str] = {}
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        self._stamps.add(entry.stamp)
        for trace in _left_by(entry):
            self._latest[trace] = max(self._latest.get(trace, ""), entry.stamp)

    def may_follow(self, entry: Entry) -> bool:
        """Whether it is new, and does after them all just what it would do in its place."""
        if entry.parsed.opaque or entry.stamp in self._stamps:
            return False
        return all(self._latest.get(trace, "") < entry.stamp for trace in _feared_by(entry))


def _left_by(entry: Entry) -> Iterator[_Trace]:
    for change in entry.parsed.changes:
        yield from ((change.path, "any"), (change.path, _sort_of(change)))
        yield from ((path, "below") for path in _above(change))
        if change.cell:
            yield change.cell


def _feared_by(entry: Entry) -> Iterator[_Trace]:
    for change in entry.parsed.changes:
        yield from ((change.path, sort) for sort in ("below", *_RIVALS[_sort_of(change)]))
        yield from ((path, "any") for path in _above(change))
        if change.cell:
            yield change.cell


def _sort_of(change: Change) -> str:
    return _SORTS.get(change.verb, "whole")


def _above(change: Change) -> Iterator[Path]:
    return (change.path[:depth] for depth in range(len(change.path)))
