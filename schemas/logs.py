"""Branching logs: append-only trees, one row per entry."""

from typing import Annotated

from msgspec import Meta, Struct

from foldbox.schemas import limits
from foldbox.schemas.base import Command, Internal, PageSize, Read, Row, Verdict, row
from foldbox.schemas.values import Count, Millis


class NewEntry(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """An entry to append, with text in `body` or bytes in `body_b64`.

    A tree is written by nesting `children`, or flat: `parent` is the position, from 0, of an
    earlier entry in the same append.
    """

    body: str | None = None
    body_b64: bytes | None = None
    tag: str = ""
    time: str | None = None
    parent: Count | None = None
    children: "list[NewEntry] | None" = None


class LogAlloc(Command, tag="log.alloc"):
    """Make an empty log. The result's `log` is its id."""

    tag: str = ""
    time: str | None = None


class LogAppend(Command, tag="log.append"):
    """Add entries, as siblings, below an entry or at the top of the log.

    With `if_childless` it is a conflict if anything is there already.
    """

    log: str
    entries: list[NewEntry]
    below: str | None = None
    if_childless: bool = False


class LogCompact(Command, tag="log.compact"):
    """Copy the branches through the entries in `keep` to a new log, and free this one.

    Without `ancestors`, what lies above those entries is dropped too.
    """

    admin = True

    log: str
    keep: Annotated[list[str], Meta(min_length=1, max_length=limits.log_entries_max)]
    ancestors: bool = True


class LogFree(Command, tag="log.free"):
    """Make a log and all its entries unreadable, and reclaim their space."""

    admin = True

    log: str


class LogCopy(Internal, tag="log.copy"):
    """The rest of a compaction. Entries are named by their numbers."""

    source: str
    target: str
    ancestors: bool
    keep: list[int]
    """The chosen entries that are yet to be started on, highest first."""
    seen: int
    """Entries above this number arrived during the compaction, and are yet to be copied."""
    climbing: int = 0
    top: int = 0
    walk: str | None = None


class LogSweep(Internal, tag="log.sweep"):
    """The rest of a `log.free`: the rows, one kind after another."""

    shows = False

    token: str
    stage: int = 0
    after: str | None = None


class Allocated(Verdict, kw_only=True, frozen=True):
    log: str


class IdTree(Struct):
    id: str
    children: "list[IdTree]"


class Appended(Verdict, kw_only=True, frozen=True, omit_defaults=True):
    """The new ids in the order written and, if the entries were nested, in their shape too."""

    ids: list[str]
    nested: list[IdTree] | None = None


class HasChild(Verdict, kw_only=True, frozen=True):
    """The conflict of `if_childless`, with the entry that got there first."""

    child: str


class Compacted(Verdict, kw_only=True, frozen=True):
    """The new log. Until it is `done`, the old one is the one to read and write."""

    log: str
    done: bool


@row("logs", "log")
class LogHeader(Row):
    """A live log, named by its token."""

    id: str
    received: int
    tag: str = ""
    time: str | None = None
    actor: str | None = None
    last: int = 0
    """The highest number given to an entry."""
    count: int = 0
    """Below `last` only if a compaction has left gaps."""
    compacting_to: str | None = None
    compacting_from: str | None = None


@row("logs", "entry")
class LogEntry(Row):
    """An entry, named by its log's token and its number. The parent 0 is the top of the log."""

    parent: int
    received: int
    body: str | None = None
    body_b64: bytes | None = None
    tag: str = ""
    time: str | None = None
    actor: str | None = None


@row("logs", "fork")
class LogFork(Row):
    """The first child of whatever has children, named as the parent is."""

    first: int
    more: bool = False


@row("logs", "sibling")
class LogSibling(Row):
    """A child other than the first, named by its parent's name and its own number."""

    number: int


class LogSummary(Struct):
    id: str
    tag: str
    time: str | None
    received: int
    actor: str | None
    count: int
    compacting_to: str | None
    compacting_from: str | None


class LogPage(Struct):
    logs: list[LogSummary]
    next: str | None


class Entry(Struct, omit_defaults=True, gc=False):
    """An entry as it is read. It has one of `body` and `body_b64`, the one it was given."""

    id: str
    parent: str
    tag: str
    time: str | None
    received: int
    actor: str | None
    body: str | None = None
    body_b64: bytes | None = None

    @property
    def data(self) -> bytes:
        """The body as bytes, whichever way it was given."""
        return self.body_b64 or (self.body or "").encode()


class EntryPage(Struct):
    """It may be short or empty: only a null `next` ends the read."""

    entries: list[Entry]
    next: str | None


class LogList(Read[LogPage]):
    """A page of the key's logs, or of those with one tag."""

    path = "/v1/logs/{key}"

    tag: str | None = None
    after: str | None = None
    limit: PageSize = limits.page_rows_default


class LogInfo(Read[LogSummary]):
    """A log's labels and size, and whether it is being compacted."""

    path = "/v1/logs/{key}/{log}"

    log: str


class EntryRead(Read[EntryPage], kw_only=True):
    """A paged read of one log, giving the entries that pass every filter.

    `since` and `until` bound the time received, the first inclusive and the second not. `prefix`,
    `suffix` and `contains` look at the body's bytes; they are text unless `base64` is set.
    """

    log: str
    since: Millis | None = None
    until: Millis | None = None
    tag: str | None = None
    prefix: str = ""
    suffix: str = ""
    contains: str = ""
    base64: bool = False
    after: str | None = None
    limit: PageSize = limits.page_rows_default


class LogSubtree(EntryRead):
    """Everything below a pointer: depth first, with siblings in the order appended."""

    path = "/v1/logs/{key}/{log}/subtree"

    below: str | None = None


class LogChildren(EntryRead):
    """The entries directly below a pointer, in the order appended."""

    path = "/v1/logs/{key}/{log}/children"

    below: str | None = None


class LogLeaves(EntryRead):
    """The childless entries below a pointer: the end of each branch."""

    path = "/v1/logs/{key}/{log}/leaves"

    below: str | None = None


class LogChain(EntryRead):
    """An entry, the newest by default, then its ancestors, stopping short of `ancestor`."""

    path = "/v1/logs/{key}/{log}/chain"

    entry: str | None = None
    ancestor: str | None = None


class LogLast(EntryRead):
    """The last `limit` entries of the branch that ends at `entry`, the newest by default.

    They come oldest first, and `next` leads to the ones before them.
    """

    path = "/v1/logs/{key}/{log}/last"

    entry: str | None = None


class LogEntries(EntryRead):
    """Entries by id, in the order asked for. Unknown ids are left out."""

    path = "/v1/logs/{key}/{log}/entries"

    ids: Annotated[list[str], Meta(max_length=limits.log_entries_max)]
