"""The actions that are part of a step. Their arguments come as JSON, and a missing one as null."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Final

import msgspec

from foldbox.processors import keys
from foldbox.processors.language.actions import IMMEDIATE
from foldbox.processors.language.values import (
    CHARACTERS_PER_STEP,
    ScriptError,
    Value,
    is_number,
    to_text,
)
from foldbox.processors.machines import graphs, timers
from foldbox.processors.rows import Storage
from foldbox.schemas import limits
from foldbox.schemas.codec import encode
from foldbox.schemas.errors import Rejected
from foldbox.schemas.machines import ChildLaunch, MachineSignal, MachineTimer, Parent
from foldbox.schemas.results import encode_verdict, refusal

if TYPE_CHECKING:
    from foldbox.processors.machines.turn import Turn

CALL_TRIGGERS: Final = "call.failed", "call.late", "call.dropped"

_STEPS_PER_WRITE: Final = 200
# At these rates, the commands that a turn applies can do about as much as one `atomic`.
_STEPS_PER_ROW: Final = limits.script_steps_max // limits.atomic_writes_max
_BYTES_PER_STEP: Final = limits.atomic_written_bytes_max // limits.script_steps_max
_TIMER_OPTIONS: Final = ("firstIn", "count", "expiry")


def is_reserved(trigger: str) -> bool:
    """Whether only the engine may send it."""
    return trigger.startswith(("timer.", "sub.")) or trigger in CALL_TRIGGERS


def perform(turn: Turn, action: str, arguments: list[Value], *, kept: bool) -> Value:
    most = IMMEDIATE[action].most
    arguments = (arguments + [None] * most)[:most]
    if action == "apply":
        return _apply(turn, arguments[0], kept=kept)
    return _ACTIONS[action](turn, *arguments) or {}


def check_size(turn: Turn, outgoing: object, what: str) -> None:
    size = len(encode(outgoing))
    if size > limits.payload_bytes_max:
        raise ScriptError(f"{what} is {size} bytes, and the limit is {limits.payload_bytes_max}")
    turn.spend(_STEPS_PER_WRITE + size // CHARACTERS_PER_STEP)


def _trigger(turn: Turn, name: Value, payload: Value) -> None:
    name = _name(turn, name, "a trigger")
    if is_reserved(name):
        raise ScriptError(f"only the engine can send {name!r}")
    turn.machine.queue.append((name, {} if payload is None else payload))


def _start_timer(turn: Turn, name: Value, interval: Value, options: Value) -> None:
    name, options = _name(turn, name, "a timer"), _object(options, "a timer's options")
    if stray := [option for option in options if option not in _TIMER_OPTIONS]:
        raise ScriptError(f"a timer has no option {stray[0]!r}: use {', '.join(_TIMER_OPTIONS)}")
    if not (interval := _amount(interval, "interval", None)):
        raise ScriptError("a timer's interval must be above 0")
    first_in, count, expiry = (
        _amount(options.get(option), option, default)
        for option, default in zip(_TIMER_OPTIONS, (interval, 0, 0), strict=True)
    )
    machine = turn.machine
    if (
        len(machine.timers) + len(machine.ticks) >= limits.machine_timers_max
        and name not in machine.timers
    ):
        raise ScriptError(f"a machine can have at most {limits.machine_timers_max} timers")
    turn.spend(_STEPS_PER_WRITE)
    timers.start(
        turn.step, machine, name, MachineTimer(turn.now + first_in, interval, count, expiry)
    )


def _stop_timer(turn: Turn, name: Value) -> None:
    turn.spend(len(turn.machine.ticks))
    timers.stop(turn.step, turn.machine, _name(turn, name, "a timer"))


def _create_context(turn: Turn, label: Value, graph: Value, values: Value, version: Value) -> str:
    label, machine = _name(turn, label, "a child"), turn.machine
    if type(graph) is not str or len(graph) > limits.key_chars_max:
        raise ScriptError("a child needs the name of a graph")
    if version is not None and type(version) is not int:
        raise ScriptError("a graph's version is a whole number")
    if turn.allowance < 1:
        raise ScriptError("one launch led to too many others; let a timer or a call come between")
    try:
        version, _ = graphs.resolve(turn.step, graph, version)
    except Rejected as error:
        raise ScriptError(error.message) from None
    ctx = _object(values, "a child's values") | {
        "contextName": label,
        "parentContextId": turn.key,
        "parentContextGraphId": machine.graph,
    }
    check_size(turn, ctx, "the child's ctx")
    suffix = f"/{label}/{turn.step.unique()[:16]}"
    key = turn.key[: limits.key_chars_max - len(suffix)] + suffix
    parent = Parent(turn.key, machine.instance, label)
    turn.children.append(ChildLaunch(parent, graph, version, ctx, machine.expire_ms, 0, key=key))
    turn.allowance -= 1
    return key


def _trigger_parent(turn: Turn, name: Value, payload: Value) -> None:
    name, parent = _name(turn, name, "a trigger"), turn.machine.parent
    if parent is None:
        raise ScriptError("this machine has no parent")
    payload = _object(payload, "a payload for the parent") | {"childContextId": turn.key}
    check_size(turn, payload, "the payload")
    trigger = f"sub.{parent.label}.{name}"
    turn.step.send(MachineSignal(parent.instance, trigger, payload, turn.reflex, key=parent.key))


def _apply(turn: Turn, fields: Value, *, kept: bool) -> Value:
    """A refusal or a conflict that the graph does not look at is an error, so none is missed."""
    if type(fields) is not dict:
        raise ScriptError('apply takes a command, such as { op: "set.add", element: 1 }')
    _check_leaves_machine_alone(turn, fields)
    check_size(turn, fields, "the command")
    rows_before, bytes_before = _work_done(turn.step.storage)
    try:
        verdict = turn.step.apply(keys.nested(turn.step, fields, turn.actor, turn.step.unique()))
    except Rejected as error:
        verdict = refusal(error)
    result = msgspec.json.decode(data := encode_verdict(verdict))
    rows, size = _work_done(turn.step.storage)
    turn.spend((rows - rows_before) * _STEPS_PER_ROW + (size - bytes_before) // _BYTES_PER_STEP)
    turn.spend(len(data) // CHARACTERS_PER_STEP)
    if not kept and verdict.outcome in ("rejected", "conflict"):
        raise ScriptError(f"the command was not applied: {result.get('message', verdict.outcome)}")
    return result


def _work_done(storage: Storage) -> tuple[int, int]:
    """The rows written, and the bytes written or passed over."""
    return len(storage.undo), storage.written_bytes + storage.scanned_bytes


def _check_leaves_machine_alone(turn: Turn, fields: dict[str, Value]) -> None:
    op, inner = fields.get("op"), fields.get("commands")
    if type(op) is str and (op == "erase" or op.startswith("machine.")):
        raise ScriptError(f"a machine cannot apply {op[:60]} to itself in the middle of a step")
    for command in inner if type(inner) is list else ():
        if type(command) is dict:
            turn.spend(_STEPS_PER_WRITE)
            _check_leaves_machine_alone(turn, command)


def _name(turn: Turn, value: Value, of: str) -> str:
    name = to_text(value, turn) if type(value) is str or is_number(value) else ""
    if not 0 < len(name) <= limits.script_name_chars_max:
        raise ScriptError(f"{of} needs a name of 1 to {limits.script_name_chars_max} characters")
    return name


def _object(value: Value, what: str) -> dict[str, Value]:
    if value is not None and type(value) is not dict:
        raise ScriptError(f"{what} must be an object")
    return value or {}


def _amount(value: Value, what: str, default: int | None) -> int:
    if value is None and default is not None:
        return default
    if not (is_number(value) and 0 <= value <= limits.timer_ms_max):
        found = encode(value).decode()[:60]
        raise ScriptError(f"a timer's {what} must be a number from 0 to 10^15, not {found}")
    return math.ceil(float(value))


_ACTIONS: Final[dict[str, Callable[..., Value]]] = {
    "trigger": _trigger,
    "startTimer": _start_timer,
    "stopTimer": _stop_timer,
    "createContext": _create_context,
    "triggerParent": _trigger_parent,
}
