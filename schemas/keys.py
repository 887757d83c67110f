"""Commands and queries that span the tables."""

from typing import Annotated, Literal

from msgspec import Meta

from foldbox.schemas import limits
from foldbox.schemas.base import Command, Internal, Row, Survey, Verdict, row
from foldbox.schemas.values import Json


class Atomic(Command, tag="atomic"):
    """Run commands under this key in order, all or nothing. They may leave out `key`."""

    commands: Annotated[list[dict[str, Json]], Meta(max_length=limits.atomic_commands_max)]


class Together(Verdict, kw_only=True, frozen=True):
    """The verdict of each command in an `atomic`."""

    results: list[Verdict]


class CalledOff(Together, kw_only=True, frozen=True):
    """The last of `results` undid them all. The result repeats its fields, such as `code`."""

    @property
    def halts(self) -> bool:
        return True


class Erase(Command, tag="erase"):
    """Remove everything that the key holds, in every table."""

    admin = True


class EraseSweep(Internal, tag="erase.sweep"):
    """The rest of an erasure: the rows of generations below `below`, table by table."""

    shows = False

    below: int
    stage: int = 0
    after: str | None = None


@row("system", "erased")
class Erased(Row):
    """A key that has been erased: how often, which is the generation of its live rows, and when."""

    generation: int
    time: int
    position: str
    item: int = 0


class Keys(Survey):
    """The keys that hold something in a table, in order."""

    path = "/v1/{table}"
    field = "keys"
    item = str

    table: Literal["boxes", "sets", "records", "logs", "machines"]
    prefix: str = ""
