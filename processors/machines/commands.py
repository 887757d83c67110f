"""What callers can do to a machine."""

from foldbox.processors.machines import actions, events, graphs, storage, timers
from foldbox.processors.machines.turn import Turn
from foldbox.processors.registry import folds, on_erase
from foldbox.processors.step import Step
from foldbox.schemas import limits
from foldbox.schemas.base import APPLIED, NO_CHANGE, Outcome, Verdict
from foldbox.schemas.errors import Rejected
from foldbox.schemas.machines import (
    LIVE,
    Machine,
    MachineAbort,
    MachineExpire,
    MachineLaunch,
    MachineMigrate,
    MachineRemove,
    MachineResume,
    MachineTrigger,
    Queued,
    Reached,
)


@folds(MachineLaunch)
def launch(step: Step, command: MachineLaunch) -> Verdict:
    machine = step.get(Machine)
    if machine is None:
        return _reached(events.start(step, command))
    if machine.graph != command.graph:
        raise Rejected("already_exists", f"this key has a machine of the graph {machine.graph!r}")
    return _reached(machine, "no_change", "this key has its machine already")


@folds(MachineTrigger)
def trigger(step: Step, command: MachineTrigger) -> Verdict:
    name, payload = command.trigger, {} if command.payload is None else command.payload
    if actions.is_reserved(name):
        raise Rejected("reserved_trigger", f"only the engine can send {name!r}")
    machine = _existing(step)
    if not events.is_free(machine):
        return _enqueue(step, machine, Queued(name, payload, command.actor))
    turn = Turn(step, machine, command.actor)
    if not turn.handles(name):
        cause = f"the state {machine.state!r} has no handler for {name!r}"
        return _reached(machine, "no_change", cause)
    turn.attempt(turn.program.handle, name, payload)
    turn.complete()
    return _reached(machine)


def _enqueue(step: Step, machine: Machine, queued: Queued) -> Verdict:
    if machine.status != "active":
        raise _ended(machine)
    if storage.inbox_length(machine) >= limits.inbox_triggers_max:
        cause = f"{limits.inbox_triggers_max} triggers are waiting for this machine already"
        raise Rejected("inbox_full", cause)
    storage.push(step, machine, queued)
    step.put(machine)
    return _reached(machine, queued=True)


@folds(MachineAbort)
def abort(step: Step, _: MachineAbort) -> Verdict:
    machine = _existing(step)
    if machine.status != "active":
        return _reached(machine, "no_change", _ended(machine).message)
    turn = Turn(step, machine)
    turn.end("aborted")
    turn.complete()
    return _reached(machine)


@folds(MachineRemove)
def remove(step: Step, _: MachineRemove) -> Verdict:
    machine = step.get(Machine)
    if machine is None:
        return NO_CHANGE
    if machine.status == "active":
        raise Rejected("in_use", "this machine is active; send machine.abort first")
    if machine.calls:
        raise Rejected("in_use", "this machine has calls that are not answered yet; try later")
    storage.delete(step, machine)
    return APPLIED


@folds(MachineExpire)
def expire(step: Step, command: MachineExpire) -> Verdict:
    machine = _existing(step)
    if machine.expire_ms == command.age_ms:
        return NO_CHANGE
    machine.expire_ms = command.age_ms
    storage.plan_expiry(step, machine)
    step.put(machine)
    return APPLIED


@folds(MachineMigrate)
def migrate(step: Step, command: MachineMigrate) -> Verdict:
    machine = _existing(step)
    if machine.status not in LIVE:
        raise _ended(machine)
    version, digest = graphs.resolve(step, machine.graph, command.version)
    state = command.state or machine.state
    if (version, state) == (machine.version, machine.state):
        return _reached(machine, "no_change", "the machine is there already")
    if machine.wait and machine.status == "active":
        raise Rejected("waiting", "this machine is in a step that waits for a call; try later")
    machine.version, machine.digest, machine.wait = version, digest, None
    turn = Turn(step, machine, command.actor)
    if state not in turn.program.states:
        cause = f"version {version} has no state {state!r}; say in `state` where to put the machine"
        raise Rejected("unknown_state", cause)
    if state != machine.state:
        turn.move(state)
    if machine.status == "active":
        turn.conclude(None)
    turn.complete()
    return _reached(machine)


@folds(MachineResume)
def resume(step: Step, command: MachineResume) -> Verdict:
    machine = _existing(step)
    if machine.status == "active":
        return _reached(machine, "no_change", "the machine is active")
    if machine.status != "failed":
        raise _ended(machine)
    turn, wait = Turn(step, machine, command.actor), machine.wait
    machine.status, machine.error, machine.since = "active", None, step.now
    machine.reflex_children = 0
    for name in sorted(machine.timers, key=lambda name: machine.timers[name].due):
        timers.arm(step, machine, name)
    if command.reenter:
        machine.wait = None
        turn.attempt(turn.program.reenter)
    elif wait and wait.retry:
        wait.call, wait.retry = turn.start_call(wait.retry), None
    else:
        turn.conclude(None)
    events.finish(turn)
    return _reached(machine)


@on_erase
def erase(step: Step) -> None:
    if machine := step.get(Machine):
        storage.delete(step, machine)


def _existing(step: Step) -> Machine:
    machine = step.get(Machine)
    if machine is None:
        raise Rejected("unknown_machine", f"{step.key!r} has no machine; send machine.launch first")
    return machine


def _ended(machine: Machine) -> Rejected:
    cause = f"this machine's status is {machine.status}, in the state {machine.state!r}"
    if machine.error:
        cause += f" ({events.describe(machine.error)}); machine.resume restarts it"
    return Rejected("machine_ended", cause)


def _reached(
    machine: Machine, outcome: Outcome = "applied", why: str | None = None, *, queued: bool = False
) -> Reached:
    return Reached(
        outcome=outcome,
        state=machine.state,
        status=machine.status,
        version=machine.version,
        waiting=machine.wait is not None and machine.status == "active",
        queued=queued,
        message=why or (events.describe(machine.error) if machine.error else None),
    )
