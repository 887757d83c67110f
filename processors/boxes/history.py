"""A box outside the table: all its events in one list, with what truncation has left of the old.

- Truncation keeps the changes that can still matter as marks, removals included. So sets and dicts
  merge exactly, however short their queues.
- Increments and the ops that depend on the value overwrite nothing, so they would pile up. Past a
  limit, the older half and all before it are folded into a base.
- A merge is exact or is refused. Whatever one side holds from before the other's base must be known
  to be in that base: both had it from the same stored box, or their digests agree.
"""

import hashlib
import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from foldbox.processors.boxes.draft import Draft, check_kind
from foldbox.processors.boxes.events import (
    Entry,
    entries_of,
    entry_of,
    joined,
    time_of,
    time_part,
)
from foldbox.processors.boxes.ops import Change, Path
from foldbox.schemas import limits
from foldbox.schemas.boxes import BoxEvent, Kind, Replica, ReplicaBase
from foldbox.schemas.errors import Rejected
from foldbox.schemas.values import INT_MIN

BEGINNING: Final = INT_MIN
"""The time of a starting value, which comes before every event."""

_STAMP: Final = re.compile("[-a-s][0-9]{1,19} ([a-o][0-9]{1,15})? [^ ]* [^ ]*")
_stamp = attrgetter("stamp")


class History(Struct, frozen=True):
    kind: Kind | None
    last_modified: int
    marks: Sequence[Entry] = ()
    queue: Sequence[Entry] = ()
    base: ReplicaBase | None = None
    thinned: str = ""
    origin: str | None = None
    tidy_at: int = 0
    """How many marks there must be before thinning them again is worth a pass over all."""

    def entries(self) -> list[Entry]:
        return sorted([*self.marks, *self.queue], key=_stamp)

    def draft(self) -> Draft:
        return Draft(self.base).play(self.entries())


def load(replica: Replica) -> History:
    """Check a replica, which any device may have written."""
    base = replica.base
    bounds = [*([replica.thinned] if replica.thinned else []), *([base.through] if base else [])]
    for stamp in bounds:
        _check_stamp(stamp)
    queue = _distinct(entry for event in replica.queue for entry in _checked(event))
    marks = _distinct(entry for event in replica.marks for entry in _checked(event))
    kind, times = replica.kind, [BEGINNING, *map(time_of, bounds)]
    for entry in (*marks.values(), *queue.values()):
        _check_stamp(entry.stamp)
        kind = check_kind(kind, entry.parsed.kind)
        times.append(entry.event.at)
        check_after(base, entry)
    last_modified = max(times if replica.last_modified is None else [*times, replica.last_modified])
    history = History(kind, last_modified, (), (), base, replica.thinned, replica.origin)
    return _holding(history, marks, queue)


def dump(history: History, *, partial: bool = False) -> Replica:
    """With `partial`, only what the stored box that it was read from lacks."""
    partial = partial and history.origin is not None
    base = history.base
    return Replica(
        format=1,
        kind=history.kind,
        last_modified=history.last_modified,
        queue=[entry.event for entry in history.queue if not (partial and entry.event.seen)],
        marks=[entry.event for entry in history.marks if not (partial and entry.event.seen)],
        thinned=history.thinned,
        base=None if partial and base and base.seen else base,
        origin=history.origin,
        partial=partial,
    )


def truncate(history: History, keep: int) -> History:
    cut = len(history.queue) - keep
    if cut <= 0:
        return history
    start = bisect_right(history.marks, history.queue[0].stamp, key=_stamp)  # often the end
    marks = list(history.marks)
    marks[start:] = sorted([*marks[start:], *history.queue[:cut]], key=_stamp)
    history = replace(history, marks=marks, queue=history.queue[cut:])
    if len(marks) < history.tidy_at:
        return history
    history = _bounded(_thinned(history))
    return replace(history, tidy_at=len(history.marks) * 9 // 8)


def merge(histories: Sequence[History]) -> History:
    lead = max(
        histories, key=lambda each: (each.base.through if each.base else "", each.origin or "")
    )
    kind, marks, queue = None, list[Entry](), list[Entry]()
    for history in histories:
        kind = check_kind(kind, history.kind)
        _check_covered(history, lead)
        marks += _beyond(history.marks, history, lead)
        queue += _beyond(history.queue, history, lead)
    merged = replace(
        lead,
        kind=kind,
        last_modified=max(history.last_modified for history in histories),
        thinned=max(history.thinned for history in histories),
    )
    merged = _holding(merged, _distinct(marks), _distinct(queue))
    for entry in merged.entries():
        check_knowable(entry, merged.thinned)
    return merged


def check_knowable(entry: Entry, thinned: str) -> None:
    if entry.parsed.opaque and entry.stamp < thinned:
        cause = (
            f"an op needs the value at {entry.event.at}, and a truncated replica has forgotten "
            f"some of what it did before {time_of(thinned)}"
        )
        raise Rejected("too_late", cause)


def check_after(base: ReplicaBase | None, entry: Entry) -> None:
    if base and entry.stamp <= base.through:
        raise _too_late(base, f"an event at {entry.event.at}")


def _checked(event: BoxEvent) -> list[Entry]:
    if event.stamp is None and event.parts is None:
        return entries_of(event)
    entry, parts = entry_of(event), event.parts or []
    if not (
        entry.stamp == event.stamp
        and entry.stamp.startswith(f"{time_part(event.at)} ")
        and 0 < len(parts) == len(entry.parsed.changes)
        and parts == sorted(set(parts))
        and parts[-1] < limits.box_changes_max
    ):
        cause = f"the `stamp` and `parts` of the event at {event.at} do not match it"
        raise Rejected("bad_request", cause)
    return [entry]


def _check_stamp(stamp: str) -> None:
    if not (_STAMP.fullmatch(stamp) and stamp.startswith(f"{time_part(time_of(stamp))} ")):
        raise Rejected("bad_request", f"{stamp!r} is not the stamp of an event")


def _distinct(entries: Iterable[Entry]) -> dict[str, Entry]:
    found: dict[str, Entry] = {}
    for entry in entries:
        found[entry.stamp] = _either(found[entry.stamp], entry) if entry.stamp in found else entry
    return found


def _either(one: Entry, other: Entry) -> Entry:
    """Two copies of an event as one, which is `seen` only if a copy with all of it is."""
    first, second = (other, one) if other.event.seen else (one, other)
    both = joined(first, second)
    return both if both is first or both is second else _unseen(both)


def _unseen(entry: Entry) -> Entry:
    return replace(entry, event=replace(entry.event, seen=False))


def _holding(history: History, marks: dict[str, Entry], queue: dict[str, Entry]) -> History:
    for stamp in sorted(marks.keys() & queue.keys()):
        queue[stamp] = _either(queue[stamp], marks.pop(stamp))
    return replace(
        history, marks=sorted(marks.values(), key=_stamp), queue=sorted(queue.values(), key=_stamp)
    )


def _beyond(entries: Sequence[Entry], history: History, lead: History) -> Sequence[Entry]:
    """The entries that lie after the lead's base, as seen from the lead's origin."""
    rest = entries[bisect_right(entries, lead.base.through, key=_stamp) :] if lead.base else entries
    return rest if history.origin in (None, lead.origin) else list(map(_unseen, rest))


def _check_covered(history: History, lead: History) -> None:
    base, own = lead.base, history.base
    if base is None:
        return
    early = [each for each in history.entries() if each.stamp <= base.through]
    if _digest(own, early) == base.digest:
        return
    vouched = base.seen and history.origin == lead.origin
    if own and own.digest != base.digest and not (vouched and own.seen):
        raise _too_late(base, "another replica's truncated past")
    for entry in early:
        if not (vouched and entry.event.seen) and not is_blank(entry):
            raise _too_late(base, f"an event at {entry.event.at}")


def is_blank(entry: Entry) -> bool:
    """Whether it is an empty starting value, which adds nothing to a box that has a past."""
    return entry.event.at == BEGINNING and all(
        change.verb == "open" or (change.verb == "inc" and not change.value)
        for change in entry.parsed.changes
    )


def _too_late(base: ReplicaBase, what: str) -> Rejected:
    cause = (
        f"what happened up to {time_of(base.through)} has been folded into one value, "
        f"and nothing tells whether that includes {what}"
    )
    return Rejected("too_late", cause)


def _thinned(history: History) -> History:
    """Drop the marks that later ones overwrite, unless some op may need to see them."""
    if any(entry.parsed.opaque for entry in history.entries()):
        return history
    cells: dict[str, str] = {}
    resets: dict[Path, str] = {}
    marks, thinned = [], history.thinned
    for entry in reversed(history.marks):
        kept: dict[int, Change] = {}
        for index, change in reversed(entry.changes().items()):
            above = (resets.get(change.path[: depth + 1]) for depth in range(len(change.path)))
            if by := cells.get(change.cell) or next(filter(None, above), None):
                thinned = max(thinned, by)
                continue
            kept[index] = change
            if entry.event.seen:  # a merge skips it, and so would miss what it overwrote
                continue
            if change.cell:
                cells[change.cell] = entry.stamp
            if change.verb in ("store", "erase"):
                resets[change.path] = entry.stamp
        if kept:
            marks.append(entry if len(kept) == len(entry.parts) else entry.with_changes(kept))
    return replace(history, marks=marks[::-1], thinned=thinned)


def _bounded(history: History) -> History:
    entries = history.entries()
    replays = any(entry.parsed.opaque for entry in entries)
    piled = [
        entry.stamp
        for entry in history.marks
        if not entry.event.seen  # those do not pile up, and no stored box could take their base
        and (replays or any(change.verb == "inc" for change in entry.parsed.changes))
    ]
    if len(piled) <= limits.box_replica_history_max:
        return history
    through = max(piled[-limits.box_replica_history_max // 2], history.thinned)
    early = entries[: bisect_right(entries, through, key=_stamp)]
    folded = Draft(history.base).play(early).folded()
    base = ReplicaBase(
        folded.value, folded.conflicts, through=through, digest=_digest(history.base, early)
    )
    return replace(
        history,
        base=base,
        marks=[entry for entry in history.marks if entry.stamp > through],
        queue=[entry for entry in history.queue if entry.stamp > through],
    )


def _digest(base: ReplicaBase | None, entries: Iterable[Entry]) -> str:
    """A sum, so that it does not depend on the steps in which a base was folded."""
    total = int(base.digest, 16) if base else 0
    for entry in entries:
        for stamp, change in entry.stamped():
            text = f"{stamp} {change.value if change.verb == 'inc' else ''}"
            total += int.from_bytes(hashlib.blake2b(text.encode(), digest_size=16).digest())
    return f"{total % 2**128:032x}"
