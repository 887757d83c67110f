"""When a retention rule's next pass is due.

A rule whose table is empty rests, with no timer, so that an idle partition writes nothing. Every
write that could be the table's first calls `wake`, unless the hint `step.awake` spares it that.
"""

from typing import Final

from foldbox.processors.step import Step
from foldbox.schemas.retention import Retained, Retention, RetentionPass, Rule

PAUSE_MS_MIN: Final = 1000
_PAUSE_MS_MAX: Final = 3_600_000
_QUEUE_PAUSE_MS: Final = 60_000


def plan(step: Step, table: Retained, retention: Retention, pause_ms: int) -> None:
    _cancel(step, retention)
    retention.timer = step.schedule(step.now + pause_ms, RetentionPass(table, retention.edition))
    step.shared.put(retention, table)


def rest(step: Step, table: Retained, retention: Retention) -> None:
    _cancel(step, retention)
    step.shared.put(retention, table)
    step.awake.discard(table)


def wake(step: Step, table: Retained) -> None:
    """Only a pass may set the hint for a table with a rule: this write may yet be undone."""
    retention = step.shared.get(Retention, table)
    if retention is None:
        step.awake.add(table)
    elif not retention.timer:
        plan(step, table, retention, usual_pause_ms(retention.rule))


def usual_pause_ms(rule: Rule) -> int:
    pauses = [span // 8 for span in (rule.age_ms, rule.idle_ms) if span is not None]
    pauses.append(_PAUSE_MS_MAX if rule.queue_max is None else _QUEUE_PAUSE_MS)
    return max(min(pauses), PAUSE_MS_MIN)


def _cancel(step: Step, retention: Retention) -> None:
    if retention.timer:
        step.cancel(retention.timer)
        retention.timer = ""
