"""Records: entities with a compare-and-swap that survives retries, and gapless counters."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from foldbox.schemas import limits
from foldbox.schemas.base import (
    Command,
    Id,
    Internal,
    Key,
    PageSize,
    Read,
    Row,
    Survey,
    Verdict,
    row,
)
from foldbox.schemas.values import Json

Attributes = dict[str, Json]
Ref = Id | Annotated[dict[Id, Json], Meta(min_length=1, max_length=1)]
"""An entity's id, or one unique attribute with its value."""

UniqueStatus = Literal["building", "ready", "failed"]


class RecordOp(
    Struct, tag_field="op", kw_only=True, forbid_unknown_fields=True, omit_defaults=True, gc=False
):
    """One operation of a transaction. A `scope` other than the command's key is refused."""

    scope: Key | None = None


class Put(RecordOp, tag="put"):
    """Make an entity, or merge attributes into it. A null drops its attribute."""

    id: Id
    set: dict[Id, Json]


class Unset(RecordOp, tag="unset"):
    """Drop an attribute."""

    ref: Ref
    attr: Id


class Cas(RecordOp, tag="cas"):
    """Swap `old` for `new`. With a `sha`, a retry is a duplicate rather than a conflict."""

    ref: Ref
    attr: Id
    old: Json
    new: Json
    sha: Id | None = None
    create: bool = False


class Sac(RecordOp, tag="sac"):
    """Set an attribute, or call the transaction off if it has that value already."""

    ref: Ref
    attr: Id
    value: Json


class Jii(RecordOp, tag="jii"):
    """Add one to an integer attribute."""

    ref: Ref
    attr: Id


class Expect(RecordOp, tag="expect"):
    """Conflict unless the entity has exactly these attributes or, given null, does not exist."""

    ref: Ref
    attributes: dict[Id, Json] | None


class Draw(RecordOp, tag="counter"):
    """Write the next number of the sequence `name` to an entity, which is made if missing."""

    name: Id
    ref: Ref
    attr: Id


class DrawText(RecordOp, tag="counter_str"):
    """Write the next number as text: to `attr` of `ref`, or as the id of a new entity `set`."""

    name: Id
    ref: Ref | None = None
    attr: Id | None = None
    set: dict[Id, Json] | None = None


Operation = Put | Unset | Cas | Sac | Jii | Expect | Draw | DrawText


class RecordTransact(Command, tag="record.transact"):
    """Apply operations wholly or not at all. Each one reads the state from before them all."""

    ops: Annotated[list[Operation], Meta(max_length=limits.transaction_ops_max)]


class RecordUnique(Command, tag="record.unique"):
    """Declare that no two of this key's entities share a value of `attr`, or take that back."""

    attr: Id
    unique: bool = True


class RecordResetHealth(Command, tag="record.reset_health", kw_only=True):
    """Raise the health flag that a reused sha has dropped, in every partition."""

    admin = True
    broadcasts = True

    key: Key = "store"


class IndexBuild(Internal, tag="record.index"):
    """The rest of a declaration: index the entities beyond `after`."""

    attr: str
    index: int
    after: str | None = None


class IndexDrop(Internal, tag="record.unindex"):
    """Delete the rows of an index that nothing uses any more."""

    attr: str
    index: int
    after: str | None = None


class ShaReused(Internal, tag="record.sha_reused"):
    """Drops the health flag. It follows the refused transaction, which can write nothing."""

    under: str


class HealthReset(Internal, tag="record.health_reset"):
    """One partition's share of `record.reset_health`."""


class Transacted(Verdict, kw_only=True, frozen=True):
    """The entities that a transaction named, as it left them, and the numbers that it drew."""

    entities: dict[str, Attributes]
    numbers: list[int | str]

    @property
    def halts(self) -> bool:
        return self.outcome != "applied"


class SwapConflict(Verdict, kw_only=True, frozen=True):
    """An operation was `given` one value, where `attr` of `entity` holds the `expected` one."""

    entity: str
    attr: str
    expected: Json
    given: Json


class Declared(Verdict, kw_only=True, frozen=True):
    """A key with many entities is indexed in the background, and is `building` until then."""

    status: UniqueStatus


class Mark(Struct, gc=False):
    """The `cas` that gave an attribute its present value."""

    old: Json
    sha: str


@row("records", "entity")
class Entity(Row):
    id: str
    attributes: Attributes
    marks: dict[str, Mark] = field(default_factory=dict)


@row("records", "counter")
class Counter(Row):
    name: str
    last: int


@row("records", "unique")
class UniqueValue(Row):
    """Which entity holds a value. Its name is the attribute, the index's number and the value."""

    id: str


class Unique(Struct, omit_defaults=True, gc=False):
    """A unique attribute. `message` says why its declaration failed."""

    index: int
    status: UniqueStatus
    message: str | None = None


@row("records", "schema")
class RecordSchema(Row):
    """A key's unique attributes. Each declaration gets an index with a new number."""

    unique: dict[str, Unique] = field(default_factory=dict)
    indexes: int = 0


@row("system", "reuse")
class ShaReuse(Row):
    """Present while a partition's health flag is down: how many reuses, and the latest."""

    count: int
    key: str
    position: str
    time: int


class Entities(Struct):
    entities: dict[str, Attributes]
    next: str | None


class Counters(Struct):
    counters: dict[str, int]
    next: str | None


class Uniques(Struct):
    unique: dict[str, Unique]


class RecordEntities(Read[Entities]):
    """A page of the entities whose ids start with `prefix`, in order of id."""

    path = "/v1/records/{key}"

    prefix: str = ""
    after: str | None = None
    limit: PageSize = limits.page_rows_default


class RecordEntity(Read[Attributes]):
    """One entity: its `id` and its attributes."""

    path = "/v1/records/{key}/entity"

    id: Id


class RecordLookup(Read[Attributes]):
    """The entity that holds a value of a unique attribute: its `id` and its attributes."""

    path = "/v1/records/{key}/lookup"

    attr: Id
    value: Json


class RecordCounters(Read[Counters]):
    """A page of the key's sequences, each with the last number drawn."""

    path = "/v1/records/{key}/counters"

    after: str | None = None
    limit: PageSize = limits.page_rows_default


class RecordUniques(Read[Uniques]):
    """The attributes that have been declared unique, and how each declaration stands."""

    path = "/v1/records/{key}/unique"


class ReusedShas(Survey):
    """A `count` and the latest reuse for each partition whose health flag is down."""

    path = "/v1/health/reused-shas"
    field = "reused"
    item = ShaReuse
