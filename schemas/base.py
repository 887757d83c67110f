"""What a table declares: commands, verdicts, rows and queries. Subclassing one registers it."""

from collections.abc import Callable, Iterator
from typing import Annotated, Any, ClassVar, Final, Generic, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from foldbox.schemas import limits

Key = Annotated[str, Meta(min_length=1, max_length=limits.key_chars_max)]
Id = Annotated[str, Meta(min_length=1, max_length=limits.id_chars_max)]
Actor = Annotated[str, Meta(max_length=limits.actor_chars_max)]
PageSize = Annotated[int, Meta(ge=1, le=limits.page_rows_max)]

Outcome = Literal["applied", "duplicate", "no_change", "conflict", "rejected"]
Table = Literal["boxes", "sets", "records", "logs", "machines", "system"]

# A row's address in a worker is this letter, then its record key in the table's topic.
TABLE_LETTERS: Final[dict[Table, str]] = {
    "boxes": "b",
    "sets": "s",
    "records": "r",
    "logs": "l",
    "machines": "m",
    "system": "y",
}

T = TypeVar("T")


class Message(Struct, tag_field="op", forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """Anything in the command log. Its `tag` is the `op` on the wire."""


class Command(Message, kw_only=True):
    """A request to change what one key holds."""

    key: Key
    id: Id | None = None
    actor: Actor | None = None

    admin: ClassVar[bool] = False
    """Over HTTP it takes a token with admin rights."""
    broadcasts: ClassVar[bool] = False
    """Its caller is answered only once every partition has been told."""


class Internal(Command, kw_only=True):
    """One of the engine's own commands, refused from HTTP and the clients.

    With no key it concerns the partition as a whole. With a `generation` it is dropped if its key
    has been erased since.
    """

    key: str = ""
    generation: int | None = None

    shows: ClassVar[bool] = True
    """Whether reads can tell that it has run. Sweeps that only reclaim space say no."""


class Verdict(Struct, kw_only=True, frozen=True, gc=False):
    """What a fold decided. The fields of a subclass become fields of the result."""

    outcome: Outcome

    @property
    def halts(self) -> bool:
        """Whether the command's changes are undone, and an `atomic` around it called off."""
        return self.outcome not in ("applied", "no_change")


class Refusal(Verdict, kw_only=True, frozen=True):
    """The verdict on a rejected command. A fold raises `Rejected` to give it."""

    code: str
    message: str


APPLIED: Final = Verdict(outcome="applied")
NO_CHANGE: Final = Verdict(outcome="no_change")


class Row(Struct, omit_defaults=True, gc=False):
    """One record of a table's topic. Declare its place with `@row`."""

    table: ClassVar[Table]
    letter: ClassVar[str]
    kind: ClassVar[str]
    decode: ClassVar[Callable[[bytes], Any]]


RowT = TypeVar("RowT", bound=Row)
ROWS: Final[dict[tuple[Table, str], type[Row]]] = {}


def row(table: Table, kind: str) -> Callable[[type[RowT]], type[RowT]]:
    """Store a `Row` class in `table`, under record keys that carry the word `kind`."""

    def declare(cls: type[RowT]) -> type[RowT]:
        if ROWS.setdefault((table, kind), cls) is not cls:
            raise TypeError(f"the {table} table already has rows of kind {kind!r}")
        cls.table, cls.letter, cls.kind = table, TABLE_LETTERS[table], kind
        cls.decode = msgspec.json.Decoder(cls).decode
        return cls

    return declare


class Query(Struct, Generic[T], forbid_unknown_fields=True, omit_defaults=True):
    """A read that gives a `T`. Over HTTP, the fields that `path` does not name are parameters.

    A paged read has the fields `after` and `limit`, and its answer has `next`.
    """

    path: ClassVar[str]
    admin: ClassVar[bool] = False
    """Over HTTP it takes a token with admin rights."""


class Read(Query[T], kw_only=True):
    """A query about one key. Its answer is None where the key holds nothing."""

    key: Key

    unpaged: ClassVar[Table | None] = None
    """Names its table if it may read any number of the key's rows there, and reads no others."""


class Poll(Read[T], kw_only=True):
    """A read that waits up to `wait_ms` for an answer that `is_over`, and then gives what is so."""

    wait_ms: Annotated[int, Meta(ge=0, le=5000)] = 1000

    row: ClassVar[type[Row]]
    """The key's one row that decides it."""

    def is_over(self, answer: T | None) -> bool:
        raise NotImplementedError


class Listing(Struct):
    """One partition's share of a survey: `(cursor, item)` pairs in the order of their cursors."""

    items: list[tuple[str, Any]]
    next: str | None


class Survey(Query[Listing], kw_only=True):
    """A query put to every partition. The merged answer is `{field: items, "next": cursor}`."""

    after: str | None = None
    limit: PageSize = limits.page_rows_default

    field: ClassVar[str]
    item: ClassVar[Any] = Any
    """The type of each item, for the OpenAPI document."""


def subclasses(base: type[T]) -> Iterator[type[T]]:
    """Every class below `base` that Foldbox declares."""
    for cls in base.__subclasses__():
        if cls.__module__.startswith("foldbox."):
            yield cls
            yield from subclasses(cls)


def op_of(cls: type[Message]) -> str:
    """A message's `op`, or "" for a class that only others build on."""
    return str(cls.__struct_config__.tag or "")
