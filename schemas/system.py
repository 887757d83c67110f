"""The engine's own messages and rows."""

from typing import Annotated, Final

from msgspec import Meta, Raw, Struct

from foldbox.schemas import limits
from foldbox.schemas.base import Command, Internal, Key, Row, row

FORMAT: Final = 1
"""The version of everything stored: rows, their names, and the rules that fold them."""


class StoreConfigure(Command, tag="store.configure", kw_only=True):
    """Set for how long, in every partition, a retry with the same `id` is recognised."""

    admin = True
    broadcasts = True

    id_window_ms: Annotated[int, Meta(ge=1000, le=3650 * 86_400_000)]
    key: Key = "store"


class Configured(Internal, tag="store.configured"):
    id_window_ms: int


class Tick(Internal, tag="engine.tick"):
    """Moves the clock of a silent partition, and gives its sweeps a turn."""


class Deliver(Internal, tag="engine.deliver"):
    """The `number`th message from partition `source` to this one."""

    source: int
    number: int
    command: Raw


class Acknowledge(Internal, tag="engine.acknowledge"):
    """This partition's messages to `target`, up to `number`, are in the target's log."""

    target: int
    number: int


class Announce(Internal, tag="engine.announce"):
    """Publishes the result of a broadcast, now that every partition has been told."""

    about: str
    result: Raw


class MemoSweep(Internal, tag="engine.forget"):
    """A pass over the memos that drops those older than the window."""

    after: str | None = None
    oldest: int | None = None


@row("system", "checkpoint")
class Progress(Row, omit_defaults=False):
    """How far a partition has been folded. It is part of every checkpoint."""

    format: int
    partitions: int
    salt: str
    """Random, and made once. It keeps ids unguessable, and tells this store from any other."""
    offset: int = 0
    item: int = 0
    """How many commands of the record at `offset` are done."""
    clock: int = 0
    serial: int = 0
    debt: int = 0
    """Writes that the sweeps have yet to catch up with."""
    importing: str = ""
    """The digest of an export whose import has not finished."""


@row("system", "settings")
class Settings(Row):
    id_window_ms: int = limits.id_window_ms_default


@row("system", "timer")
class Timer(Row):
    due: int
    command: Raw


@row("system", "job")
class Job(Row):
    command: Raw


@row("system", "jobs")
class Jobs(Row):
    """The queue of sweeps: the jobs numbered from `head` up to, but without, `tail`."""

    head: int = 0
    tail: int = 0


@row("system", "letter")
class Letter(Row):
    """A message in the outbox, named by its target and its number."""

    command: Raw


@row("system", "outbox")
class Outbox(Row):
    """The numbering of the messages to one partition."""

    target: int
    sent: int = 0
    acknowledged: int = 0


@row("system", "inbox")
class Inbox(Row):
    """The number of the last message taken from one partition."""

    taken: int = 0


@row("system", "memo")
class Memo(Row):
    """Something that a key remembers for the length of the id window, such as a request's result.

    Erasing the key leaves its memos with no `value`.
    """

    time: int
    generation: int = 0
    value: Raw = Raw()


class Reply(Struct, array_like=True, gc=False):
    """The memo of a command with an `id`: a digest of its content, and its result.

    It is stored as an array, since there is one for every such command in the window.
    """

    digest: str
    position: str
    time: int
    verdict: Raw


@row("system", "memos")
class Memos(Row):
    """Present while there are memos, and so a pass over them is under way or set on `timer`."""

    timer: str


@row("system", "schema")
class WriterSchema(Row):
    """An Avro schema as a registry gave it, named by its id there."""

    text: str


@row("system", "skipped")
class Skipped(Row):
    """Named by the offset, item and serial at which something was parked. It is kept for good.

    A replay of the log must skip the same command, even once its letter has been dealt with.
    """

    code: str
    op: str | None = None
    """None if it could not be read."""
    unprompted: bool = False
    """It was a timer or a sweep, not the command at this place in the log."""
    checksum: int = 0
    """The CRC-32 of a command that met a bug, as encoded. It tells timers at one place apart."""


@row("system", "parked")
class DeadLetter(Row, omit_defaults=False):
    """A command that could not be read, or that met a bug. `data` may be only its beginning."""

    partition: int
    offset: int
    item: int
    time: int
    code: str
    message: str
    data: bytes
    size: int
    key: str | None = None
