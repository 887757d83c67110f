"""Last-writer-wins sets, one row per element.

- An element's row holds its winning write: the latest, and at a tie the one that the set's bias
  favours. So neither order nor repeats matter.
- A write with no `at` wins. It is stamped no lower than anything that the set has seen.
- Expiry forgets removals, never members, and the newest one forgotten is the horizon. An element
  with no row may have lost a removal, so a write to it at or below the horizon is refused. An
  element that has a row has lost nothing that could beat that row.
"""

from msgspec.structs import replace

from foldbox.processors import memos, passes, times
from foldbox.processors.registry import folds, holds, reads
from foldbox.processors.rows import Rows
from foldbox.processors.step import Step, View
from foldbox.schemas import limits
from foldbox.schemas.base import APPLIED, NO_CHANGE, Verdict
from foldbox.schemas.errors import Rejected
from foldbox.schemas.names import clipped, ordered
from foldbox.schemas.sets import (
    HighestHorizon,
    Members,
    Membership,
    SetAdd,
    SetContains,
    SetCreate,
    SetDrop,
    SetElement,
    SetExpire,
    SetHeader,
    SetMembers,
    SetRemove,
    SetSweep,
)
from foldbox.schemas.values import normal


@folds(SetAdd, SetRemove)
def write(step: Step, command: SetAdd | SetRemove) -> Verdict:
    element, at, present = command.element, command.at, type(command) is SetAdd
    name = clipped(ordered(element))
    old = step.get(SetElement, name)
    if at is None:
        at = _next_stamp(step, old, present)
    elif old is None:
        if (highest := step.shared.get(HighestHorizon)) and at <= highest.at:
            _check_horizon(step, at)
    elif at < old.at or (at == old.at and not _wins_tie(step, old, present)):
        return NO_CHANGE
    if at >= step.now:  # lower ones need no record: the clock alone is past them
        _note_ahead(step, at, given=command.at is not None)
    if old is None and "sets" not in step.awake:
        passes.wake(step, "sets")
    element = element if type(element) is str else normal(element)
    step.put(SetElement(element, at, present, step.now), name)
    return APPLIED


def _check_horizon(step: Step, at: int) -> None:
    horizon = _header(step).horizon
    if horizon is not None and at <= horizon:
        raise times.too_late(at, horizon, step.now)


def raise_highest_horizon(shared: Rows, at: int) -> None:
    highest = shared.get(HighestHorizon)
    if highest is None or highest.at < at:
        shared.put(HighestHorizon(at))


def _next_stamp(step: Step, old: SetElement | None, present: bool) -> int:
    """Runs ahead of the clock only as far as it must to beat the element's last write."""
    header = _header(step)
    at = max(step.now, header.ahead, (header.horizon or 0) + 1)
    return at + 1 if old and old.at >= at and old.present != present else at


def _wins_tie(step: Step, old: SetElement, present: bool) -> bool:
    return present != old.present and present == (_header(step).bias == "add")


def _note_ahead(step: Step, at: int, given: bool) -> None:
    if given:
        times.check_not_future(at, step.now)
    header = _header(step)
    if at > header.ahead:
        header.ahead = at
        step.put(header)


@folds(SetCreate)
def create(step: Step, command: SetCreate) -> Verdict:
    if not exists(step):
        step.put(SetHeader(command.bias, created=step.now))
        passes.wake(step, "sets")
        return APPLIED
    if (bias := _header(step).bias) != command.bias:
        raise Rejected("already_exists", f"this set exists, and `{bias}` wins its ties for good")
    return NO_CHANGE


@folds(SetExpire)
def expire(step: Step, command: SetExpire) -> Verdict:
    return sweep(step, SetSweep(command.age_ms, key=step.key))


@folds(SetSweep)
def sweep(step: Step, job: SetSweep) -> Verdict:
    """Both passes over a small set happen at once; a large one takes a page at a time."""
    rows, after = step.page(SetElement, limit=limits.sweep_rows_max, after=job.after)
    if job.measured:
        forgot = _forget(step, rows, job)
    else:
        stamps = [row.at for _, row in rows] + ([] if job.newest is None else [job.newest])
        job = replace(job, newest=max(stamps, default=None), measured=after is None)
        if job.measured:
            return sweep(step, replace(job, after=None))
    if after is not None:
        step.later(replace(job, after=after))
        return APPLIED
    return APPLIED if forgot else NO_CHANGE


def _forget(step: Step, rows: list[tuple[str, SetElement]], job: SetSweep) -> bool:
    cutoff = (job.newest or 0) - job.age_ms
    stale = {name: row.at for name, row in rows if not row.present and row.at < cutoff}
    for name in stale:
        step.delete(SetElement, name)
    if stale:
        header, newest = _header(step), max(stale.values())
        header.horizon = newest if header.horizon is None else max(header.horizon, newest)
        step.put(header)
        raise_highest_horizon(step.shared, newest)
    return bool(stale)


@folds(SetDrop)
def drop(step: Step, job: SetDrop) -> Verdict:
    """A write that overtakes the deleting is kept, as the start of a new set."""
    rows, after = step.page(SetElement, limit=limits.sweep_rows_max, after=job.after)
    idle = [name for name, row in rows if row.arrived <= job.idle_since]
    if job.checked:
        for name in idle:
            step.delete(SetElement, name)
        memos.note_unprompted(step)
    elif len(idle) < len(rows) or _header(step).created > job.idle_since:
        return NO_CHANGE
    elif after is None:
        return drop(step, replace(job, checked=True, after=None))
    if after is not None:
        step.later(replace(job, after=after))
    elif step.get(SetHeader) and not step.scan(SetElement, limit=1):
        step.delete(SetHeader)
    return APPLIED


@reads(SetMembers)
def members(view: View, query: SetMembers) -> Members | None:
    rows, after = view.page(SetElement, limit=query.limit, after=query.after)
    if not rows and not exists(view):
        return None
    return Members([row.element for _, row in rows if row.present], after)


@reads(SetContains)
def contains(view: View, query: SetContains) -> Membership:
    row = view.get(SetElement, clipped(ordered(query.element)))
    return Membership(row.present, row.at) if row else Membership(False, None)


@holds("sets")
def exists(view: View) -> bool:
    return bool(view.get(SetHeader) or view.scan(SetElement, limit=1))


def _header(view: View) -> SetHeader:
    return view.get(SetHeader) or SetHeader()
