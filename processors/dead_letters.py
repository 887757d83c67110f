"""Keeping dead letters, and what an operator can do with them.

- A letter whose key is known is kept in that key's partition, beside a row of the key's own. An
  erasure puts that row out of reach, and so the letter; its sweep then deletes both.
- Replaying deletes the letter in the step that folds its command, or posts it. So it applies once.
- A command that is posted takes the letter along, and is parked where it arrives if it fails there.
- A command that was parked before its key was erased is never folded, however it is corrected.
"""

import itertools
from collections.abc import Sequence
from functools import partial

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from foldbox.processors import memos, requests
from foldbox.processors.registry import folds, reads
from foldbox.processors.step import Step, View
from foldbox.schemas import codec, limits
from foldbox.schemas.base import APPLIED, NO_CHANGE, Command, Internal, Listing, Verdict
from foldbox.schemas.dead_letters import (
    DeadLetterDrop,
    DeadLetterReplay,
    DeadLetters,
    Park,
    Parked,
    ParkedUnder,
    Replayed,
    Retry,
)
from foldbox.schemas.errors import Rejected
from foldbox.schemas.history import Replay, place_name
from foldbox.schemas.keys import Erased
from foldbox.schemas.names import number, part, partition_of
from foldbox.schemas.results import Receipt, encode_result, encode_verdict, too_large
from foldbox.schemas.system import Announce, DeadLetter, WriterSchema


def new_name(step: Step) -> str:
    step.serial += 1
    return " ".join(map(number, (step.offset, step.item, step.serial)))


def keep(step: Step, letter: DeadLetter, name: str) -> None:
    if letter.key and not _is_home(step, letter.key):
        step.send(Park(Raw(codec.encode(letter)), key=letter.key))
        return
    step.shared.put(letter, name)
    if letter.key:
        step.of(letter.key).put(ParkedUnder(), name)


def carried(message: Park | Retry) -> DeadLetter:
    letter: DeadLetter = DeadLetter.decode(bytes(message.letter))
    return letter


def kept_schema(view: View, schema_id: int) -> str:
    """For `codec.decode_record`, where the registry cannot be asked."""
    if row := view.shared.get(WriterSchema, number(schema_id)):
        return row.text
    cause = f"this partition has not yet folded any record under the registry's schema {schema_id}"
    raise Rejected("unknown_schema", cause)


@folds(Park)
def park(step: Step, message: Park) -> Verdict:
    if not _erased_since(step, step.key, letter := carried(message)):
        keep(step, letter, new_name(step))
    return APPLIED


@folds(DeadLetterDrop)
def drop(step: Step, _: DeadLetterDrop) -> Verdict:
    return APPLIED if _take(step) else NO_CHANGE


@folds(DeadLetterReplay)
def replay(step: Step, order: DeadLetterReplay) -> Verdict:
    letter = _take(step)
    if letter is None:
        return NO_CHANGE
    commands = _commands(step, letter, order)
    forwarded = len(commands) > 1 or not _is_home(step, commands[0].key)
    if forwarded:
        for command in commands:
            _post(step, command, letter)
    elif commands[0].key != letter.key and _erased_since(step, commands[0].key, letter):
        cause = f"{commands[0].key!r} was erased after this letter was parked; drop the letter"
        raise Rejected("erased", cause)
    else:
        _fold(step, commands[0])
    return Replayed(outcome="applied", commands=len(commands), forwarded=forwarded)


@folds(Retry)
def retry(step: Step, message: Retry) -> Verdict:
    letter = carried(message)
    if _erased_since(step, step.key, letter):
        return NO_CHANGE
    try:
        _fold(step, _readable(codec.decode_item(letter.data)))
    except Rejected as error:
        keep(step, replace(letter, code=error.code, message=error.message), new_name(step))
    return APPLIED


def _take(step: Step) -> DeadLetter | None:
    """Delete the letter whose id is the step's key."""
    name = _name_in(step.key)
    letter = step.shared.get(DeadLetter, name)
    if letter is None or not _is_live(step, name, letter):
        return None
    if step.key != _id(name, step.partition, step.partitions):
        return None  # a mistyped id that has led to a namesake in another partition
    step.shared.delete(DeadLetter, name)
    if letter.key:
        step.of(letter.key).delete(ParkedUnder, name)
    return letter


def _commands(step: Step, letter: DeadLetter, order: DeadLetterReplay) -> Sequence[Command]:
    if order.text is not None:
        items = codec.decode_request(order.text.encode())
    elif letter.size > len(letter.data):
        raise Rejected(
            "incomplete",
            f"only the first {len(letter.data):,} of this letter's {letter.size:,} bytes were "
            "kept; replay it with corrected text, or drop it",
        )
    else:
        items = codec.decode_record(letter.data, partial(kept_schema, step))
    commands = [_readable(item) for item in items]
    if not commands:
        raise Rejected("bad_request", "the text holds no command; to be rid of a letter, drop it")
    if any(isinstance(each, DeadLetterReplay | DeadLetterDrop) for each in commands):
        raise Rejected("bad_request", "a letter cannot be replayed as a command about letters")
    if order.text is not None and order.actor is not None:
        return [replace(command, actor=order.actor) for command in commands]
    return commands


def _readable(item: Command | codec.Unreadable) -> Command:
    if isinstance(item, codec.Unreadable):
        raise item.error
    return item


def _post(step: Step, command: Command, letter: DeadLetter) -> None:
    data = codec.encode(command)
    if len(data) > limits.parked_bytes_max:
        cause = f"a replayed command is at most {limits.parked_bytes_max:,} bytes; send it afresh"
        raise Rejected("too_large", cause)
    letter = replace(letter, key=command.key, message="", data=data, size=len(data))
    step.send(Retry(Raw(codec.encode(letter)), key=command.key))


def _fold(step: Step, command: Command) -> None:
    """Fold a command of this partition, once by its `id`. If refused, undo it and raise."""
    outer, mark = step.key, len(step.storage.undo)
    step.key, step.prefix = command.key, step.prefix_of(command.key)
    try:
        if command.id is None:
            _fold_afresh(step, command)
        else:
            requests.once(step, command, command.id, partial(_fold_afresh, step))
    except Rejected:
        step.storage.roll_back(mark)
        raise
    finally:
        step.key, step.prefix = outer, step.prefix_of(outer)


def _fold_afresh(step: Step, command: Command) -> bytes:
    verdict = _accepted(step.apply(command))
    _record(step, command, verdict)
    return verdict


def _accepted(verdict: Verdict) -> bytes:
    data = encode_verdict(verdict)
    if len(data) > limits.result_bytes_max:
        raise too_large(data)
    if verdict.outcome == "conflict":
        raise Rejected("conflict", "the key does not hold what the command expects")
    if verdict.outcome == "rejected":
        refused = msgspec.json.decode(data)
        raise Rejected(refused["code"], refused["message"])
    return data


def _record(step: Step, command: Command, verdict: bytes) -> None:
    """No record in the log has this command as it ran, so tell history, watches and its sender."""
    if isinstance(command, Internal):
        return
    memos.note_unprompted(step)
    if not _erased_here(step):
        outcome = msgspec.json.decode(verdict)["outcome"]
        name = place_name(step.now, step.offset, step.item)
        step.put(Replay(Raw(codec.encode(command)), outcome), name)
    if command.id is not None:
        result = encode_result(Receipt(command.id, step.key, step.position, step.now), verdict)
        step.after_verdict.append(Announce(step.key, Raw(result)))


def _erased_here(step: Step) -> bool:
    erased = step.shared.get(Erased, part(step.key))
    here = step.now, step.position, step.item
    return erased is not None and (erased.time, erased.position, erased.item) == here


@reads(DeadLetters)
def listing(view: View, query: DeadLetters) -> Listing:
    found: Sequence[tuple[str, DeadLetter | None]]
    if query.id is not None:
        found, after = [(name := _name_in(query.id), view.shared.get(DeadLetter, name))], None
    else:
        found, after = view.shared.page(DeadLetter, limit=query.limit, after=query.after)
    items = [
        (name, shown)
        for name, letter in found
        if letter and query.about in (None, letter.key) and _is_live(view, name, letter)
        if query.id in (None, (shown := _shown(view, name, letter)).id)
    ]
    return Listing(items, after)


def _shown(view: View, name: str, letter: DeadLetter) -> Parked:
    whole = letter.size == len(letter.data)
    text = _text(letter.data)
    return Parked(
        id=_id(name, view.partition, view.partitions),
        position=f"{letter.partition}:{letter.offset}",
        time=letter.time,
        key=letter.key or None,
        code=letter.code,
        message=letter.message,
        size=letter.size,
        whole=whole,
        text=text,
        data=letter.data if text is None else None,
    )


def _text(data: bytes) -> str | None:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


def _id(name: str, partition: int, partitions: int) -> str:
    """The row's name, and the first number with which that is a key of this partition."""
    candidates = (f"{name.replace(' ', '-')}-{count}" for count in itertools.count())
    return next(each for each in candidates if partition_of(each, partitions) == partition)


def _name_in(id: str) -> str:
    return id.rpartition("-")[0].replace("-", " ")


def _is_home(step: Step, key: str) -> bool:
    return not key or partition_of(key, step.partitions) == step.partition


def _is_live(view: View, name: str, letter: DeadLetter) -> bool:
    return not letter.key or view.of(letter.key).get(ParkedUnder, name) is not None


def _erased_since(view: View, key: str, letter: DeadLetter) -> bool:
    """Partitions share no order but time, so a tie counts as erased."""
    erased = view.shared.get(Erased, part(key)) if key else None
    return erased is not None and erased.time >= letter.time
