"""Branching logs."""

import base64
from collections.abc import AsyncIterator, Coroutine, Iterable, Mapping
from typing import Any, Final, TypedDict, Unpack, overload

from foldbox.client.arguments import Moment, millis
from foldbox.client.session import Session
from foldbox.handles.base import Async, Blocking, Handle, Mode, Scope, command, iterator, operation
from foldbox.schemas import limits, log_ids
from foldbox.schemas.errors import Rejected
from foldbox.schemas.logs import (
    Entry,
    EntryRead,
    LogAlloc,
    LogAppend,
    LogChain,
    LogChildren,
    LogCompact,
    LogEntries,
    LogFree,
    LogInfo,
    LogLast,
    LogLeaves,
    LogList,
    LogSubtree,
    LogSummary,
)

_POLL_SECONDS: Final = 0.05
_TIMES: Final = ("since", "until")
_PATTERNS: Final = ("prefix", "suffix", "contains")


class Filters(TypedDict, total=False):
    """What an entry must match: a time received from `since` up to `until`, a tag, a body."""

    since: Moment
    until: Moment
    tag: str
    prefix: str | bytes
    suffix: str | bytes
    contains: str | bytes


class LogHandle(Scope[Mode]):
    """One log. Reads fetch a page at a time, and raise `Rejected` once the log is freed."""

    def __init__(self, scope: Scope[Mode], id: str) -> None:
        if not isinstance(id, str):
            raise TypeError(f"a log's id is text, such as a result's `log`, not {id!r}")
        if (key := log_ids.key_of(id)) is None:
            raise Rejected("no_such_log", f"{id!r} is not a log's id, which `alloc` gives")
        super().__init__(scope._connection)
        self.key, self.id = key, id

    def __repr__(self) -> str:
        return f"LogHandle({self.id!r})"

    @command
    def append(
        self,
        *entries: str | bytes | Mapping[str, Any],
        below: str | None = None,
        if_childless: bool = False,
        id: str | None = None,
    ) -> LogAppend:
        """Add siblings below an entry, or at the top. The result has their `ids`.

        An entry is its body, or a dict with any of `body`, `tag`, `time`, `children` and `parent`.
        """
        written = [_written(entry) for entry in entries]
        return LogAppend(self.id, written, below, if_childless, key=self.key, id=id)

    @command
    def compact(self, *keep: str, ancestors: bool = True, id: str | None = None) -> LogCompact:
        """Keep the branches through these entries in a new log, the result's `log`, and free this.

        A large log takes a while: `wait` on the new one.
        """
        return LogCompact(self.id, list(keep), ancestors, key=self.key, id=id)

    @command
    def free(self, *, id: str | None = None) -> LogFree:
        """Make the log unreadable at once, and reclaim its space."""
        return LogFree(self.id, key=self.key, id=id)

    def copy_of(self, entry: str) -> str:
        """The id that an entry has here, if a compaction to this log kept it."""
        return log_ids.moved(entry, self.id)

    @operation
    async def info(self) -> LogSummary:
        """The log's labels and size, and whether it is being compacted."""
        return await self._info()

    @operation
    async def wait(self) -> None:
        """Return once the compaction that is filling this log, if any, is done."""
        while (await self._info()).compacting_from:
            await self._session.pause(_POLL_SECONDS)

    @iterator
    def subtree(self, below: str | None = None, **filters: Unpack[Filters]) -> AsyncIterator[Entry]:
        """Everything below an entry or the top, depth first, as it was when the read began."""
        return _entries(self._session, LogSubtree(below, **self._fields(filters)))

    @iterator
    def children(
        self, below: str | None = None, **filters: Unpack[Filters]
    ) -> AsyncIterator[Entry]:
        """The entries directly below an entry or the top, in the order appended."""
        return _entries(self._session, LogChildren(below, **self._fields(filters)))

    @iterator
    def leaves(self, below: str | None = None, **filters: Unpack[Filters]) -> AsyncIterator[Entry]:
        """The end of each branch below an entry or the top."""
        return _entries(self._session, LogLeaves(below, **self._fields(filters)))

    @iterator
    def chain(
        self, entry: str | None = None, *, ancestor: str | None = None, **filters: Unpack[Filters]
    ) -> AsyncIterator[Entry]:
        """An entry, the newest by default, then its ancestors, stopping short of `ancestor`."""
        return _entries(self._session, LogChain(entry, ancestor, **self._fields(filters)))

    @operation
    async def last(
        self, count: int, entry: str | None = None, **filters: Unpack[Filters]
    ) -> list[Entry]:
        """The last `count` entries of the branch to `entry`, by default the newest, in order."""
        limit = min(count, limits.page_rows_max)
        found: list[Entry] = []
        async for page in self._session.pages(LogLast(entry, limit=limit, **self._fields(filters))):
            found += reversed(page.entries)
            if len(found) >= count:
                break
        return found[:count][::-1]

    @iterator
    async def entries(self, ids: Iterable[str], **filters: Unpack[Filters]) -> AsyncIterator[Entry]:
        """Entries by id, in the order given. Unknown ids are left out."""
        if isinstance(ids, str):
            raise TypeError("`entries` takes a list of ids, not one id")
        wanted, size = list(ids), limits.log_entries_max
        for start in range(0, len(wanted), size):
            query = LogEntries(wanted[start : start + size], **self._fields(filters))
            async for entry in _entries(self._session, query):
                yield entry

    async def _info(self) -> LogSummary:
        summary = await self._session.read(LogInfo(self.id, key=self.key))
        assert summary is not None  # a missing log is a rejection
        return summary

    def _fields(self, filters: Filters) -> dict[str, Any]:
        """Patterns always go as base64, which serves text and bytes alike."""
        fields: dict[str, Any] = {**filters, "key": self.key, "log": self.id, "base64": True}
        for name in fields.keys() & _TIMES:
            fields[name] = millis(fields[name])
        for name in fields.keys() & _PATTERNS:
            pattern = fields[name]
            data = pattern.encode() if isinstance(pattern, str) else pattern
            fields[name] = base64.b64encode(data).decode()
        return fields


class LogsHandle(Handle[Mode]):
    """All the logs of one key."""

    @command
    def alloc(self, tag: str = "", *, time: str | None = None, id: str | None = None) -> LogAlloc:
        """Make an empty log. The result's `log` is its id."""
        return LogAlloc(tag, time, key=self.key, id=id)

    @overload
    def new(
        self: "LogsHandle[Blocking]", tag: str = "", *, id: str | None = None
    ) -> LogHandle[Blocking]: ...
    @overload
    def new(
        self: "LogsHandle[Async]", tag: str = "", *, id: str | None = None
    ) -> Coroutine[Any, Any, LogHandle[Async]]: ...
    def new(self: Any, tag: str = "", *, id: str | None = None) -> object:
        """`alloc`, giving the new log's handle in place of the result."""
        return self._new(tag, id)  # overloaded, as `operation` cannot put the mode in an answer

    @operation
    async def _new(self, tag: str, id: str | None) -> LogHandle[Mode]:
        result = await self._session.apply(LogAlloc(tag, key=self.key, id=id))
        return LogHandle(self, result.check().log)

    @iterator
    async def list(self, tag: str | None = None) -> AsyncIterator[LogSummary]:
        """The key's logs, or those with one tag, in the order of their ids."""
        async for page in self._session.pages(LogList(tag, key=self.key)):
            for summary in page.logs:
                yield summary


class Logs(Scope[Mode]):
    def logs(self, key: str) -> LogsHandle[Mode]:
        """The key's logs."""
        return LogsHandle(self, key)

    def log(self, id: str) -> LogHandle[Mode]:
        """One log. Its id says which key holds it."""
        return LogHandle(self, id)


async def _entries(session: Session, query: EntryRead) -> AsyncIterator[Entry]:
    async for page in session.pages(query):
        for entry in page.entries:
            yield entry


def _written(entry: Any, depth: int = 0) -> Any:
    """An entry as the wire has it. Whatever is wrong with it is left for the command's check."""
    if isinstance(entry, str | bytes):
        entry = {"body": entry}
    if not isinstance(entry, Mapping) or depth > limits.value_depth_max:
        return entry
    fields = dict(entry)
    if isinstance(fields.get("body"), bytes) and "body_b64" not in fields:
        fields["body_b64"] = fields.pop("body")
    if isinstance(children := fields.get("children"), list | tuple):
        fields["children"] = [_written(child, depth + 1) for child in children]
    return fields
