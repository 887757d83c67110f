"""Stateboxes: values folded from timestamped ops, in whatever order those arrive."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from foldbox.schemas.base import Command, Id, Internal, Read, Row, row
from foldbox.schemas.values import Count, Json, Millis

Kind = Literal["set", "dict", "counter"]
Stamp = Annotated[str, Meta(max_length=2048, description="Text that sorts in event order")]


@row("boxes", "event")
class BoxEvent(Row, forbid_unknown_fields=True):
    """Ops that happened together. In the table it is named by its stamp."""

    at: Millis
    ops: list[Json]
    id: Id | None = None
    seq: Count = 0
    """Orders the writes that came with no `at` and were stamped within one millisecond."""
    versions: dict[str, Count] | None = None
    """Which version of each user's op it runs, now and in every replay."""
    stamp: Stamp | None = None
    parts: list[Count] | None = None
    """Set, with `stamp`, if only some changes of the event are left: the place that each had."""
    seen: bool = False
    """In a replica: the box that the replica was read from has this event."""


class Misfit(Struct, frozen=True):
    """A place where an op had no effect, because it did not suit the value there."""

    path: list[str]
    code: str
    message: str


class Folded(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A value, and the misfits that still stand in it."""

    value: Json
    conflicts: list[Misfit] = []


class ReplicaBase(Folded, kw_only=True):
    """All that happened up to the event `through`, no longer told apart."""

    through: Stamp
    digest: Annotated[str, Meta(pattern="^[0-9a-f]{32}$")]
    """Equal for two bases only if they hold the same changes."""
    seen: bool = False


class Replica(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A serialised `Statebox`. Its value is `base`, then `marks` and `queue` in stamp order."""

    format: Literal[1]
    kind: Kind | None = None
    last_modified: Millis | None = None
    queue: list[BoxEvent] = []
    marks: list[BoxEvent] = []
    """What still matters of the events that have left the queue."""
    thinned: Stamp = ""
    """Changes that were overwritten by this stamp are gone, so earlier values are unknown."""
    base: ReplicaBase | None = None
    origin: Stamp | None = None
    """Identifies the stored box that this replica was read from."""
    partial: bool = False
    """What is `seen` has been left out, so only the origin can take it."""


class BoxModify(Command, tag="box.modify"):
    """Apply ops as one event, in their place in time."""

    ops: list[Json]
    at: Millis | None = None


class BoxMerge(Command, tag="box.merge"):
    """Take in all that a replica knows and the box does not."""

    box: Replica


class BoxTruncate(Command, tag="box.truncate"):
    """Keep the newest `n` events. What arrives at or before the others is then too late."""

    n: Count


class BoxExpire(Command, tag="box.expire"):
    """Forget the events that are over `age_ms` older than the box's newest timestamp."""

    age_ms: Count


class BoxTrim(Internal, tag="box.trim"):
    """The rest of a truncation or an expiry."""


class BoxReplay(Internal, tag="box.replay"):
    """The rest of the replay that a late event set off."""


class BoxRecount(Internal, tag="box.recount"):
    """Takes out of the totals under `place` the increments that a late store or erase undid."""

    place: str
    after: str | None = None


class BoxDiscard(Internal, tag="box.discard"):
    """Deletes the rows of these kinds, which nothing refers to any more."""

    epoch: str
    kinds: list[str]
    after: str | None = None


class BoxDeclare(Internal, tag="box.declare"):
    """A worker's own ops, with the versions that it has of each."""

    ops: dict[str, list[int]]


class Replaying(Struct, omit_defaults=True, gc=False):
    """The state of a box that keeps snapshots, since it has ops that marks cannot hold."""

    since: str
    until: str
    """The stamps of the earliest and the latest such op."""
    valid: str
    """The newest snapshot that no late event has outdated."""
    behind: int = 0
    """Roughly the work that a read must do on top of that snapshot."""
    size: int = 0
    busy: bool = False


@row("boxes", "box")
class BoxHeader(Row):
    """What concerns a whole box. The names of its other rows start with `epoch`."""

    origin: str
    epoch: str
    last_modified: int
    arrived: int = 0
    shape: Kind | None = None
    newest: str = ""
    seq: int = 0
    events: int = 0
    depth: int = 0
    """How deep its deepest counter lies."""
    horizon: str = ""
    """The newest event that has left the queue, or is about to."""
    swept: str = ""
    """The newest event that has left it."""
    excess: int = 0
    """How many more events a truncation has yet to take."""
    trimming: bool = False
    thinned: str = ""
    adopted: str = ""
    """The digest of the replica's base that the box began with."""
    replaying: Replaying | None = None


@row("boxes", "mark")
class BoxMark(Row):
    """The latest change to one element, field or counter among the events in the queue."""

    stamp: str
    verb: str
    path: tuple[str, ...] = ()
    value: Json = None
    since: str = ""
    """A counter's `value` is the sum of its increments after this stamp."""


@row("boxes", "settled")
class BoxSettled(BoxMark):
    """The same, among the events that have left the queue."""


@row("boxes", "increment")
class BoxIncrement(Row):
    """One increment in the queue of a counter that a late store or erase could cut in two."""

    delta: int


@row("boxes", "snapshot")
class BoxSnapshot(Row):
    """A piece of the JSON of the value, as `Folded`, just after the event `through`."""

    through: str
    text: str
    run: int = 0
    """How many events lie between the snapshot before and this one."""
    more: bool = False


@row("system", "ops")
class BoxOps(Row):
    """Every user's op that a worker has declared, with its versions."""

    ops: dict[str, list[int]] = {}  # noqa: RUF012


class BoxState(Struct, omit_defaults=True):
    value: Json
    last_modified: int
    conflicts: list[Misfit] = []


class BoxValue(Read[BoxState]):
    """The box's value, and the places where an op did not fit, if there are any."""

    path = "/v1/boxes/{key}"
    unpaged = "boxes"


class BoxReplica(Read[Replica]):
    """The box with its queue, to edit offline and merge back."""

    path = "/v1/boxes/{key}/replica"
    unpaged = "boxes"
