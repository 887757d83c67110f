"""What reaches a machine from the engine: ticks, calls' answers, children and their messages.

None of these has a caller to refuse, so nothing here raises, and no inbox is ever too full.
"""

from foldbox.processors.language.values import Value, stored
from foldbox.processors.machines import graphs, storage, timers
from foldbox.processors.machines.turn import DROPPED, FAILED, LATE, Turn, failure_payload, unheard
from foldbox.processors.registry import folds
from foldbox.processors.step import Step
from foldbox.schemas import limits
from foldbox.schemas.base import APPLIED, NO_CHANGE, Verdict
from foldbox.schemas.calls import Call, CallAnswer, Failure
from foldbox.schemas.errors import Rejected
from foldbox.schemas.machines import (
    LIVE,
    ChildLaunch,
    Fault,
    Machine,
    MachineDrain,
    MachineExpired,
    MachineLaunch,
    MachineSignal,
    MachineTick,
    Queued,
    Wait,
)

_TURNS_PER_STEP = 16
_GRAPH_AWAITED_MS = 250


def start(step: Step, command: MachineLaunch | ChildLaunch) -> Machine:
    """Launch a machine. An error before the enter hooks end, or first wait, refuses the launch."""
    version, digest = graphs.resolve(step, command.graph, command.version)
    ctx = stored(command.ctx)  # a copy: the command may be read again
    machine = Machine(command.graph, version, "", "active", ctx, 0, step.unique()[:16], digest)
    machine.expire_ms = command.expire_ms
    turn = Turn(step, machine, command.actor)
    turn.place = None
    if isinstance(command, ChildLaunch):
        machine.parent, turn.allowance, turn.reflex = command.parent, command.allowance, True
    turn.attempt(turn.program.launch)
    if machine.error:
        raise Rejected("launch_failed", describe(machine.error))
    turn.complete()
    return machine


def describe(fault: Fault) -> str:
    place = f"line {fault.line}, column {fault.column}: " if fault.line else ""
    return place + fault.message


def is_free(machine: Machine) -> bool:
    """Whether a trigger from outside would be handled at once."""
    return machine.status == "active" and machine.wait is None and machine.inbox is None


def finish(turn: Turn) -> None:
    """Complete a turn, and then take what has been waiting in the inbox."""
    step, machine = turn.step, turn.machine
    turn.complete()
    for taken in range(_TURNS_PER_STEP + 1):
        if machine.status != "active" or machine.wait or not machine.inbox:
            return
        if taken == _TURNS_PER_STEP:
            step.later(MachineDrain(key=step.key))
            return
        queued = storage.pop(step, machine)
        turn = Turn(step, machine, queued.actor, reflex=queued.reflex)
        turn.handle(queued.trigger, queued.payload)
        turn.complete()


@folds(MachineDrain)
def drain(step: Step, _: MachineDrain) -> Verdict:
    machine = step.get(Machine)
    if machine is None or machine.status != "active":
        return NO_CHANGE
    finish(Turn(step, machine))
    return APPLIED


@folds(MachineTick)
def tick(step: Step, command: MachineTick) -> Verdict:
    machine = step.get(Machine)
    if machine is None or machine.status != "active" or command.timer not in machine.timers:
        return NO_CHANGE
    timers.fire(step, machine, command.timer)
    finish(Turn(step, machine))
    return APPLIED


@folds(CallAnswer)
def answer(step: Step, command: CallAnswer) -> Verdict:
    call, machine = step.shared.get(Call, command.call), step.get(Machine)
    if call is None or machine is None or call.key != step.key:
        return NO_CHANGE
    storage.drop_call(step, machine, command.call)
    if machine.wait and machine.wait.call == command.call:
        _go_on(Turn(step, machine), machine.wait, call, command)
        return APPLIED
    action, key = call.request.action, call.idempotency_key
    if command.failure:
        machine.warning = Fault(_reason(call, command.failure), step.now)
        _deliver(step, machine, DROPPED, failure_payload(action, command.failure, key))
    elif call.detached:
        _note(step, machine)
    else:
        late = {"action": action, "idempotencyKey": key, "result": command.result}
        if machine.status not in LIVE:
            machine.warning = Fault(unheard(late), step.now)
        _deliver(step, machine, LATE, late)
    return APPLIED


def _go_on(turn: Turn, wait: Wait, call: Call, command: CallAnswer) -> None:
    if command.failure is None:
        turn.machine.wait = None
        turn.attempt(turn.program.resume, wait.step, command.result)
    elif turn.handles(FAILED):
        turn.cut_short()
        payload = failure_payload(call.request.action, command.failure, call.idempotency_key)
        turn.handle(FAILED, payload)
    else:
        wait.retry = call
        turn.fail(_reason(call, command.failure), call.at)
    finish(turn)


def _reason(call: Call, failure: Failure) -> str:
    return f"{call.request.action} failed: {failure.message}"[: limits.message_chars_max]


@folds(MachineSignal)
def signal(step: Step, command: MachineSignal) -> Verdict:
    machine = step.get(Machine)
    if machine is None or machine.instance != command.instance:
        return NO_CHANGE
    _deliver(step, machine, command.trigger, command.payload, reflex=command.reflex)
    return APPLIED


def _deliver(
    step: Step, machine: Machine, trigger: str, payload: Value, *, reflex: bool = False
) -> None:
    if is_free(machine):
        turn = Turn(step, machine, reflex=reflex)
        turn.handle(trigger, payload)
        turn.complete()
        return
    if machine.status in LIVE:
        storage.push(step, machine, Queued(trigger, payload, reflex=reflex))
    _note(step, machine)


def _note(step: Step, machine: Machine) -> None:
    """Save a machine that has not stepped. Its expiry may have been waiting for a call."""
    storage.plan_expiry(step, machine)
    step.put(machine)


@folds(ChildLaunch)
def launch_child(step: Step, command: ChildLaunch) -> Verdict:
    if command.version > graphs.head_of(step, command.graph).last:
        # The parent's partition heard of this version first. It is on its way here.
        step.schedule(step.now + _GRAPH_AWAITED_MS, command)
        return APPLIED
    mark = len(step.storage.undo)
    try:
        if step.get(Machine):
            raise Rejected("already_exists", "a caller launched a machine under the child's key")
        start(step, command)
    except Rejected as error:
        step.storage.roll_back(mark)
        parent, failure = command.parent, Failure(error.message)
        payload = failure_payload("createContext", failure) | {"childContextId": step.key}
        step.send(MachineSignal(parent.instance, FAILED, payload, reflex=True, key=parent.key))
    return APPLIED


@folds(MachineExpired)
def expired(step: Step, _: MachineExpired) -> Verdict:
    machine = step.get(Machine)
    if machine is None or machine.expiry is None:
        return NO_CHANGE
    storage.delete(step, machine)
    return APPLIED
