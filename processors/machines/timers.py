"""A machine's timers: entries in its row, each backed by an engine's timer while it is active.

Falling due only adds to `machine.ticks`; the turn decides when those are handled. A tick that is
already there is not added again, so a long wait does not pile them up.
"""

from foldbox.processors.step import Step
from foldbox.schemas.machines import Machine, MachineTick, MachineTimer

TICK, FINISHED = "timer.tick.", "timer.finished."


def start(step: Step, machine: Machine, name: str, timer: MachineTimer) -> None:
    if timer.expiry and timer.due >= timer.expiry:
        return
    stop(step, machine, name)
    machine.timers[name] = timer
    arm(step, machine, name)


def stop(step: Step, machine: Machine, name: str) -> None:
    """A timer counts as running until its last tick has been handled."""
    if (timer := machine.timers.pop(name, None)) is not None:
        step.cancel(timer.handle)
    if TICK + name in machine.ticks:
        machine.ticks = [tick for tick in machine.ticks if tick not in triggers_of(name)]


def arm(step: Step, machine: Machine, name: str) -> None:
    timer = machine.timers[name]
    if timer.due <= step.now:
        fire(step, machine, name)
    else:
        timer.handle = step.schedule(timer.due, MachineTick(name, key=step.key))


def disarm_all(step: Step, machine: Machine) -> None:
    for timer in machine.timers.values():
        if timer.handle:
            step.cancel(timer.handle)
            timer.handle = ""


def fire(step: Step, machine: Machine, name: str) -> None:
    timer = machine.timers[name]
    timer.due = step.now + timer.interval
    if TICK + name not in machine.ticks:
        machine.ticks.append(TICK + name)
    if timer.count == 1 or (timer.expiry and timer.due >= timer.expiry):
        del machine.timers[name]
        machine.ticks.append(FINISHED + name)
    else:
        timer.count = max(timer.count - 1, 0)
        arm(step, machine, name)


def triggers_of(name: str) -> tuple[str, str]:
    return TICK + name, FINISHED + name


def name_in(tick: str) -> str:
    return tick.split(".", 2)[2]
