"""Replay, for a box with ops that depend on the value at their own time.

- There is always a snapshot at `swept`, the start of the queue, and one every so many events.
- Those up to `valid` are right. A late event moves `valid` back to the one before it, and the
  replay goes on from there: a page at once, and the rest as a sweep.
- A read plays whatever lies beyond `valid`, so it is right at every moment. That lets a built-in op
  that comes in order be queued without touching the value.
"""

from typing import Final

import msgspec

from foldbox.processors.boxes import marks, queue
from foldbox.processors.boxes.draft import Draft
from foldbox.processors.boxes.events import Entry
from foldbox.processors.registry import folds
from foldbox.processors.step import Step, View
from foldbox.schemas import limits
from foldbox.schemas.base import APPLIED, NO_CHANGE, Verdict
from foldbox.schemas.boxes import (
    BoxDiscard,
    BoxHeader,
    BoxIncrement,
    BoxMark,
    BoxReplay,
    BoxSettled,
    BoxSnapshot,
    Folded,
    Replaying,
)
from foldbox.schemas.codec import encode
from foldbox.schemas.errors import Rejected

_PIECE_CHARS: Final = 200_000  # at four bytes each, this still fits a row
_BYTES_PER_EVENT: Final = 1024
_REMOVALS: Final = ("del", "erase", "delete_pair", "call")
_decode = msgspec.json.Decoder(Folded).decode


def begin(step: Step, box: BoxHeader, since: str) -> Replaying:
    """Turn a box's marks into its first two snapshots."""
    prefix, most = f"{box.epoch} ", limits.box_snapshot_bytes_max
    for layer in BoxMark, BoxSettled:
        rows = step.scan(layer, prefix, limit=most, bytes_max=most)
        if rows and step.scan(layer, prefix, limit=1, after=rows[-1][0]):
            cause = f"this box's rows exceed {most:,} bytes, too much for `delete_pair` or your ops"
            raise Rejected("too_large", cause)
    size = _save(step, box, box.swept, marks.first(step, box).folded(), 0)
    if box.events:
        size = _save(step, box, box.newest, marks.fold(step, box), box.events)
        step.later(
            BoxDiscard(box.epoch, [BoxMark.kind, BoxIncrement.kind, BoxSettled.kind], key=step.key)
        )
    elif box.swept:
        step.later(BoxDiscard(box.epoch, [BoxSettled.kind], key=step.key))
    return Replaying(since, since, box.newest if box.events else box.swept, size=size)


def note(step: Step, box: BoxHeader, state: Replaying, entry: Entry) -> None:
    """Account for a new event. `catch_up` must follow the last of a command."""
    oversize = state.size > limits.box_snapshot_bytes_max
    if oversize and any(change.verb not in _REMOVALS for change in entry.parsed.changes):
        cause = (
            f"a box with `delete_pair` or users' ops may hold {limits.box_snapshot_bytes_max:,} "
            "bytes, and this one is full; remove something first"
        )
        raise Rejected("too_large", cause)
    if entry.parsed.opaque:
        state.since, state.until = min(state.since, entry.stamp), max(state.until, entry.stamp)
    state.behind += 1 + len(encode(entry.event)) // _BYTES_PER_EVENT
    if late := entry.stamp <= state.valid:
        prefix = f"{box.epoch} "
        found = step.scan(BoxSnapshot, prefix, limit=1, after=prefix + entry.stamp, reverse=True)
        state.valid = found[0][1].through
    if late or oversize or entry.event.versions:  # a reader of the topic may lack users' ops
        state.behind += limits.box_snapshot_every_events


def catch_up(step: Step, box: BoxHeader, state: Replaying, judged: str | None = None) -> None:
    """Replay a page, if reads have too much to play. A user's op in `judged` must not fail."""
    if state.behind < limits.box_snapshot_every_events:
        return
    start, (draft, run) = state.valid, _load(step, box, state.valid)
    entries = queue.page(step, box, start, limits.box_replay_events_max)
    for entry in entries:
        step.unrepeatable |= bool(entry.event.versions)
        refuse = ("op_failed",) if entry.stamp == judged else ()
        draft.apply(entry.parsed.changes, entry.event.versions, refuse)
    if entries:
        state.valid = entries[-1].stamp
        replaces = start != box.swept and run < limits.box_snapshot_every_events
        _delete(step, box, start, state.valid, first_too=replaces)
        run = len(entries) + (run if replaces else 0)
        state.size = _save(step, box, state.valid, draft.folded(), run)
    if not entries or state.valid >= box.newest:
        state.behind = 0
    elif not state.busy:
        state.busy = True
        step.later(BoxReplay(key=step.key))


@folds(BoxReplay)
def replay(step: Step, _: BoxReplay) -> Verdict:
    box = step.get(BoxHeader)
    if box is None or box.replaying is None:
        return NO_CHANGE
    box.replaying.busy = False
    catch_up(step, box, box.replaying)
    step.put(box)
    return APPLIED


def settle(step: Step, box: BoxHeader, state: Replaying, entries: list[Entry]) -> None:
    """Move the first snapshot past the oldest events."""
    step.unrepeatable |= any(entry.event.versions for entry in entries)
    value, through = first(step, box).play(entries).folded(), entries[-1].stamp
    _delete(step, box, box.swept, through, first_too=True)
    _save(step, box, through, value, 0)
    state.valid = max(state.valid, through)


def first(view: View, box: BoxHeader) -> Draft:
    return _load(view, box, box.swept)[0]


def fold(view: View, box: BoxHeader, state: Replaying) -> Folded:
    return _load(view, box, state.valid)[0].play(queue.since(view, box, state.valid)).folded()


def _load(view: View, box: BoxHeader, through: str) -> tuple[Draft, int]:
    pieces: list[BoxSnapshot] = []
    while not pieces or pieces[-1].more:
        piece = view.get(BoxSnapshot, f"{box.epoch} {through} {len(pieces)}")
        assert piece is not None
        pieces.append(piece)
    return Draft(_decode("".join(piece.text for piece in pieces))), pieces[0].run


def _save(step: Step, box: BoxHeader, through: str, value: Folded, run: int) -> int:
    data = encode(value)
    text = data.decode()
    for index, start in enumerate(range(0, len(text), _PIECE_CHARS)):
        end = start + _PIECE_CHARS
        piece = BoxSnapshot(through, text[start:end], run, more=end < len(text))
        step.put(piece, f"{box.epoch} {through} {index}")
    return len(data)


def _delete(step: Step, box: BoxHeader, low: str, high: str, first_too: bool) -> None:
    """Delete the snapshots after `low`, up to and with `high`."""
    prefix = f"{box.epoch} "
    after = prefix + low
    while found := step.scan(BoxSnapshot, prefix, limit=2, after=after):
        for after, piece in found:
            if piece.through > high:
                return
            if first_too or piece.through > low:
                step.delete(BoxSnapshot, after)
