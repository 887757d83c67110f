"""Commands that could not be read, or that met a bug: listing, replaying and dropping them.

A letter's `id` is also a key that lives in the letter's partition, which is how a command finds it.
"""

from typing import Annotated

from msgspec import Meta, Struct

from foldbox.schemas import limits
from foldbox.schemas.base import Command, Key, Survey, Verdict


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
    about: str
    """The key of the command that was replayed."""
    forwarded: bool
    """That key lives in another partition. If the command fails there, it is parked there."""
