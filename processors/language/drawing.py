"""A graph's states and moves, as data and as a Mermaid diagram."""

from __future__ import annotations

from foldbox.processors.language.program import Program
from foldbox.schemas.language import Move, StateOutline


def outline(program: Program) -> list[StateOutline]:
    return [
        StateOutline(
            name,
            start=name == program.start,
            finish=state.finish,
            moves=[Move(trigger, handler.target) for trigger, handler in state.handlers.items()],
        )
        for name, state in program.states.items()
    ]


def mermaid(states: list[StateOutline]) -> str:
    """Handlers that stay put are listed inside their state."""
    # Numbered ids, because a state may have a dot in its name or be one of Mermaid's keywords.
    ids = {state.name: f"s{number}" for number, state in enumerate(states)}
    lines = [f'state "{name}" as {node}' for name, node in ids.items()]
    for state in states:
        node = ids[state.name]
        if state.start:
            lines.append(f"[*] --> {node}")
        for move in state.moves:
            if move.target is None:
                lines.append(f"{node} : @{move.trigger}")
            else:
                lines.append(f"{node} --> {ids[move.target]} : {move.trigger}")
        if state.finish:
            lines.append(f"{node} --> [*]")
    return "\n    ".join(["stateDiagram-v2", *lines]) + "\n"
