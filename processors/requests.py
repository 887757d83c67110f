"""Retry-safe ids: the first result given under an id is the one that every retry gets."""

import hashlib
from collections.abc import Callable

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from foldbox.processors import memos
from foldbox.processors.registry import GUARDS
from foldbox.processors.step import Step, View
from foldbox.schemas.base import Command
from foldbox.schemas.codec import encode
from foldbox.schemas.errors import Rejected
from foldbox.schemas.results import Receipt, encode_result, with_outcome
from foldbox.schemas.system import Reply

_encode_sorted = msgspec.json.Encoder(order="deterministic").encode
_decode_reply = msgspec.json.Decoder(Reply).decode
_new_hash = hashlib.blake2b(digest_size=12).copy  # quicker than making one


def once(step: Step, command: Command, id: str, fold: Callable[[Command], bytes]) -> bytes:
    """The result of a command. Only a first try is given to `fold`, for its encoded verdict.

    Raises if the id cannot serve.
    """
    name = memos.name_of(step, "request", id)
    if (saved := memos.recall(step, name)) is not None:
        return _repeat(step, command, id, saved)
    verdict, position = fold(command), step.position
    memos.remember(step, name, encode(Reply(_digest(command), position, step.now, Raw(verdict))))
    return encode_result(Receipt(id, command.key, position, step.now), verdict)


def _repeat(step: Step, command: Command, id: str, saved: bytes) -> bytes:
    if guard := GUARDS.get(type(command)):
        guard(step, command)
    if not saved:
        raise Rejected("erased", f"the id {id!r} was used before this key was erased")
    reply = _decode_reply(saved)
    if reply.digest != _digest(command):
        cause = f"the id {id!r} was used at {reply.position} for a different command on this key"
        raise Rejected("key_reused", cause)
    verdict = with_outcome(bytes(reply.verdict), "applied", "duplicate")
    return encode_result(Receipt(id, command.key, reply.position, reply.time), verdict)


def recorded(view: View, command: Command, position: str, time: int, again: bool) -> bytes | None:
    """The verdict that a logged command got, as far as the memo of its id still shows it.

    `again` says that the same id came earlier at this `position`.
    """
    if command.id is None:
        return None
    saved = memos.recall(view, memos.name_of(view, "request", command.id))
    if not saved:
        return None if saved is None else encode({"outcome": "rejected", "code": "erased"})
    reply = _decode_reply(saved)
    if reply.position == position and reply.time >= time and not again:  # an import reuses offsets
        return bytes(reply.verdict)
    if reply.time > time:
        return None  # the id was used afresh once the window had passed
    if reply.digest != _digest(command):
        return encode({"outcome": "rejected", "code": "key_reused"})
    return with_outcome(bytes(reply.verdict), "applied", "duplicate")


def _digest(command: Command) -> str:
    """Who sends a retry is no part of its content."""
    content = command if command.actor is None else replace(command, actor=None)
    digest = _new_hash()
    digest.update(_encode_sorted(content))
    return digest.hexdigest()
