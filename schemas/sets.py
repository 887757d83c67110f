"""Last-writer-wins sets."""

from typing import Literal

from msgspec import Struct

from foldbox.schemas import limits
from foldbox.schemas.base import Command, Internal, PageSize, Read, Row, row
from foldbox.schemas.values import Count, Json, Millis

Bias = Literal["add", "remove"]


class SetAdd(Command, tag="set.add"):
    """Put an element in the set, unless a later write has taken it out."""

    element: Json
    at: Millis | None = None


class SetRemove(Command, tag="set.remove"):
    """Take an element out of the set, unless a later write has put it in."""

    element: Json
    at: Millis | None = None


class SetCreate(Command, tag="set.create"):
    """Choose which write wins a tie. A set that is just written to lets `add` win."""

    bias: Bias


class SetExpire(Command, tag="set.expire"):
    """Forget the removals that are over `age_ms` older than the set's newest timestamp."""

    age_ms: Count


class SetSweep(Internal, tag="set.sweep"):
    """The rest of an expiry: one pass measures `newest`, and a second one forgets."""

    shows = False

    age_ms: int
    newest: int | None = None
    measured: bool = False
    after: str | None = None


class SetDrop(Internal, tag="set.drop"):
    """One pass checks that nothing has arrived since `idle_since`, and a second one deletes."""

    idle_since: int
    checked: bool = False
    after: str | None = None


@row("sets", "element")
class SetElement(Row):
    """The winning write to one element."""

    element: Json
    at: int
    present: bool
    arrived: int = 0
    """The log's clock when it was written, by which a retention rule tells an idle set."""


@row("sets", "set")
class SetHeader(Row):
    """What concerns a whole set. Most sets written with past timestamps never need one."""

    bias: Bias = "add"
    horizon: int | None = None
    """The newest removal that has been forgotten."""
    ahead: int = 0
    """The highest timestamp that was not already past when it arrived."""
    created: int = 0
    """The log's clock at `set.create`."""


@row("system", "set-horizon")
class HighestHorizon(Row):
    """No set in the partition has a higher horizon, so a later write need not read its set's."""

    at: int


class Members(Struct):
    members: list[Json]
    next: str | None


class Membership(Struct):
    member: bool
    at: int | None


class SetMembers(Read[Members]):
    """A page of the set's members, in JSON order."""

    path = "/v1/sets/{key}"

    after: str | None = None
    limit: PageSize = limits.page_rows_default


class SetContains(Read[Membership]):
    """Whether one element is a member, and the time of the write that decided it."""

    path = "/v1/sets/{key}/contains"

    element: Json
