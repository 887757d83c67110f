"""Retry-safe ids: the first result given under an id is the one that every retry gets."""

import hashlib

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


def repeated(step: Step, command: Command, id: str) -> bytes | None:
    """The result for a retry, or None for a first try. Raises if the id cannot serve."""
    saved = memos.recall(step, "request", id)
    if saved is None:
        return None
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
    saved = None if command.id is None else memos.recall(view, "request", command.id)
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


def save(step: Step, command: Command, id: str, verdict: bytes) -> None:
    reply = Reply(_digest(command), step.position, step.now, Raw(verdict))
    memos.remember(step, "request", id, encode(reply))


def _digest(command: Command) -> str:
    """Who sends a retry is no part of its content."""
    content = command if command.actor is None else replace(command, actor=None)
    return hashlib.blake2b(_encode_sorted(content), digest_size=12).hexdigest()
