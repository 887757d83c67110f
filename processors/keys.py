"""What spans the tables: several commands as one, erasing a key, and listing keys.

Erasing raises the key's generation, which is part of every row's name. The old rows are out of
reach from that moment, and a sweep deletes them while the key is free to be written again.
"""

import hashlib

from msgspec.structs import replace

from foldbox.processors.registry import ERASERS, HOLDS, folds, reads
from foldbox.processors.rows import LAST, Storage
from foldbox.processors.step import Step, View
from foldbox.schemas import codec, limits
from foldbox.schemas.base import APPLIED, TABLE_LETTERS, Command, Listing, Verdict, op_of
from foldbox.schemas.dead_letters import ParkedUnder
from foldbox.schemas.errors import Rejected
from foldbox.schemas.keys import Atomic, CalledOff, Erase, Erased, EraseSweep, Keys, Together
from foldbox.schemas.names import part, text_of
from foldbox.schemas.system import DeadLetter, Memo
from foldbox.schemas.values import Json

_LETTERS = list(TABLE_LETTERS.values())
_PARKED = f"{ParkedUnder.kind} "


@folds(Atomic)
def atomic(step: Step, command: Atomic) -> Verdict:
    commands = _checked(step, command)
    results: list[Verdict] = []
    budget, erased_below = _Budget(step.storage), 0
    for inner in commands:
        prefix = step.prefix
        results.append(verdict := step.apply(inner))
        if verdict.halts:
            return CalledOff(outcome=verdict.outcome, results=results)
        budget.charge(verdict)
        if step.prefix != prefix:
            erased_below = len(results) - 1
    # This verdict may be saved for retries, so it must not quote what has just been erased.
    results[:erased_below] = [Verdict(outcome=each.outcome) for each in results[:erased_below]]
    changed = any(verdict.outcome == "applied" for verdict in results)
    return Together(outcome="applied" if changed else "no_change", results=results)


class _Budget:
    """Each command is bounded, but a thousand of them could still hold up the partition."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._writes_max = len(storage.undo) + limits.atomic_writes_max
        self._written_bytes_max = storage.written_bytes + limits.atomic_written_bytes_max
        self._scanned_bytes_max = storage.scanned_bytes + limits.atomic_scanned_bytes_max
        self._result_bytes = 0

    def charge(self, verdict: Verdict) -> None:
        self._result_bytes += len(codec.encode(verdict))
        if self._result_bytes > limits.result_bytes_max:
            excess = f"give over {limits.result_bytes_max:,} bytes of results"
        elif len(self._storage.undo) > self._writes_max:
            excess = f"write over {limits.atomic_writes_max:,} rows"
        elif self._storage.written_bytes > self._written_bytes_max:
            excess = f"write over {limits.atomic_written_bytes_max:,} bytes"
        elif self._storage.scanned_bytes > self._scanned_bytes_max:
            excess = f"pass over more than {limits.atomic_scanned_bytes_max:,} bytes of rows"
        else:
            return
        raise Rejected("too_large", f"these commands {excess}, which is too much for one `atomic`")


def _checked(step: Step, command: Atomic) -> list[Command]:
    commands: list[Command] = []
    stem = command.id and hashlib.blake2b(command.id.encode(), digest_size=12).hexdigest()
    try:
        for index, fields in enumerate(command.commands):
            commands.append(nested(step, fields, command.actor, stem and f"{stem}-{index}"))
    except Rejected as error:
        raise Rejected(error.code, f"commands[{len(commands)}]: {error.message}") from None
    return commands


def nested(step: Step, fields: dict[str, Json], actor: str | None, id: str | None) -> Command:
    """Check a command that is to run inside another, under the same key and actor.

    No result is saved under its `id`, which only keeps a box from taking it for a repeat.
    """
    command = codec.to_command({"key": step.key} | fields | {"actor": actor})
    if command.key != step.key:
        cause = f"a command for the key {command.key!r} cannot be atomic with {step.key!r}"
        raise Rejected("cross_scope", cause)
    if command.id is not None:
        raise Rejected("bad_request", "only the outer command can have an `id`")
    if command.broadcasts:
        cause = f"{op_of(type(command))} concerns every partition, so it cannot be nested"
        raise Rejected("bad_request", cause)
    command.id = id
    return command


@folds(Erase)
def erase(step: Step, _: Erase) -> Verdict:
    for eraser in ERASERS:
        eraser(step)
    generation = step.generation + 1
    step.shared.put(Erased(generation, step.now, step.position, step.item), part(step.key))
    step.erasures = True
    step.prefixes.pop(step.key, None)
    step.prefix = step.prefix_of(step.key)
    return sweep(step, EraseSweep(generation, key=step.key))


@folds(EraseSweep)
def sweep(step: Step, job: EraseSweep) -> Verdict:
    """A later erasure calls this sweep off, so each one takes all generations below its own."""
    after = job.after
    for stage in range(job.stage, len(_LETTERS) + 1):
        if stage < len(_LETTERS):
            after = _delete_rows(step, _LETTERS[stage], job.below, after)
        else:
            after = _blank_memos(step, job.below, after)
        if after is not None:
            step.later(replace(job, stage=stage, after=after))
            break
    return APPLIED


def _delete_rows(step: Step, letter: str, below: int, after: str | None) -> str | None:
    base = f"{letter}{part(step.key)} "
    low = base + (f"{after}\0" if after else "")
    high = base + LAST
    rows = step.storage.scan(low, high, limits.sweep_rows_max, bytes_max=limits.page_bytes_max)
    more = rows and step.storage.scan(f"{rows[-1][0]}\0", high, 1)
    for address, _ in rows:
        _, generation, rest = address.split(" ", 2)
        if int(generation) < below:
            step.storage.put(address, b"")
            if rest.startswith(_PARKED):
                step.shared.delete(DeadLetter, rest.removeprefix(_PARKED))
    return rows[-1][0].removeprefix(base) if more else None


def _blank_memos(step: Step, below: int, after: str | None) -> str | None:
    """A blank memo refuses a late retry, by id or by sha, until the window has passed."""
    prefix = f"{part(step.key)} "
    memos, after = step.shared.page(Memo, prefix, limit=limits.sweep_rows_max, after=after)
    for name, memo in memos:
        if memo.generation < below and memo.value:
            step.shared.put(Memo(memo.time, memo.generation), name)
    return after


@reads(Keys)
def keys(view: View, query: Keys) -> Listing:
    """Hops from key to key, so the cost does not depend on how much each one holds."""
    letter = TABLE_LETTERS[query.table]
    start = letter + part(query.prefix)
    items: list[tuple[str, str]] = []
    name = query.after
    for _ in range(query.limit):
        low = start if name is None else max(start, f"{letter}{name}!")
        found = view.storage.scan(low, start + LAST, 1)
        if found and _is_shared(found[0][0]):
            found = view.storage.scan(f'{letter}"', start + LAST, 1)
        if not found:
            return Listing(items, None)
        name = found[0][0][1:].partition(" ")[0]
        if HOLDS[query.table](view.of(key := text_of(name))):
            items.append((name, key))
    return Listing(items, name)


def _is_shared(address: str) -> bool:
    """A key that starts with an escape has a digit after its `!`; a kind has a letter."""
    return address[1] == "!" and address[2].isalpha()
