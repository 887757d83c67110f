"""Reading and writing a machine's row, together with all that has to change when it does."""

import functools

from foldbox.processors.machines import graphs, timers, trail
from foldbox.processors.step import Step
from foldbox.schemas.calls import Call
from foldbox.schemas.machines import LIVE, Machine, MachineExpired, MachineIndex, Queued, Status
from foldbox.schemas.names import clipped, number, part

Place = tuple[str, Status]
"""A state and a status."""


def relocate(step: Step, machine: Machine, old: Place | None, new: Place | None) -> None:
    """Keep the index and the graph's count in line with a machine that has changed place."""
    key = part(step.key)
    if old:
        step.shared.delete(MachineIndex, _group(machine.graph, old) + key)
    if new:
        step.shared.put(MachineIndex(), _group(machine.graph, new) + key)
    was_live, is_live = old is not None and old[1] in LIVE, new is not None and new[1] in LIVE
    if was_live != is_live:
        graphs.count_use(step, machine.graph, is_live - was_live)


def state_part(state: str) -> str:
    return clipped(part(state))


@functools.lru_cache(maxsize=4096)
def _group(graph: str, place: Place) -> str:
    """The beginning of the name in the index of every machine at one place."""
    return f"{part(graph)} {state_part(place[0])} {place[1]} "


def push(step: Step, machine: Machine, queued: Queued) -> None:
    head, tail = machine.inbox or (0, 0)
    step.put(queued, number(tail))
    machine.inbox = head, tail + 1


def pop(step: Step, machine: Machine) -> Queued:
    head, tail = machine.inbox or (0, 0)
    queued = step.get(Queued, number(head))
    assert queued is not None
    step.delete(Queued, number(head))
    machine.inbox = (head + 1, tail) if head + 1 < tail else None
    return queued


def inbox_length(machine: Machine) -> int:
    return machine.inbox[1] - machine.inbox[0] if machine.inbox else 0


def drop_call(step: Step, machine: Machine, name: str) -> None:
    if name in machine.calls:
        machine.calls.remove(name)
        step.shared.delete(Call, name)


def wind_up(step: Step, machine: Machine) -> None:
    """Drop all that the machine was yet to do. Calls that it does not wait for still go out."""
    timers.disarm_all(step, machine)
    for position in range(*machine.inbox or (0, 0)):
        step.delete(Queued, number(position))
    if machine.wait:
        drop_call(step, machine, machine.wait.call)
    machine.timers, machine.ticks, machine.queue = {}, [], []
    machine.inbox = machine.wait = None


def plan_expiry(step: Step, machine: Machine) -> None:
    if machine.expiry:
        step.cancel(machine.expiry)
        machine.expiry = None
    if machine.expire_ms is not None and machine.status not in LIVE and not machine.calls:
        due = machine.since + machine.expire_ms
        machine.expiry = step.schedule(due, MachineExpired(key=step.key))


def delete(step: Step, machine: Machine) -> None:
    wind_up(step, machine)
    for name in machine.calls:
        step.shared.delete(Call, name)
    if machine.expiry:
        step.cancel(machine.expiry)
    trail.delete(step, machine)
    step.delete(Machine)
    relocate(step, machine, (machine.state, machine.status), None)
