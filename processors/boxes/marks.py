"""Marks: the latest change to each cell, one row each, so that order of arrival does not matter.

- Played in stamp order, the marks give the same value as all the events would. A mark under a later
  store or erase does no harm, since that is played after it.
- There are two layers. `BoxMark` rows come from the queue, and `BoxSettled` rows from the events
  that have left it. Nothing can arrive before those, so their removals need not be kept.
- A counter's mark is the sum of its increments after `since`. A late store or erase may fall among
  them. Reads then subtract those that it undid, until a sweep has moved `since` up to it.
- If ops of two kinds create one field, the first wins, and the latest changes do not show which was
  first. The settled layer keeps the stamp that opened each field, and such a read plays the queue.
"""

import functools
import sys
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Final

from msgspec import UNSET

from foldbox.processors.boxes import queue
from foldbox.processors.boxes.draft import Draft
from foldbox.processors.boxes.events import Entry, change_stamp
from foldbox.processors.boxes.ops import Change, Path, opening, place
from foldbox.processors.registry import folds
from foldbox.processors.step import Step, View
from foldbox.schemas import limits
from foldbox.schemas.base import APPLIED, NO_CHANGE, Verdict
from foldbox.schemas.boxes import (
    BoxHeader,
    BoxIncrement,
    BoxMark,
    BoxRecount,
    BoxSettled,
    Folded,
    Misfit,
)
from foldbox.schemas.codec import encode
from foldbox.schemas.errors import Rejected
from foldbox.schemas.values import INT_MAX, INT_MIN, Json

_RESETS: Final = ("store", "erase")


def add(step: Step, box: BoxHeader, stamp: str, index: int, change: Change) -> None:
    """Mark one change of the event `stamp`. Call it before `box.newest` is moved."""
    late, stamp = stamp <= box.newest, change_stamp(stamp, index)
    if change.verb == "inc":
        return _count(step, box, stamp, change)
    name = f"{box.epoch} {change.cell}"
    if late and (old := step.get(BoxMark, name)) and old.stamp > stamp:
        return None
    step.put(BoxMark(stamp, change.verb, change.path, change.value), name)
    if late and change.verb in _RESETS and _may_cut_a_total(step, box, stamp, change.path):
        step.later(BoxRecount(f"{box.epoch} {place(change.path)}", key=step.key))
    return None


def fold(view: View, box: BoxHeader) -> Folded:
    live = _all(view, box, BoxMark)
    for mark in live:
        if mark.verb == "inc":
            _take_out_undone(view, box, mark, sys.maxsize)
    marks = _all(view, box, BoxSettled) + live
    folded = _play(marks).folded()
    if _is_contested(marks, folded.conflicts):
        return first(view, box).play(queue.since(view, box, box.swept)).folded()
    return folded


def first(view: View, box: BoxHeader) -> Draft:
    """The value at the start of the queue."""
    return _play(_all(view, box, BoxSettled))


def _play(marks: Iterable[BoxMark]) -> Draft:
    draft, in_order = Draft(), sorted(marks, key=attrgetter("stamp"))
    draft.apply(Change(mark.verb, mark.path, mark.value) for mark in in_order)
    return draft


def _is_contested(marks: list[BoxMark], misfits: list[Misfit]) -> bool:
    """Whether some misfit is at a field whose type no stored value has settled."""
    for depth in {len(misfit.path) for misfit in misfits}:
        resets = (mark for mark in marks if mark.verb in _RESETS and len(mark.path) <= depth)
        stored = _play(resets).folded().value
        if any(_find(stored, each.path) is UNSET for each in misfits if len(each.path) == depth):
            return True
    return False


def _find(value: Json, path: Sequence[str]) -> Json:
    for field in path:
        value = value.get(field, UNSET) if type(value) is dict else UNSET
    return value


def _all(view: View, box: BoxHeader, layer: type[BoxMark]) -> list[BoxMark]:
    return [mark for _, mark in view.scan(layer, f"{box.epoch} ", limit=sys.maxsize)]


# Counters


def _count(step: Step, box: BoxHeader, stamp: str, change: Change) -> None:
    path = change.path
    here, floor = f"{box.epoch} {place(path)}", _floor(step, box, path) if path else ""
    if stamp < floor:
        return
    total = step.get(BoxMark, here + "total")
    if total is None or total.stamp < floor:
        total = BoxMark(stamp, "inc", path, 0, floor)
    total.stamp, total.value = max(total.stamp, stamp), total.value + change.value
    if not INT_MIN <= total.value <= INT_MAX:
        raise Rejected("overflow", "this increment would take the counter past 64 bits")
    step.put(total, here + "total")
    if path:  # nothing stores or erases a whole box
        step.put(BoxIncrement(change.value), f"{here}inc {stamp}")
        box.depth = max(box.depth, len(path))


def _floor(view: View, box: BoxHeader, path: Path) -> str:
    """The stamp of the latest store or erase in the queue at or above `path`."""
    floor = ""
    for depth in range(1, len(path) + 1):
        if mark := view.get(BoxMark, f"{box.epoch} {place(path[:depth])}reset"):
            floor = max(floor, mark.stamp)
    return floor


def _may_cut_a_total(view: View, box: BoxHeader, stamp: str, path: Path) -> bool:
    if len(path) != box.depth:
        return len(path) < box.depth
    total = view.get(BoxMark, f"{box.epoch} {place(path)}total")
    return total is not None and total.since < stamp < total.stamp


def _take_out_undone(view: View, box: BoxHeader, total: BoxMark, limit: int) -> int:
    """Move `since` towards the floor, over about `limit` increments. Returns how many."""
    floor, prefix = _floor(view, box, total.path), f"{box.epoch} {place(total.path)}inc "
    taken, page = 0, 4  # most cuts undo few increments, however many follow them
    while total.since < floor < total.stamp and taken < limit:
        rows = view.scan(BoxIncrement, prefix, limit=page, after=prefix + total.since)
        undone = [(name, row) for name, row in rows if name < prefix + floor]
        total.value -= sum(row.delta for _, row in undone)
        total.since = undone[-1][0].removeprefix(prefix) if len(undone) == page else floor
        taken, page = taken + (len(undone) or 1), min(page * 4, limits.sweep_rows_max)
    return taken


@folds(BoxRecount)
def recount(step: Step, job: BoxRecount) -> Verdict:
    box = step.get(BoxHeader)
    if box is None or box.replaying:
        return NO_CHANGE
    rows, rest = step.page(BoxMark, job.place, limit=limits.sweep_rows_max, after=job.after)
    allowance, after = limits.sweep_rows_max, job.after
    for name, mark in rows:
        if mark.verb == "inc" and (taken := _take_out_undone(step, box, mark, allowance)):
            step.put(mark, name)
            if (allowance := allowance - taken) <= 0:
                break
        after = name
    if allowance <= 0 or rest:
        step.later(BoxRecount(job.place, after, key=step.key))
    return APPLIED


# Leaving the queue


def clear_the_way(step: Step, box: BoxHeader, entry: Entry) -> bool:
    """Delete a page of the settled marks that an event wipes out. True if none are left."""
    allowance = limits.sweep_rows_max
    for change in entry.parsed.changes:
        if change.verb in _RESETS:
            allowance -= _clear(step, box, change.path, allowance)
            if not allowance:
                return False
    return True


def settle(step: Step, box: BoxHeader, entry: Entry, stored: "StoredValues") -> None:
    """Move the oldest event in the queue to the settled layer, after `clear_the_way`."""
    for index, (stamp, change) in enumerate(entry.stamped()):
        _note_openings(step, box, stamp, change)
        if change.verb == "inc":
            _settle_increment(step, box, stamp, change)
            continue
        name = f"{box.epoch} {change.cell}"
        if (live := step.get(BoxMark, name)) and live.stamp == stamp:
            step.delete(BoxMark, name)
        if index and change.verb in _RESETS:  # what the same event has just put there
            _clear(step, box, change.path, limits.box_changes_max)
        if change.verb in ("del", "erase") and not stored.has(change):
            step.delete(BoxSettled, name)
        elif change.verb != "open":
            keep(step, box, stamp, change)


def _note_openings(step: Step, box: BoxHeader, stamp: str, change: Change) -> None:
    """Keep the dicts and the set that a change is the first to create, as its own mark may go."""
    openings = [opening(change.path[:depth], "dict") for depth in range(len(change.path))]
    if change.verb in ("add", "del", "open"):
        openings.append(change if change.verb == "open" else opening(change.path, "set"))
    for each in openings:
        if step.get(BoxSettled, f"{box.epoch} {each.cell}") is None:
            keep(step, box, stamp, each)


def keep(step: Step, box: BoxHeader, stamp: str, change: Change) -> None:
    mark = BoxSettled(stamp, change.verb, change.path, change.value)
    step.put(mark, f"{box.epoch} {change.cell}")


def _clear(step: Step, box: BoxHeader, path: Path, limit: int) -> int:
    rows = step.scan(BoxSettled, f"{box.epoch} {place(path)}", limit=limit)
    for name, _ in rows:
        step.delete(BoxSettled, name)
    return len(rows)


def _settle_increment(step: Step, box: BoxHeader, stamp: str, change: Change) -> None:
    here = f"{box.epoch} {place(change.path)}"
    counted = not change.path or step.get(BoxIncrement, f"{here}inc {stamp}") is not None
    if counted and change.path:
        step.delete(BoxIncrement, f"{here}inc {stamp}")
    live = step.get(BoxMark, here + "total")
    if live and live.stamp == stamp:
        step.delete(BoxMark, here + "total")
    elif live and counted and live.since < stamp:
        live.value -= change.value
        step.put(live, here + "total")
    settled = step.get(BoxSettled, here + "total") or BoxSettled(stamp, "inc", change.path, 0)
    settled.value += change.value
    step.put(settled, here + "total")


class StoredValues:
    """The settled values that were stored whole. One step decodes each once, for all removals."""

    def __init__(self, view: View, box: BoxHeader) -> None:
        self._storage = view.storage
        self._base = f"{BoxSettled.letter}{view.prefix}{BoxSettled.kind} {box.epoch} "
        self._decode = functools.cache(BoxSettled.decode)
        self._elements: dict[tuple[bytes, Path], set[bytes]] = {}

    def has(self, removal: Change) -> bool:
        """Whether what is removed is part of such a value."""
        path = removal.path
        for depth in range(len(path) - (removal.verb == "erase"), -1, -1):
            if row := self._storage.get(f"{self._base}{place(path[:depth])}reset"):
                value = _find(self._decode(row).value, path[depth:])
                if removal.verb == "erase":
                    return value is not UNSET
                if type(value) is list and (row, path) not in self._elements:
                    self._elements[row, path] = set(map(encode, value))  # all are normal
                return encode(removal.value) in self._elements.get((row, path), ())
        return False
