"""The standing rule that keeps boxes and sets from growing without end."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from foldbox.schemas.base import Command, Internal, Key, Read, Row, row
from foldbox.schemas.values import INT_MAX, Count

Retained = Literal["boxes", "sets"]


class StoreRetain(Command, tag="store.retain", kw_only=True):
    """Set what a table forgets by itself, in place of the rule before. With no limit, nothing."""

    admin = True
    broadcasts = True

    table: Retained
    queue_max: Count | None = None
    """Truncate every box to this many events."""
    age_ms: Count | None = None
    """Expire every box or set with this age."""
    idle_ms: Annotated[int, Meta(ge=1000, le=INT_MAX)] | None = None
    """Delete a box or set, value and all, once nothing has changed it for this long."""
    key: Key = "store"


class Rule(Struct, frozen=True):
    queue_max: int | None = None
    age_ms: int | None = None
    idle_ms: int | None = None


class RuleSet(Internal, tag="retention.set"):
    table: Retained
    rule: Rule


class RetentionPass(Internal, tag="retention.pass"):
    """A pass over a table's keys. It stops if the rule has been set again since `edition`."""

    table: Retained
    edition: int
    after: str | None = None
    rows: int = 0


class BoxDrop(Internal, tag="retention.drop_box"):
    """Deletes an idle box."""


@row("system", "retention")
class Retention(Row):
    """A table's rule, named by the table. With no `timer` it rests, as the table is empty."""

    rule: Rule
    edition: int
    timer: str = ""


class Rules(Struct):
    boxes: Rule
    sets: Rule


class RetentionRules(Read[Rules], kw_only=True):
    """The retention rules in force."""

    path = "/v1/retention"

    key: Key = "store"
