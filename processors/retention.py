"""The standing retention rule. It costs writers nothing: a timed pass visits each key instead.

A pass only issues the commands that a user could, so it refuses and forgets exactly as they do.
"""

from typing import Final

from msgspec.structs import replace

from foldbox.processors import memos, passes
from foldbox.processors.boxes import queue
from foldbox.processors.boxes.trimming import drop
from foldbox.processors.keys import keys
from foldbox.processors.registry import folds, reads
from foldbox.processors.step import Step, View
from foldbox.schemas import limits
from foldbox.schemas.base import APPLIED, NO_CHANGE, Command, Verdict
from foldbox.schemas.boxes import BoxExpire, BoxHeader, BoxTruncate
from foldbox.schemas.errors import Rejected
from foldbox.schemas.keys import Keys
from foldbox.schemas.retention import (
    BoxDrop,
    Retained,
    Retention,
    RetentionPass,
    RetentionRules,
    Rule,
    Rules,
    RuleSet,
    StoreRetain,
)
from foldbox.schemas.sets import SetDrop, SetElement, SetExpire
from foldbox.schemas.system import Jobs

_KEYS_PER_STEP: Final = 200
_PAUSE_MS_PER_ROW: Final = 1  # so that passes over a large table take a small share of the time
_SWEEPS_WAITING_MAX: Final = 16


@folds(StoreRetain)
def retain(step: Step, command: StoreRetain) -> Verdict:
    if command.table == "sets" and command.queue_max is not None:
        raise Rejected("bad_request", "sets have no queue; give `age_ms` or `idle_ms`")
    step.broadcast(RuleSet(command.table, Rule(command.queue_max, command.age_ms, command.idle_ms)))
    return APPLIED


@folds(RuleSet)
def set_rule(step: Step, command: RuleSet) -> Verdict:
    if old := step.shared.get(Retention, command.table):
        passes.rest(step, command.table, old)
        step.shared.delete(Retention, command.table)
    if command.rule != Rule():
        step.serial += 1
        passes.plan(step, command.table, Retention(command.rule, step.serial), 0)
    return APPLIED


@folds(RetentionPass)
def visit(step: Step, job: RetentionPass) -> Verdict:
    retention = step.shared.get(Retention, job.table)
    if retention is None or retention.edition != job.edition:
        return NO_CHANGE
    if job.after is None and _is_empty(step, job.table):
        passes.rest(step, job.table, retention)
        return NO_CHANGE
    step.awake.add(job.table)
    rule, jobs = retention.rule, step.shared.get(Jobs) or Jobs()
    if job.after is None and jobs.tail - jobs.head > _SWEEPS_WAITING_MAX:
        # What the last pass began may not be done.
        passes.plan(step, job.table, retention, passes.PAUSE_MS_MIN)
        return NO_CHANGE
    listing = keys(step, Keys(table=job.table, after=job.after, limit=_KEYS_PER_STEP))
    inspect, rows, after = _box if job.table == "boxes" else _set, 0, listing.next
    for name, key in listing.items:
        commands, cost = inspect(step.of(key), rule)
        step.after_verdict += commands
        if (rows := rows + cost) >= 2 * limits.sweep_rows_max:
            after = name
            break
    if after is None:
        pause_ms = max(passes.usual_pause_ms(rule), (job.rows + rows) * _PAUSE_MS_PER_ROW)
        passes.plan(step, job.table, retention, pause_ms)
    else:
        step.later(replace(job, after=after, rows=job.rows + rows))
    return APPLIED


def _is_empty(view: View, table: Retained) -> bool:
    listing = keys(view, Keys(table=table, limit=1))
    return not listing.items and listing.next is None


def _box(view: View, rule: Rule) -> tuple[list[Command], int]:
    """What the rule asks of one box, and about how many rows that touches at once."""
    box, key = view.get(BoxHeader), view.key
    assert box is not None
    if rule.idle_ms is not None and box.arrived + rule.idle_ms <= view.now:
        return [BoxDrop(key=key)], 1 + box.events
    commands: list[Command] = []
    if rule.queue_max is not None and box.events > rule.queue_max:
        commands.append(BoxTruncate(rule.queue_max, key=key))
    if rule.age_ms is not None and box.events:
        oldest = queue.page(view, box, box.horizon, 1)
        if oldest and oldest[0].event.at < box.last_modified - rule.age_ms:
            commands.append(BoxExpire(rule.age_ms, key=key))
    return commands, 1 + (box.events if commands else 0)


def _set(view: View, rule: Rule) -> tuple[list[Command], int]:
    rows, more = view.page(SetElement, limit=limits.sweep_rows_max)
    commands: list[Command] = []
    if rule.idle_ms is not None and all(row.arrived + rule.idle_ms <= view.now for _, row in rows):
        commands.append(SetDrop(view.now - rule.idle_ms, key=view.key))
    if rule.age_ms is not None and (more or not all(row.present for _, row in rows)):
        commands.append(SetExpire(rule.age_ms, key=view.key))
    return commands, 1 + len(rows)


@folds(BoxDrop)
def drop_box(step: Step, _: BoxDrop) -> Verdict:
    box = step.get(BoxHeader)
    if box is None:
        return NO_CHANGE
    memos.note_unprompted(step)
    return drop(step, box)


@reads(RetentionRules)
def rules(view: View, _: RetentionRules) -> Rules:
    found = (view.shared.get(Retention, table) for table in Rules.__struct_fields__)
    return Rules(*(retention.rule if retention else Rule() for retention in found))
