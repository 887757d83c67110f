"""Marks: the latest change to each cell, one row each, so that order of arrival does not matter.

- Played in stamp order, the marks give the same value as all the events would. A mark under a later
  store or erase does no harm, since that is played after it.
- There are two layers. `BoxMark` rows come from the queue, and `BoxSettled` rows from the events
  that have left it. Nothing can arrive before those, so their removals need not be kept.
- A counter's mark is the sum of its increments after `since`. A late store or erase may fall among
  them. Reads then subtract those that it undid, until a sweep has moved `since` up to it.
"""

import sys
from operator import attrgetter
from typing import Final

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
)
from foldbox.schemas.errors import Rejected
from foldbox.schemas.values import INT_MAX, INT_MIN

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


def fold(view: View, box: BoxHeader, *, settled_only: bool = False) -> Folded:
    marks = _all(view, box, BoxSettled)
    if not settled_only:
        marks += _all(view, box, BoxMark)
    changes = []
    for mark in sorted(marks, key=attrgetter("stamp")):
        if mark.verb == "inc" and type(mark) is BoxMark:
            _take_out_undone(view, box, mark, sys.maxsize)
        changes.append(Change(mark.verb, mark.path, mark.value))
    draft = Draft()
    draft.apply(changes)
    return draft.folded()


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


def settle(step: Step, box: BoxHeader, entry: Entry) -> None:
    """Move the oldest event in the queue to the settled layer, after `clear_the_way`."""
    for index, (stamp, change) in enumerate(entry.stamped()):
        if change.verb == "inc":
            _settle_increment(step, box, stamp, change)
            continue
        name = f"{box.epoch} {change.cell}"
        if (live := step.get(BoxMark, name)) and live.stamp == stamp:
            step.delete(BoxMark, name)
        if index and change.verb in _RESETS:  # what the same event has just put there
            _clear(step, box, change.path, limits.box_changes_max)
        if change.verb in ("del", "erase") and not _hides_a_stored_value(step, box, change):
            step.delete(BoxSettled, name)
            erased = change.verb == "erase"
            change = opening(change.path[:-1], "dict") if erased else opening(change.path, "set")
        keep(step, box, stamp, change)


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
    settled = step.get(BoxSettled, here + "total")
    total = change.value + (settled.value if settled else 0)
    step.put(BoxSettled(stamp, "inc", change.path, total), here + "total")


def _hides_a_stored_value(view: View, box: BoxHeader, removal: Change) -> bool:
    """Whether what is removed is part of a value that was stored whole."""
    path = removal.path
    for depth in range(len(path) - (removal.verb == "erase"), -1, -1):
        if stored := view.get(BoxSettled, f"{box.epoch} {place(path[:depth])}reset"):
            value = stored.value
            for field in path[depth:]:
                if type(value) is not dict or field not in value:
                    return False
                value = value[field]
            if removal.verb == "erase":
                return True
            # Python takes `true` for `1` here, which at worst keeps a needless mark.
            return type(value) is list and removal.value in value
    return False
