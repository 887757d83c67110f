"""A transaction: a list of operations on one key's entities, applied wholly or not at all.

- Every operation reads the state from before the transaction.
- Each `sac` is checked first, then each `cas` with a sha, then the rest, in written order within a
  group. The first that does not succeed gives the verdict, and every such verdict halts.
- The writes are then merged. Unequal ones to one attribute are refused, as are two shas.
- An attribute's mark is the `cas` that last changed it, if that had a sha. It lives in the entity's
  row for as long as the value does, and is how a retry is told from a conflict.
- An applied transaction spends its sha for the length of the id window. A swap that would apply
  under a spent sha is refused: the value has come round again, or the caller's shas collide.
"""

from collections.abc import Callable
from typing import Any, Final

import msgspec

from foldbox.processors import memos
from foldbox.processors.records.drafts import Draft, Transaction
from foldbox.processors.registry import folds, guards
from foldbox.processors.step import Step
from foldbox.schemas.base import Outcome, Verdict
from foldbox.schemas.codec import encode
from foldbox.schemas.errors import Rejected
from foldbox.schemas.records import (
    Cas,
    Draw,
    DrawText,
    Expect,
    Jii,
    Mark,
    Operation,
    Put,
    RecordTransact,
    Sac,
    ShaReused,
    SwapConflict,
    Transacted,
    Unset,
)
from foldbox.schemas.values import INT_MAX, Json, same

_decode_reply = msgspec.json.Decoder(Transacted).decode


@folds(RecordTransact)
def transact(step: Step, command: RecordTransact) -> Verdict:
    check_scope(step, command)
    transaction, ops = Transaction(step), command.ops
    for op in sorted(ops, key=_rank) if len(ops) > 1 else ops:
        if halted := _OPERATIONS[type(op)](transaction, op):
            return halted
    reply = Transacted(
        outcome="applied", entities=transaction.commit(), numbers=transaction.numbers
    )
    if transaction.sha:
        memos.remember(step, memos.name_of(step, "sha", transaction.sha), encode(reply))
    return reply


@guards(RecordTransact)
def check_scope(step: Step, command: RecordTransact) -> None:
    for op in command.ops:
        if op.scope is not None and op.scope != step.key:
            cause = f"a transaction on the key {step.key!r} cannot reach into {op.scope!r}"
            raise Rejected("cross_scope", cause)


def _rank(op: Operation) -> int:
    if type(op) is Sac:
        return 0
    return 1 if type(op) is Cas and op.sha else 2


def _put(transaction: Transaction, op: Put) -> None:
    draft = transaction.made(op.id)
    for attr, value in op.set.items():
        transaction.write(draft, attr, value)


def _unset(transaction: Transaction, op: Unset) -> None:
    transaction.write(transaction.existing(op.ref), op.attr, None)


def _cas(transaction: Transaction, op: Cas) -> Verdict | None:
    if op.new is None:
        raise _null_value("cas", op.attr)
    draft = transaction.made(op.ref) if op.create else transaction.existing(op.ref)
    if not draft.exists and op.old is not None:
        cause = f"a `cas` that creates an entity needs a null `old`, as `{op.attr}` is absent"
        raise Rejected("bad_create", cause)
    if not same(draft.entity.attributes.get(op.attr), op.old):
        return _duplicate_or_conflict(transaction.step, draft, op)
    if op.sha:
        if op.sha != transaction.sha:
            _check_unspent(transaction.step, op.sha)
            transaction.sign(op.sha)
        draft.marks[op.attr] = Mark(op.old, op.sha)
    transaction.write(draft, op.attr, op.new)
    return None


def _duplicate_or_conflict(step: Step, draft: Draft, op: Cas) -> Verdict:
    entity = draft.entity
    current, mark = entity.attributes.get(op.attr), entity.marks.get(op.attr)
    if not (mark and mark.sha == op.sha and same(mark.old, op.old) and same(current, op.new)):
        return _conflict(draft, op.attr, current, op.old)
    if saved := memos.recall(step, memos.name_of(step, "sha", mark.sha)):
        first = _decode_reply(saved)
        if entity.id in first.entities:  # past the window, another entity may have had the sha
            return msgspec.structs.replace(first, outcome="duplicate")
    return _as_it_is("duplicate", draft)


def _check_unspent(step: Step, sha: str) -> None:
    saved = memos.recall(step, memos.name_of(step, "sha", sha))
    if saved == b"":
        raise Rejected("erased", f"the sha {sha!r} was used before this key was erased")
    if saved:
        step.after_verdict.append(ShaReused(step.key))
        raise Rejected(
            "sha_reused",
            f"an earlier transaction on this key was applied with the sha {sha!r}; derive a sha "
            "from the whole request, with the entity's id and a version that only grows",
        )


def _sac(transaction: Transaction, op: Sac) -> Verdict | None:
    if op.value is None:
        raise _null_value("sac", op.attr)
    draft = transaction.existing(op.ref)
    if same(draft.entity.attributes.get(op.attr), op.value):
        return _as_it_is("no_change", draft)
    transaction.write(draft, op.attr, op.value)
    return None


def _jii(transaction: Transaction, op: Jii) -> None:
    draft = transaction.existing(op.ref)
    value = draft.entity.attributes.get(op.attr)
    if value is None:
        cause = f"{draft.entity.id!r} has no `{op.attr}` to add one to; `put` it first"
        raise Rejected("null_value", cause)
    if type(value) is not int or value == INT_MAX:
        cause = f"`{op.attr}` of {draft.entity.id!r} plus one is no 64-bit integer"
        raise Rejected("not_integer", f"{cause}: it holds {encode(value).decode()}")
    transaction.write(draft, op.attr, value + 1)


def _expect(transaction: Transaction, op: Expect) -> Verdict | None:
    """An entity that exists counts as having the attribute `id`."""
    draft = transaction.draft(op.ref)
    id = draft.entity.id
    held = {"id": id, **draft.entity.attributes} if draft.exists else {}
    given = {} if op.attributes is None else {"id": id, **op.attributes}
    for attr in held | given:
        if not same(held.get(attr), given.get(attr)):
            return _conflict(draft, attr, held.get(attr), given.get(attr))
    return None


def _draw(transaction: Transaction, op: Draw) -> None:
    transaction.write(transaction.made(op.ref), op.attr, transaction.draw(op.name, as_text=False))


def _draw_text(transaction: Transaction, op: DrawText) -> None:
    number = str(transaction.draw(op.name, as_text=True))
    if op.ref and op.attr and op.set is None:
        transaction.write(transaction.made(op.ref), op.attr, number)
    elif op.ref or op.attr or op.set is None:
        raise Rejected("bad_request", "`counter_str` takes either `ref` and `attr`, or `set`")
    elif number in transaction.drawn_ids or transaction.draft(number).exists:
        cause = f"the sequence {op.name!r} has come to {number}, which is already an entity's id"
        raise Rejected("unique_violation", cause)
    else:
        transaction.drawn_ids.add(number)
        _put(transaction, Put(number, op.set))


def _conflict(draft: Draft, attr: str, held: Json, given: Json) -> SwapConflict:
    id = draft.entity.id
    return SwapConflict(outcome="conflict", entity=id, attr=attr, expected=held, given=given)


def _as_it_is(outcome: Outcome, draft: Draft) -> Transacted:
    entities = {draft.entity.id: draft.entity.attributes}
    return Transacted(outcome=outcome, entities=entities, numbers=[])


def _null_value(op: str, attr: str) -> Rejected:
    return Rejected("null_value", f"`{op}` cannot set `{attr}` to null; `unset` drops an attribute")


_OPERATIONS: Final[dict[type, Callable[[Transaction, Any], Verdict | None]]] = {
    Put: _put,
    Unset: _unset,
    Cas: _cas,
    Sac: _sac,
    Jii: _jii,
    Expect: _expect,
    Draw: _draw,
    DrawText: _draw_text,
}
