"""Appending entries: all of them or none, with the request checked before the log is."""

from collections.abc import Iterator

from foldbox.processors.logs import labels
from foldbox.processors.logs.lifetime import lives_on
from foldbox.processors.logs.tree import no_such_log, open_log
from foldbox.processors.registry import folds, guards
from foldbox.processors.step import Step
from foldbox.schemas import limits
from foldbox.schemas.base import Verdict
from foldbox.schemas.errors import Rejected
from foldbox.schemas.log_ids import entry_id
from foldbox.schemas.logs import Appended, HasChild, IdTree, LogAppend, LogEntry, NewEntry

Placed = list[tuple[NewEntry, int | None]]
"""Entries in the order written, each with its parent's position, or None for the pointer."""


@folds(LogAppend)
def append(step: Step, command: LogAppend) -> Verdict:
    placed: Placed = []
    _flatten(command.entries, None, placed)
    header, tree = open_log(step, command.log)
    below = tree.resolve(header, command.below)
    if below is None:
        raise Rejected("no_such_parent", f"this log has no entry {command.below!r} to append below")
    if command.if_childless and (fork := tree.fork(below)):
        return HasChild(outcome="conflict", child=entry_id(tree.token, fork.first))
    if not placed:
        return Appended(outcome="no_change", ids=[])

    ids, first = [], header.last + 1
    for number, (new, position) in enumerate(placed, first):
        parent = below if position is None else first + position
        entry = LogEntry(parent, step.now, new.body, new.body_b64, new.tag, new.time, command.actor)
        tree.add(number, entry)
        ids.append(entry_id(tree.token, number))
    header.last += len(ids)
    header.count += len(ids)
    step.put(header, tree.token)
    nested = _nest(command.entries, iter(ids)) if len(ids) > len(command.entries) else None
    return Appended(outcome="applied", ids=ids, nested=nested)


@guards(LogAppend)
def log_is_live(step: Step, command: LogAppend) -> None:
    """A retry must not be told of entries that went with their log. A compaction is no loss."""
    if not lives_on(step, command.log):
        raise no_such_log(step, command.log)


def _flatten(entries: list[NewEntry], parent: int | None, placed: Placed) -> None:
    for entry in entries:
        position = len(placed)
        _check(entry, position, nested=parent is not None)
        placed.append((entry, parent if entry.parent is None else entry.parent))
        if entry.children:
            _flatten(entry.children, position, placed)


def _check(entry: NewEntry, position: int, nested: bool) -> None:
    if position == limits.log_entries_max:
        cause = f"an append takes up to {limits.log_entries_max:,} entries; send several"
        raise Rejected("too_large", cause)
    if entry.tag or entry.time is not None:
        labels.check(entry.tag, entry.time)
    if entry.body is not None and entry.body_b64 is not None:
        raise Rejected("bad_request", f"entry {position} has both `body` and `body_b64`")
    size = len(entry.body.encode() if entry.body else entry.body_b64 or b"")
    if size > limits.log_body_bytes_max:
        cause = f"entry {position} has a body of {size:,} bytes"
        raise Rejected("too_large", f"{cause}, and the limit is {limits.log_body_bytes_max:,}")
    if entry.parent is not None and nested:
        raise Rejected("bad_request", f"entry {position} is nested, so it cannot have a `parent`")
    if entry.parent is not None and entry.parent >= position:
        cause = f"the `parent` of entry {position} must be an earlier position, not {entry.parent}"
        raise Rejected("bad_request", cause)


def _nest(entries: list[NewEntry], ids: Iterator[str]) -> list[IdTree]:
    return [IdTree(next(ids), _nest(entry.children or [], ids)) for entry in entries]
