"""Making a log, and freeing it.

A token comes from the event, never from the request, so a late retry of `log.alloc` cannot bring
a freed log back. Freeing deletes the header, which hides everything at once; a sweep does the rest.
"""

from typing import Final

from msgspec.json import decode, encode
from msgspec.structs import replace

from foldbox.processors import memos
from foldbox.processors.logs import labels
from foldbox.processors.logs.tree import find_header
from foldbox.processors.registry import folds
from foldbox.processors.step import Step, View
from foldbox.schemas import limits
from foldbox.schemas.base import APPLIED, NO_CHANGE, Row, Verdict
from foldbox.schemas.log_ids import log_id, token_of
from foldbox.schemas.logs import (
    Allocated,
    LogAlloc,
    LogEntry,
    LogFork,
    LogFree,
    LogHeader,
    LogSibling,
    LogSweep,
)

_KINDS: Final[tuple[type[Row], ...]] = (LogEntry, LogFork, LogSibling)
_MOVES_FOLLOWED_MAX: Final = 1000


@folds(LogAlloc)
def alloc(step: Step, command: LogAlloc) -> Verdict:
    labels.check(command.tag, command.time)
    token = step.unique()
    header = LogHeader(log_id(step.key, token), step.now, command.tag, command.time, command.actor)
    step.put(header, token)
    return Allocated(outcome="applied", log=header.id)


@folds(LogFree)
def free(step: Step, command: LogFree) -> Verdict:
    """In the midst of a compaction, this has the effect that it would have had afterwards."""
    header = find_header(step, command.log)
    if header is None:
        return NO_CHANGE
    if header.compacting_to:  # the copy still needs the rows, and drops them when it is done
        step.delete(LogHeader, token_of(header.id))
        note_move(step, header.id, header.compacting_to)
        return APPLIED
    if header.compacting_from:
        drop(step, token_of(header.compacting_from))
    drop(step, token_of(header.id))
    return APPLIED


def drop(step: Step, token: str) -> None:
    step.delete(LogHeader, token)
    step.later(LogSweep(token, key=step.key))


def note_move(step: Step, old: str, new: str) -> None:
    """The memo outlasts the saved result of every append to the old log."""
    memos.remember(step, memos.name_of(step, "moved", old), encode(new))


def lives_on(view: View, log: str) -> bool:
    """Whether the log is there, or else the one that compactions have turned it into."""
    for _ in range(_MOVES_FOLLOWED_MAX):
        if find_header(view, log):
            return True
        if not (moved := memos.recall(view, memos.name_of(view, "moved", log))):
            return False
        log = decode(moved)
    return True


@folds(LogSweep)
def sweep(step: Step, job: LogSweep) -> Verdict:
    after = job.after
    for stage in range(job.stage, len(_KINDS)):
        kind = _KINDS[stage]
        rows, after = step.page(kind, f"{job.token} ", limit=limits.sweep_rows_max, after=after)
        for name, _ in rows:
            step.delete(kind, name)
        if after is not None:
            step.later(replace(job, stage=stage, after=after))
            break
    return APPLIED
