"""Shortening a box's queue, and dropping a box. Neither changes a value that is kept.

The horizon rises first, wherever the last event to go can be found in one page. The events then
leave oldest first, a page at a time.
"""

from typing import Final

from foldbox.processors.boxes import marks, queue, snapshots
from foldbox.processors.boxes.events import Entry, time_part
from foldbox.processors.registry import folds
from foldbox.processors.step import Step
from foldbox.schemas import limits
from foldbox.schemas.base import APPLIED, NO_CHANGE, ROWS, Verdict
from foldbox.schemas.boxes import BoxDiscard, BoxEvent, BoxExpire, BoxHeader, BoxTrim, BoxTruncate
from foldbox.schemas.values import INT_MIN

_EVENTS_PER_STEP: Final = limits.sweep_rows_max // 2


@folds(BoxTruncate)
def truncate(step: Step, command: BoxTruncate) -> Verdict:
    box = step.get(BoxHeader)
    if box is None or box.events - box.excess <= command.n:
        return NO_CHANGE
    box.excess = box.events - command.n
    if box.excess > _EVENTS_PER_STEP and command.n < limits.page_rows_max:
        _raise_horizon(step, box, keep=command.n)
    return _trim(step, box)


@folds(BoxExpire)
def expire(step: Step, command: BoxExpire) -> Verdict:
    box = step.get(BoxHeader)
    if box is None:
        return NO_CHANGE
    cutoff = time_part(max(box.last_modified - command.age_ms, INT_MIN))
    return _trim(step, box) if _raise_horizon(step, box, below=cutoff) else NO_CHANGE


@folds(BoxTrim)
def trim(step: Step, _: BoxTrim) -> Verdict:
    box = step.get(BoxHeader)
    if box is None:
        return NO_CHANGE
    box.trimming = False
    return _trim(step, box)


def drop(step: Step, box: BoxHeader) -> Verdict:
    """The next write starts a box of another epoch, so the old rows are out of its way."""
    step.delete(BoxHeader)
    kinds = sorted(kind for table, kind in ROWS if table == "boxes" and kind != BoxHeader.kind)
    return discard(step, BoxDiscard(box.epoch, kinds, key=step.key))


@folds(BoxDiscard)
def discard(step: Step, job: BoxDiscard) -> Verdict:
    after = job.after
    for done, kind in enumerate(job.kinds):
        cls = ROWS["boxes", kind]
        rows, after = step.page(cls, f"{job.epoch} ", limit=limits.sweep_rows_max, after=after)
        for name, _ in rows:
            step.delete(cls, name)
        if after is not None:
            step.later(BoxDiscard(job.epoch, job.kinds[done:], after, key=step.key))
            break
    return APPLIED


def _raise_horizon(step: Step, box: BoxHeader, keep: int = 0, below: str | None = None) -> bool:
    """Move it to the newest event before `below`, but for the `keep` newest."""
    base = f"{BoxEvent.letter}{step.prefix}{BoxEvent.kind} {box.epoch} "
    low, high = f"{base}{box.horizon}\0", base + (below or f"{box.newest}\0")
    found = step.storage.scan(low, high, keep + 1, True, limits.box_snapshot_bytes_max)
    if len(found) > keep:
        box.horizon = found[-1][0].removeprefix(base)
    return len(found) > keep


def _trim(step: Step, box: BoxHeader) -> Verdict:
    limit = _EVENTS_PER_STEP if box.swept < box.horizon else min(box.excess, _EVENTS_PER_STEP)
    entries = [
        entry
        for index, entry in enumerate(queue.page(step, box, box.swept, limit))
        if index < box.excess or entry.stamp <= box.horizon
    ]
    if entries:
        box.horizon = max(box.horizon, entries[-1].stamp)
        for entry in _settle(step, box, entries):
            step.delete(BoxEvent, f"{box.epoch} {entry.stamp}")
            box.swept, box.events, box.excess = entry.stamp, box.events - 1, max(box.excess - 1, 0)
    if (box.excess or box.swept < box.horizon) and not box.trimming:
        box.trimming = True
        step.later(BoxTrim(key=step.key))
    step.put(box)
    return APPLIED


def _settle(step: Step, box: BoxHeader, entries: list[Entry]) -> list[Entry]:
    """Fold the first of `entries` into what lies before the queue, and return those."""
    if box.replaying:
        snapshots.settle(step, box, box.replaying, entries)
        return entries
    writes_max = len(step.storage.undo) + 4 * limits.sweep_rows_max
    stored = marks.StoredValues(step, box)
    for done, entry in enumerate(entries):
        if len(step.storage.undo) > writes_max or not marks.clear_the_way(step, box, entry):
            return entries[:done]
        marks.settle(step, box, entry, stored)
    return entries
