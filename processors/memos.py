"""What a key remembers for the length of the id window: requests' results, and used shas.

A memo's age is checked when it is read, so sweeping only reclaims space. The sweep passes over
all memos at most eight times a window, which costs less than an index by age would.
"""

from typing import Final

from msgspec import Raw

from foldbox.processors.registry import folds
from foldbox.processors.step import Step, View
from foldbox.schemas import limits
from foldbox.schemas.base import APPLIED, Verdict
from foldbox.schemas.names import clipped, part
from foldbox.schemas.system import Configured, Memo, Memos, MemoSweep, Settings, StoreConfigure

UNPROMPTED: Final = " unprompted "
"""Begins the names of the memos from `note_unprompted`. No key is empty, so none has these."""


def name_of(view: View, topic: str, name: str) -> str:
    """Names a memo of this key, by a one-word `topic` and any `name`."""
    return f"{part(view.key)} {topic} {clipped(part(name))}"


def remember(step: Step, name: str, value: bytes) -> None:
    """Keep the JSON `value` for the length of the window."""
    step.shared.put(Memo(step.now, step.generation, Raw(value)), name)
    if not step.shared.has(Memos):
        _plan_pass(step, step.now + window_ms(step))


def recall(view: View, name: str) -> bytes | None:
    """The value remembered within the window, or None; or b"" if the key was erased since."""
    memo = view.shared.get(Memo, name)
    if memo is None or memo.time + window_ms(view) <= view.now:
        return None
    return bytes(memo.value) if memo.generation == view.generation else b""


def note_unprompted(step: Step) -> None:
    """A timer or a sweep changed this key. No record names it, so a resumed watch looks here."""
    remember(step, UNPROMPTED + part(step.key), b"%d" % step.offset)


@folds(MemoSweep)
def sweep(step: Step, job: MemoSweep) -> Verdict:
    window = window_ms(step)
    memos, after = step.shared.page(Memo, limit=limits.sweep_rows_max, after=job.after)
    # A memo made during the pass may lie behind the cursor, so its start counts as a memo's time.
    oldest = step.now if job.oldest is None else job.oldest
    kept = False
    for name, memo in memos:
        if memo.time + window <= step.now:
            step.shared.delete(Memo, name)
        else:
            oldest, kept = min(oldest, memo.time), True
    if after is not None:
        step.later(MemoSweep(after, oldest))
    elif kept or step.shared.scan(Memo, limit=1):
        _plan_pass(step, max(oldest + window, step.now + window // 8))
    else:
        step.shared.delete(Memos)
    return APPLIED


@folds(StoreConfigure)
def configure(step: Step, command: StoreConfigure) -> Verdict:
    step.broadcast(Configured(command.id_window_ms))
    return APPLIED


@folds(Configured)
def configured(step: Step, command: Configured) -> Verdict:
    step.shared.put(Settings(command.id_window_ms))
    if step.shared.has(Memos):
        _plan_pass(step, step.now)
    return APPLIED


def _plan_pass(step: Step, due: int) -> None:
    if planned := step.shared.get(Memos):
        step.cancel(planned.timer)
    step.shared.put(Memos(step.schedule(due, MemoSweep())))


def window_ms(view: View) -> int:
    return (view.shared.get(Settings) or Settings()).id_window_ms
