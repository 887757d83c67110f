"""What spans the tables: several commands as one, erasing a key, and listing keys.

Erasing raises the key's generation, which is part of every row's name. The old rows are out of
reach from that moment, and a sweep deletes them while the key is free to be written again.
"""

from msgspec.structs import replace

from foldbox.processors.registry import ERASERS, HOLDS, folds, reads
from foldbox.processors.rows import LAST
from foldbox.processors.step import Step, View
from foldbox.schemas import codec, limits
from foldbox.schemas.base import APPLIED, TABLE_LETTERS, Command, Listing, Verdict, op_of
from foldbox.schemas.errors import Rejected
from foldbox.schemas.keys import Atomic, CalledOff, Erase, Erased, EraseSweep, Keys, Together
from foldbox.schemas.names import part, text_of
from foldbox.schemas.system import Memo
from foldbox.schemas.values import Json

_LETTERS = list(TABLE_LETTERS.values())


@folds(Atomic)
def atomic(step: Step, command: Atomic) -> Verdict:
    commands = [nested(step, fields, command.actor) for fields in command.commands]
    results: list[Verdict] = []
    for inner in commands:
        results.append(verdict := step.apply(inner))
        if verdict.halts:
            return CalledOff(outcome=verdict.outcome, results=results)
    changed = any(verdict.outcome == "applied" for verdict in results)
    return Together(outcome="applied" if changed else "no_change", results=results)


def nested(step: Step, fields: dict[str, Json], actor: str | None) -> Command:
    """Check a command that is to run inside another, under the same key and actor."""
    command = codec.to_command({"key": step.key} | fields | {"actor": actor})
    if command.key != step.key:
        cause = f"a command for the key {command.key!r} cannot be atomic with {step.key!r}"
        raise Rejected("cross_scope", cause)
    if command.id is not None:
        raise Rejected("bad_request", "only the outer command can have an `id`")
    if command.broadcasts:
        cause = f"{op_of(type(command))} concerns every partition, so it cannot be nested"
        raise Rejected("bad_request", cause)
    return command


@folds(Erase)
def erase(step: Step, _: Erase) -> Verdict:
    for eraser in ERASERS:
        eraser(step)
    generation = step.generation + 1
    step.shared.put(Erased(generation, step.now, step.position), part(step.key))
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
    rows = step.storage.scan(low, base + LAST, limits.sweep_rows_max)
    for address, _ in rows:
        if int(address.split(" ", 2)[1]) < below:
            step.storage.put(address, b"")
    return rows[-1][0].removeprefix(base) if len(rows) == limits.sweep_rows_max else None


def _blank_memos(step: Step, below: int, after: str | None) -> str | None:
    prefix = f"{part(step.key)} "
    memos, after = step.shared.page(Memo, prefix, limit=limits.sweep_rows_max, after=after)
    for name, memo in memos:
        if memo.generation < below and name.startswith(f"{prefix}request "):
            step.shared.put(Memo(memo.time, memo.generation), name)
        elif memo.generation < below:
            step.shared.delete(Memo, name)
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
