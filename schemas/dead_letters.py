"""Commands that could not be read, or that met a bug: listing, replaying and dropping them.

A letter's `id` is also a key that lives in the letter's partition, which is how a command finds it.
"""

from typing import Annotated

from msgspec import Meta, Raw, Struct

from foldbox.schemas import limits
from foldbox.schemas.base import Command, Internal, Key, Row, Survey, Verdict, row


class Parked(Struct):
    """A dead letter. It has `text` if its bytes are UTF-8, and else `data`."""

    id: str
    position: str
    time: int
    key: str | None
    code: str
    message: str
    size: int
    whole: bool
    """If not, only its beginning was kept, and it can be replayed only with corrected text."""
    text: str | None
    data: bytes | None


class DeadLetters(Survey):
    """The dead letters, or just the one with this `id`, or those of one key.

    A page may be short, or empty, and still have a `next`.
    """

    path = "/v1/dead-letters"
    field = "letters"
    item = Parked
    admin = True

    id: Key | None = None
    about: Key | None = None


class DeadLetterReplay(Command, tag="dead_letter.replay"):
    """Fold the letter whose `id` is this `key`, or `text` in its place. If that fails, it stays."""

    admin = True
    broadcasts = True

    text: Annotated[str, Meta(max_length=limits.parked_bytes_max)] | None = None


class DeadLetterDrop(Command, tag="dead_letter.drop"):
    """Forget the letter whose `id` is this `key`."""

    admin = True
    broadcasts = True


class Replayed(Verdict, kw_only=True, frozen=True):
    commands: int
    forwarded: bool
    """They went to their keys as messages. One that fails there is listed again, under a new id."""


class Park(Internal, tag="dead_letter.park"):
    """A `DeadLetter` on its way to its key's partition."""

    letter: Raw


class Retry(Internal, tag="dead_letter.retry"):
    """A replayed command on its way to its key, in the letter that it will be if it fails."""

    letter: Raw


@row("system", "parked-under")
class ParkedUnder(Row):
    """A row of a key's own, which has the name of one of its dead letters."""
