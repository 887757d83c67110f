"""One log's rows, seen as a tree.

- Entries are numbered from 1 as they arrive, so a parent's number is below its children's, and
  siblings are in the order of their numbers. An entry's row never changes.
- No row lists children. A fork holds a parent's first child, and says whether there are more, each
  of which has a row of its own. So an append costs the same at any size, and a chain is walked
  without a scan.
- A log exists for as long as its header does. Rows that outlive it are waiting for a sweep.
"""

from typing import Final

from foldbox.processors.step import View
from foldbox.schemas import log_ids
from foldbox.schemas.errors import Rejected
from foldbox.schemas.log_ids import TOP
from foldbox.schemas.logs import LogEntry, LogFork, LogHeader, LogSibling
from foldbox.schemas.names import number as sortable

_BYTES_PER_EFFORT: Final = 4096
_SIBLINGS_PER_SCAN: Final = 64


class Tree:
    """`effort` counts the entries and forks read, a large body as several, to bound the reader."""

    __slots__ = ("effort", "token", "view")

    def __init__(self, view: View, token: str) -> None:
        self.view = view
        self.token = token
        self.effort = 0

    def entry(self, number: int) -> LogEntry | None:
        entry = self.view.get(LogEntry, f"{self.token} {sortable(number)}")
        size = len(entry.body or entry.body_b64 or "") if entry else 0
        self.effort += 1 + size // _BYTES_PER_EFFORT
        return entry

    def fork(self, parent: int) -> LogFork | None:
        self.effort += 1
        return self.view.get(LogFork, f"{self.token} {sortable(parent)}")

    def siblings_after(self, parent: int, child: int) -> list[int]:
        """The next few children of `parent`. An empty list means that `child` is the last."""
        fork = self.fork(parent)
        if fork is None or not fork.more:
            return []
        prefix = f"{self.token} {sortable(parent)} "
        after = prefix + sortable(child)
        rows = self.view.scan(LogSibling, prefix, after=after, limit=_SIBLINGS_PER_SCAN)
        self.effort += 4  # about what a scan costs
        return [sibling.number for _, sibling in rows]

    def newest(self, header: LogHeader) -> int:
        """The highest number that has an entry, or `TOP`."""
        if header.count == header.last:
            return header.last
        rows = self.view.scan(LogEntry, f"{self.token} ", limit=1, reverse=True)
        return int(rows[0][0].partition(" ")[2][1:]) if rows else TOP

    def add(self, number: int, entry: LogEntry) -> None:
        """Store an entry among its siblings. A compaction adds them in any order."""
        view, parent = self.view, f"{self.token} {sortable(entry.parent)}"
        view.put(entry, f"{self.token} {sortable(number)}")
        fork = view.get(LogFork, parent)
        if fork is None:
            view.put(LogFork(number), parent)
            return
        first, later = sorted((fork.first, number))
        view.put(LogSibling(later), f"{parent} {sortable(later)}")
        if first != fork.first or not fork.more:
            view.put(LogFork(first, more=True), parent)

    def resolve(self, header: LogHeader, pointer: str | None) -> int | None:
        """The number that a pointer stands for, or None if this log has no such place."""
        if pointer is None or pointer == header.id:
            return TOP
        number = log_ids.number_of(pointer, self.token)
        if number is None or number > header.last:
            return None
        return number if header.count == header.last or self.entry(number) else None


def find_header(view: View, log: str) -> LogHeader | None:
    header = view.get(LogHeader, log_ids.token_of(log))
    return header if header and header.id == log else None


def open_log(view: View, log: str) -> tuple[LogHeader, Tree]:
    """A log that may be read and written, or the reason why it may not."""
    header = find_header(view, log)
    if header is None:
        raise no_such_log(view, log)
    if header.compacting_from:
        cause = f"the log is still being copied from {header.compacting_from}; use that, or wait"
        raise Rejected("compacting", cause)
    return header, Tree(view, log_ids.token_of(log))


def no_such_log(view: View, log: str) -> Rejected:
    """A freed log and one that never was get the same words."""
    key = log_ids.key_of(log)
    if key is None:
        return Rejected("no_such_log", f"{log!r} is not a log's id, which `log.alloc` gives")
    if key != view.key:
        return Rejected("no_such_log", f"that log's id is for the key {key!r}, not {view.key!r}")
    return Rejected("no_such_log", f"there is no log {log}; it was freed, or never made")
