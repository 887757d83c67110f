"""Takes events into a stored box, and reads its value.

- Every event has a row named by its stamp, so a repeat is known for as long as it is in the queue.
- The newest event that has left the queue is the horizon. One that arrives at or below its time
  might be a repeat, or might have been overwritten by what is forgotten, so it is refused.
- The first op decides the kind of the box, and an op for another kind is refused. Inside a dict
  nothing is refused for its type, since a late event could change that; reads list the misfits.
"""

import hashlib

from foldbox.processors import passes, times
from foldbox.processors.boxes import custom, marks, snapshots
from foldbox.processors.boxes.draft import check_kind, shown
from foldbox.processors.boxes.events import (
    Entry,
    check_size,
    entries_of,
    entry_of,
    joined,
    time_of,
)
from foldbox.processors.boxes.history import check_knowable
from foldbox.processors.registry import folds, holds, reads
from foldbox.processors.step import Step, View
from foldbox.schemas import limits
from foldbox.schemas.base import APPLIED, NO_CHANGE, Verdict
from foldbox.schemas.boxes import BoxEvent, BoxHeader, BoxModify, BoxState, BoxValue
from foldbox.schemas.values import INT_MIN


@folds(BoxModify)
def modify(step: Step, command: BoxModify) -> Verdict:
    box = step.get(BoxHeader) or new_box(step)
    at, seq = command.at, 0
    if at is None:  # after all that the box has seen, without running ahead of the clock
        at = max(step.now, box.last_modified)
        seq = box.seq + 1 if at == box.last_modified else 1
    entries = entries_of(BoxEvent(at, command.ops, command.id, seq))
    if len(entries) > 1 or len(entries[0].parsed.changes) > limits.box_changes_max:
        check_size(entries)
    changed = False
    for entry in entries:
        changed |= admit(step, box, entry)
    if not changed:
        return NO_CHANGE
    if box.replaying:
        snapshots.catch_up(step, box, box.replaying, judged=entries[0].stamp)
    step.put(box)
    return APPLIED


def new_box(step: Step) -> BoxHeader:
    if "boxes" not in step.awake:
        passes.wake(step, "boxes")
    token = step.unique()
    return BoxHeader(f"{token}-{_key_digest(step)}-{step.generation}", token[:10], INT_MIN)


def was_erased(view: View, origin: str) -> bool:
    """Whether a replica's origin is a box that this key held before an erasure."""
    _, _, rest = origin.partition("-")
    key, _, generation = rest.partition("-")
    return key == _key_digest(view) and generation != str(view.generation)


def _key_digest(view: View) -> str:
    return hashlib.blake2b(view.key.encode(), digest_size=8).hexdigest()


def admit(step: Step, box: BoxHeader, entry: Entry) -> bool:
    """Put an event in its place, and say whether it was new. The caller stores the header."""
    stamp, event, parsed = entry.stamp, entry.event, entry.parsed
    name, known = f"{box.epoch} {stamp}", None
    if event.at > step.now:
        times.check_not_future(event.at, step.now)
    if parsed.kind != box.shape:
        box.shape = check_kind(box.shape, parsed.kind)
    if box.horizon < stamp <= box.newest and (row := step.get(BoxEvent, name)):
        known = entry_of(row)
        if (entry := joined(known, entry)) is known:
            return False
        event, parsed = entry.event, entry.parsed
    if box.horizon and event.at <= time_of(box.horizon) and not (event.seq and stamp > box.newest):
        raise times.too_late(event.at, time_of(box.horizon), step.now)
    if parsed.opaque:
        _prepare_replay(step, box, entry)

    step.put(event, name)
    if box.replaying:
        snapshots.note(step, box, box.replaying, entry)
    else:
        for index, change in zip(entry.parts, parsed.changes, strict=True):
            if known is None or index not in known.parts:
                marks.add(step, box, stamp, index, change)

    box.events += known is None
    box.arrived = step.now
    if stamp > box.newest:
        box.newest, box.seq = stamp, event.seq
        if event.at > box.last_modified:
            box.last_modified = event.at
    return True


def _prepare_replay(step: Step, box: BoxHeader, entry: Entry) -> None:
    custom.pin(entry, custom.declared(step))
    check_knowable(entry, box.thinned)
    box.replaying = box.replaying or snapshots.begin(step, box, entry.stamp)


@reads(BoxValue)
def value(view: View, _: BoxValue) -> BoxState | None:
    box = view.get(BoxHeader)
    if box is None:
        return None
    folded = snapshots.fold(view, box, box.replaying) if box.replaying else marks.fold(view, box)
    return BoxState(shown(folded.value, box.shape), box.last_modified, folded.conflicts)


@holds("boxes")
def exists(view: View) -> bool:
    return view.get(BoxHeader) is not None
