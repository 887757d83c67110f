"""Why a key is as it is: what the log holds about it."""

from msgspec import Raw, Struct

from foldbox.schemas.base import Outcome, PageSize, Read, Row, row
from foldbox.schemas.machines import Status
from foldbox.schemas.names import number
from foldbox.schemas.values import Json


class Move(Struct, gc=False):
    """A machine entered a state, or changed its status. `source` is null for a launch."""

    source: str | None
    target: str
    status: Status
    trigger: str | None


@row("system", "moved")
class Moved(Row):
    """The moves that a machine made in one turn, and where the log then stood."""

    turn: int
    time: int
    offset: int
    item: int
    moves: list[Move]
    unprompted: str | None = None
    """The op of the timer or sweep that began the turn, if no command in the log did."""


@row("system", "replayed")
class Replay(Row):
    """A dead letter's command as it was folded, named by `place_name`."""

    command: Raw
    outcome: Outcome


@row("system", "imported")
class Imported(Row):
    """The store was imported. Any position from before this `time` is in another log."""

    time: int


def place_name(time: int, offset: int, item: int) -> str:
    """Time leads, because rows outlive their offsets when a store is moved."""
    return f"{number(time)} {number(offset)} {number(item)}"


class HistoryEntry(Struct, gc=False):
    """A command under this key, or something that the engine did to its machine."""

    position: str
    time: int
    op: str
    actor: str | None
    id: str | None
    command: dict[str, Json]
    """Its other fields."""
    verdict: dict[str, Json] | None
    """`outcome` and the table's own fields, as in a result. Null if it is not known."""
    moves: list[Move]


class Erasure(Struct):
    position: str
    time: int


class Indexing(Struct):
    """How far the index has come, in offsets of the log."""

    done: int
    total: int


class HistoryPage(Struct):
    entries: list[HistoryEntry]
    next: str | None
    erased: Erasure | None
    """The key's last erasure. Nothing from before it is shown."""
    trimmed: str | None
    """The position where the log now starts, if older commands of this key may be gone."""
    indexing: Indexing | None
    """Set, with no entries, while the index is still catching up with the log. Ask again."""


class History(Read[HistoryPage]):
    """A key's commands, newest first, those that changed nothing included."""

    path = "/v1/history/{key}"

    after: str | None = None
    limit: PageSize = 100
