"""Compaction: copy the chosen branches to a new log a step at a time, then free the old one.

- Until the last step the old log is whole, and open to readers and writers, while the new one
  refuses both. The last step swaps the two. So nobody sees half a tree.
- Whatever is appended meanwhile is copied too, with the entries above it, chosen or not. The last
  step is one that finds no such entry left, so an acknowledged append is never lost.
- A copy keeps its number, its labels, its actor and the time it was received.
"""

from msgspec.structs import replace

from foldbox.processors.logs.lifetime import drop, note_move
from foldbox.processors.logs.tree import Tree, open_log
from foldbox.processors.logs.walks import Descent
from foldbox.processors.registry import folds
from foldbox.processors.step import Step
from foldbox.schemas import limits
from foldbox.schemas.base import NO_CHANGE, Verdict
from foldbox.schemas.errors import Rejected
from foldbox.schemas.log_ids import TOP, log_id
from foldbox.schemas.logs import Compacted, LogCompact, LogCopy, LogEntry, LogHeader


@folds(LogCompact)
def compact(step: Step, command: LogCompact) -> Verdict:
    old, tree = open_log(step, command.log)
    if old.compacting_to:
        raise Rejected("compacting", f"the log is already being compacted to {old.compacting_to}")
    keep = sorted({_chosen(old, tree, pointer) for pointer in command.keep}, reverse=True)
    token = step.unique()
    new = replace(old, id=log_id(step.key, token), count=0, compacting_from=old.id)
    step.put(new, token)
    step.put(replace(old, compacting_to=new.id), tree.token)
    return copy(step, LogCopy(tree.token, token, command.ancestors, keep, old.last, key=step.key))


def _chosen(header: LogHeader, tree: Tree, pointer: str) -> int:
    number = tree.resolve(header, pointer)
    if number is None:
        raise Rejected("no_such_entry", f"this log has no entry {pointer!r} to keep")
    return number


@folds(LogCopy)
def copy(step: Step, job: LogCopy) -> Verdict:
    header = step.get(LogHeader, job.target)
    if header is None:  # freed, and the old log with it
        return NO_CHANGE
    done = _Copier(step, job, header).work()
    if done:
        note_move(step, log_id(step.key, job.source), header.id)
        header.compacting_from = None
        drop(step, job.source)
    else:
        step.later(job)
    step.put(header, job.target)
    return Compacted(outcome="applied", log=header.id, done=done)


class _Copier:
    """One step's work. It notes its progress in `job`, and the new log's size in `header`."""

    def __init__(self, step: Step, job: LogCopy, header: LogHeader) -> None:
        self._job, self._header = job, header
        self._source, self._target = Tree(step, job.source), Tree(step, job.target)
        self._walk = Descent(self._source, job.top, job.seen, job.walk) if job.walk else None

    def work(self) -> bool:
        """Copy until the step's effort is spent, and say whether nothing is left."""
        job = self._job
        while self._source.effort + self._target.effort < limits.log_copy_effort_max:
            if job.climbing != TOP:
                job.climbing = self._copy_one(job.climbing)
            elif self._walk and not self._walk.done:
                if found := self._walk.move():
                    self._add(*found)
            elif job.keep:
                self._start_branch(job.keep.pop())
            elif late := self._source.entry(job.seen + 1):
                self._header.last = job.seen = job.seen + 1
                self._add(job.seen, late)
                job.climbing = late.parent
            else:
                return True
        job.walk = self._walk.cursor if self._walk else None
        return False

    def _start_branch(self, number: int) -> None:
        """Branches start lowest number first, so one that is there already lies within another."""
        job = self._job
        if self._target.entry(number):
            return
        if job.ancestors:
            job.climbing = number
        elif entry := self._source.entry(number):
            self._add(number, replace(entry, parent=TOP))
        job.top, self._walk = number, Descent(self._source, number, job.seen)

    def _copy_one(self, number: int) -> int:
        """Give the next entry up that may need copying, or `TOP` once the branch has joined."""
        entry = None if self._target.entry(number) else self._source.entry(number)
        if entry is None:
            return TOP
        self._add(number, entry)
        return entry.parent

    def _add(self, number: int, entry: LogEntry) -> None:
        self._target.add(number, entry)
        self._header.count += 1
