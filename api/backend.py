"""What a client or the HTTP server talks to: this process's partitions, or a worker's address."""

from collections.abc import AsyncGenerator, Sequence
from typing import Any, ClassVar, Literal, Protocol

from msgspec import Raw, Struct

from foldbox.schemas.base import Command, Key, Query
from foldbox.schemas.errors import Rejected

WatchedTable = Literal["boxes", "sets", "records", "logs", "machines"]


class Watch(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """The changes to one key, or to all keys with a prefix, in one table or in all five.

    With `initial`, what the keys hold now comes first. `after` is the cursor of an earlier `Mark`.
    """

    path: ClassVar[str] = "/v1/watch"

    table: WatchedTable | None = None
    key: Key | None = None
    prefix: str = ""
    initial: bool = True
    after: str | None = None

    def __post_init__(self) -> None:
        if self.key is not None and self.prefix:
            raise Rejected("bad_request", "watch either a `key` or a `prefix`, not both")


class Change(Struct, gc=False):
    """A key's latest state: what `GET /v1/{table}/{key}` gives, or null if it holds nothing."""

    table: WatchedTable
    key: str
    value: Raw


class Mark(Struct):
    """A watch that is given this `cursor` as `after` misses nothing that has yet to arrive."""

    cursor: str


class Backend(Protocol):
    """Both directions are JSON already, so a worker that only passes them on decodes nothing."""

    async def submit(self, commands: Sequence[Command]) -> list[bytes]:
        """The result of each checked command, in order. Commands on one key keep their order.

        Raises `Unavailable` if nothing was written, and `OutcomeUnknown` if anything may have been.
        """

    async def read(self, query: Query[Any]) -> bytes:
        """The answer, which is `null` if the key holds nothing. Surveys come merged."""

    def watch(self, watch: Watch) -> AsyncGenerator[Change | Mark, None]:
        """Changes, which may be merged or repeated, and marks between them. It never ends.

        The first item is a `Mark`, and every write after it will show. From then on the watch waits
        out any drop or hand-over. Raises `Rejected` with `cursor_expired` if it cannot resume.
        """

    async def close(self) -> None: ...
