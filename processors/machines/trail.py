"""A machine's latest moves, kept for `history`: a timer or a queued trigger leaves no record.

They are a ring of rows, one for each turn that moved the machine, and they go when it does.
"""

from foldbox.processors.step import Step, View
from foldbox.schemas import limits
from foldbox.schemas.history import Move, Moved
from foldbox.schemas.machines import Machine
from foldbox.schemas.names import number


def add(step: Step, machine: Machine, moves: list[Move]) -> None:
    kept = moves[-limits.turn_moves_kept_max :]
    row = Moved(machine.turns, step.now, step.offset, step.item, kept, step.unprompted)
    step.put(row, number(machine.turns % limits.machine_turns_kept_max))
    machine.turns += 1


def delete(step: Step, machine: Machine) -> None:
    for slot in range(min(machine.turns, limits.machine_turns_kept_max)):
        step.delete(Moved, number(slot))


def read(view: View) -> list[Moved]:
    """Oldest first."""
    rows = view.scan(Moved, limit=limits.machine_turns_kept_max)
    return sorted((row for _, row in rows), key=lambda row: row.turn)
