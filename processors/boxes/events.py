"""Stamps: one total order of events, taken from the events alone.

A stamp is text: the timestamp, `seq`, the ops in their order, and the id. Events with equal stamps
are the same event. A change's stamp is its event's, followed by its place in the event.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Final

from msgspec import Struct
from msgspec.structs import replace

from foldbox.processors.boxes.ops import Change, Parsed, Path, as_op, parse, within
from foldbox.schemas import limits
from foldbox.schemas.boxes import BoxEvent
from foldbox.schemas.errors import Rejected
from foldbox.schemas.names import number, part
from foldbox.schemas.values import INT_MIN, Json, normal

_BEFORE_1970: Final = "-"  # sorts below the letter that starts a number


class Entry(Struct, frozen=True, gc=False):
    """An event, checked and stamped."""

    stamp: str
    event: BoxEvent
    parsed: Parsed

    @property
    def parts(self) -> Sequence[int]:
        return self.event.parts or range(len(self.parsed.changes))

    def stamped(self) -> Iterator[tuple[str, Change]]:
        for place, change in zip(self.parts, self.parsed.changes, strict=True):
            yield change_stamp(self.stamp, place), change

    def with_changes(self, changes: dict[int, Change]) -> "Entry":
        """What is left of the event, given the changes to keep by their places."""
        parts = sorted(changes)
        ops = [as_op(changes[place]) for place in parts]
        return entry_of(replace(self.event, ops=ops, stamp=self.stamp, parts=parts))

    def changes(self) -> dict[int, Change]:
        return dict(zip(self.parts, self.parsed.changes, strict=True))


def change_stamp(stamp: str, place: int) -> str:
    return f"{stamp} {place:04x}"


def entry_of(event: BoxEvent) -> Entry:
    parsed = parse(event.ops)
    order = "".join(parsed.order)
    if len(order) > limits.box_order_chars_max:
        digest = hashlib.blake2b(order.encode(), digest_size=16).hexdigest()
        order = order[: limits.box_order_chars_max] + digest
    seq, id = number(event.seq) if event.seq else "", part(event.id) if event.id else ""
    return Entry(event.stamp or f"{time_part(event.at)} {seq} {order} {id}", event, parsed)


def entries_of(event: BoxEvent) -> list[Entry]:
    """An increment with a time and an id of its own is an event of its own, wherever it appears."""
    entry = entry_of(event)
    if not entry.parsed.keyed:
        return [entry]
    keyed: list[BoxEvent] = []
    rest = _without_keyed(event.ops, (), keyed)
    events = [replace(each, seen=event.seen) for each in keyed]
    entries = [entry_of(each) for each in [replace(event, ops=rest), *events]]
    return [each for each in entries if each.parsed.changes]


def joined(known: Entry, other: Entry) -> Entry:
    """All that two copies of one event hold: `known` itself, if the other adds nothing."""
    ours, theirs = known.changes(), other.changes()
    for place in ours.keys() & theirs.keys():
        if ours[place].verb == "inc" and ours[place] != theirs[place]:
            cause = (
                f"an increment at {known.event.at} has the id of another: "
                f"one adds {ours[place].value}, and one {theirs[place].value}"
            )
            raise Rejected("key_reused", cause)
    if theirs.keys() <= ours.keys():
        return known
    return other if ours.keys() <= theirs.keys() else known.with_changes(ours | theirs)


def check_size(entries: Iterable[Entry]) -> None:
    count = sum(len(entry.parsed.changes) or 1 for entry in entries)
    if count > limits.box_changes_max:
        cause = f"this makes {count:,} changes at once, and the limit is {limits.box_changes_max:,}"
        raise Rejected("too_large", cause)


def time_part(at: int) -> str:
    """The beginning of every stamp with this timestamp."""
    return number(at) if at >= 0 else f"{_BEFORE_1970}{at - INT_MIN:019}"


def time_of(stamp: str) -> int:
    digits = int(stamp[1:].partition(" ")[0])
    return digits + INT_MIN if stamp[0] == _BEFORE_1970 else digits


def _without_keyed(op: list[Json], path: Path, keyed: list[BoxEvent]) -> list[Json]:
    if not op or type(op[0]) is not str:
        return [rest for item in op if (rest := _without_keyed(item, path, keyed))]
    if op[0] == "update":
        rest = _without_keyed(op[2], (*path, op[1]), keyed)
        return rest and ["update", op[1], rest]
    if op[0] == "inc" and len(op) > 2:
        keyed.append(BoxEvent(normal(op[3]), [within(path, op)]))
        return []
    return op
