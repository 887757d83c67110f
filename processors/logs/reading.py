"""Reads. A page is bounded in entries, bytes and effort, so it may be short or even empty.

A pointer that the log does not have, another log's included, reads as empty.
"""

from typing import Final

from foldbox.processors.logs.filters import matcher
from foldbox.processors.logs.tree import Tree, find_header, no_such_log, open_log
from foldbox.processors.logs.walks import Children, Climb, Descent, Leaves, Picks, Walk
from foldbox.processors.registry import holds, reads
from foldbox.processors.step import View
from foldbox.schemas import limits
from foldbox.schemas.codec import encode
from foldbox.schemas.log_ids import TOP, entry_id, number_of
from foldbox.schemas.logs import (
    Entry,
    EntryPage,
    EntryRead,
    LogChain,
    LogChildren,
    LogEntries,
    LogEntry,
    LogHeader,
    LogInfo,
    LogLast,
    LogLeaves,
    LogList,
    LogPage,
    LogSubtree,
    LogSummary,
)

_DESCENTS: Final = {LogSubtree: Descent, LogChildren: Children, LogLeaves: Leaves}
_PAGE_FRAME_BYTES: Final = 100


@reads(LogSubtree, LogChildren, LogLeaves)
def descend(view: View, query: LogSubtree | LogChildren | LogLeaves) -> EntryPage:
    header, tree = open_log(view, query.log)
    top = tree.resolve(header, query.below)
    if top is None:
        return EntryPage([], None)
    return _page(tree, _DESCENTS[type(query)](tree, top, header.last, query.after), query)


@reads(LogChain)
def chain(view: View, query: LogChain) -> EntryPage:
    return _climb(view, query, query.ancestor)


@reads(LogLast)
def last(view: View, query: LogLast) -> EntryPage:
    page = _climb(view, query, None)
    page.entries.reverse()
    return page


@reads(LogEntries)
def entries(view: View, query: LogEntries) -> EntryPage:
    _, tree = open_log(view, query.log)
    numbers = [number for id in query.ids if (number := number_of(id, tree.token))]
    return _page(tree, Picks(tree, numbers, query.after), query)


@reads(LogInfo)
def info(view: View, query: LogInfo) -> LogSummary:
    header = find_header(view, query.log)
    if header is None:
        raise no_such_log(view, query.log)
    return _summary(header)


@reads(LogList)
def logs(view: View, query: LogList) -> LogPage | None:
    rows, after = view.page(LogHeader, limit=query.limit, after=query.after)
    if not rows and not exists(view):
        return None
    page, room = LogPage([], after), limits.page_bytes_max - _PAGE_FRAME_BYTES
    for index, (_, header) in enumerate(rows):
        if query.tag in (None, header.tag):
            summary = _summary(header)
            if (room := room - len(encode(summary)) - 1) < 0:
                return LogPage(page.logs, rows[index - 1][0])
            page.logs.append(summary)
    return page


@holds("logs")
def exists(view: View) -> bool:
    return bool(view.scan(LogHeader, limit=1))


def _climb(view: View, query: LogChain | LogLast, ancestor: str | None) -> EntryPage:
    header, tree = open_log(view, query.log)
    start = tree.newest(header) if query.entry is None else tree.resolve(header, query.entry)
    stop = tree.resolve(header, ancestor)
    if start is None or stop is None:
        return EntryPage([], None)
    return _page(tree, Climb(tree, start, stop, query.after), query)


def _page(tree: Tree, walk: Walk, query: EntryRead) -> EntryPage:
    matches = matcher(query)
    shown: list[Entry] = []
    room = limits.page_bytes_max - _PAGE_FRAME_BYTES
    while not walk.done and tree.effort < limits.log_page_effort_max:
        cursor = walk.cursor
        found = walk.move()
        if found and matches(found[1]):
            entry = _shown(tree, query.log, *found)
            room -= len(encode(entry)) + 1
            if shown and room < 0:
                return EntryPage(shown, cursor)
            shown.append(entry)
            if len(shown) == query.limit:
                break
    return EntryPage(shown, walk.cursor)


def _shown(tree: Tree, log: str, number: int, row: LogEntry) -> Entry:
    parent = log if row.parent == TOP else entry_id(tree.token, row.parent)
    body = (row.body or "") if row.body_b64 is None else None
    id = entry_id(tree.token, number)
    return Entry(id, parent, row.tag, row.time, row.received, row.actor, body, row.body_b64)


def _summary(header: LogHeader) -> LogSummary:
    return LogSummary(*(getattr(header, name) for name in LogSummary.__struct_fields__))
