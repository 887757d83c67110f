"""Hands a stored box out as a replica, and merges one back.

A replica remembers which box it was read from, and which of its events came from there. Those are
skipped on the way back, so it does not matter that the box has forgotten them meanwhile. All its
other events and marks are taken like any late event, and one that is too late refuses the merge.
"""

import hashlib

from msgspec.structs import replace

from foldbox.processors import times
from foldbox.processors.boxes import history, marks, queue, snapshots
from foldbox.processors.boxes.draft import check_kind
from foldbox.processors.boxes.events import check_size, time_of
from foldbox.processors.boxes.ops import reset
from foldbox.processors.boxes.table import admit, new_box, was_erased
from foldbox.processors.registry import folds, reads
from foldbox.processors.step import Step, View
from foldbox.schemas.base import APPLIED, NO_CHANGE, Verdict
from foldbox.schemas.boxes import BoxHeader, BoxMerge, BoxReplica, Replica, ReplicaBase
from foldbox.schemas.errors import Rejected
from foldbox.schemas.values import normal


@folds(BoxMerge)
def merge(step: Step, command: BoxMerge) -> Verdict:
    replica, stored = history.load(command.box), step.get(BoxHeader)
    box = replace(stored) if stored else new_box(step)
    ours = replica.origin == box.origin
    if replica.origin and not ours and step.generation and was_erased(step, replica.origin):
        cause = "this replica was read before the key was erased; discard it, and read a new one"
        raise Rejected("erased", cause)
    if command.box.partial and not ours:
        cause = "this replica leaves out what it read from another box, or from one since dropped"
        raise Rejected("unknown_origin", cause)
    entries = [entry for entry in replica.entries() if not (ours and entry.event.seen)]
    check_size(entries)
    times.check_not_future(replica.last_modified, step.now)
    box.shape = check_kind(box.shape, replica.kind)

    if replica.base and not (ours and replica.base.seen):
        _adopt(step, box, replica.base)
    _note_thinned(box, replica)
    changed = False
    for entry in entries:
        entry = replace(entry, event=replace(entry.event, seen=False))
        if not (box.horizon and history.is_blank(entry)):
            changed |= admit(step, box, entry)
    box.last_modified = max(box.last_modified, replica.last_modified)

    if not changed and box == stored:
        return NO_CHANGE
    if box.replaying:
        snapshots.catch_up(step, box, box.replaying)
    box.arrived = step.now
    step.put(box)
    return APPLIED


def _adopt(step: Step, box: BoxHeader, base: ReplicaBase) -> None:
    """A past that is no longer told apart can only be the start of a box."""
    if base.digest == box.adopted:
        return
    if box.newest:
        cause = (
            f"the replica has folded what happened up to {time_of(base.through)} into one value, "
            "and nothing tells how much of that this box has; merge before truncating so far"
        )
        raise Rejected("too_late", cause)
    if base.value is not None:
        marks.keep(step, box, base.through, reset("store", (), normal(base.value)))
    box.newest = box.horizon = box.swept = base.through
    box.adopted, box.seq = base.digest, _seq_of(base.through)


def _seq_of(stamp: str) -> int:
    return int(stamp.split(" ")[1][1:] or 0)


def _note_thinned(box: BoxHeader, replica: history.History) -> None:
    thinned, start = replica.thinned, replica.base.through if replica.base else ""
    if thinned <= box.thinned:
        return
    if box.replaying and box.replaying.since < thinned and box.replaying.until > start:
        cause = (
            f"the replica has forgotten some of what it did before {time_of(thinned)}, and an op "
            "in this box may depend on that; merge before truncating"
        )
        raise Rejected("too_late", cause)
    box.thinned = thinned


@reads(BoxReplica)
def replica(view: View, _: BoxReplica) -> Replica | None:
    box = view.get(BoxHeader)
    if box is None:
        return None
    entries = list(queue.since(view, box, box.swept))
    base = None
    if box.horizon:
        start = (snapshots if box.replaying else marks).first(view, box)
        past = start.play(entry for entry in entries if entry.stamp <= box.horizon).folded()
        digest = hashlib.blake2b(f"{box.origin} {box.horizon}".encode(), digest_size=16).hexdigest()
        base = ReplicaBase(
            past.value, past.conflicts, through=box.horizon, digest=digest, seen=True
        )
    events = [replace(entry.event, seen=True) for entry in entries if entry.stamp > box.horizon]
    return Replica(
        format=1,
        kind=box.shape,
        last_modified=box.last_modified,
        queue=[event for event in events if event.at != history.BEGINNING],
        marks=[event for event in events if event.at == history.BEGINNING],
        thinned=box.thinned,
        base=base,
        origin=box.origin,
    )
