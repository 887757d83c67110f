"""A checked graph as runnable code.

A block compiles to a flat list of instructions. The language has no loops, and a call that waits
stands only at the head of a statement, so nothing is ever half evaluated when a step pauses: the
block, the number of the next instruction and the payload are all that it needs to go on. Those
numbers are stored, so a change to how statements are numbered is a change of the stored format.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Final, Literal, NamedTuple

from foldbox.processors.language import syntax as s
from foldbox.processors.language.expressions import expression, immediate
from foldbox.processors.language.requests import outside_call, request
from foldbox.processors.language.run import Run
from foldbox.processors.language.values import ScriptError, Value, copy, stored
from foldbox.schemas.language import Continuation

# An instruction gives how many of those after it to skip, or WAIT.
Instruction = Callable[[Run], int]
Phase = Literal["handler", "leave", "enter"]
WAIT: Final = -1


class Block:
    __slots__ = ("cost", "instructions", "offsets")

    def __init__(self, statements: list[s.Statement]) -> None:
        compiled = _instructions(statements)
        self.offsets = [at for at, _ in compiled]
        self.instructions = [instruction for _, instruction in compiled]
        self.cost = sum(1 for statement in statements for _ in statement.walk())

    def execute(self, run: Run, number: int = 0) -> int:
        """Run from an instruction on. Gives 0 at the end, or the instruction to go on from."""
        instructions, end = self.instructions, len(self.instructions)
        try:
            run.spend(self.cost)
            while number < end:
                skip = instructions[number](run)
                if skip == WAIT:
                    return number + 1
                number += 1 + skip
        except ScriptError as error:
            error.at = self.offsets[min(number, end - 1)]
            raise
        return 0


class Handler(NamedTuple):
    body: Block | None
    target: str | None


class State(NamedTuple):
    finish: bool
    enter: Block | None
    leave: Block | None
    handlers: dict[str, Handler]


class Program:
    """Each method runs a step, and gives a continuation if the step stops to wait for a call."""

    def __init__(self, source: str, states: list[s.State]) -> None:
        self.source = source
        self.start = next(state.name.text for state in states if state.flagged("start"))
        self.states = {state.name.text: _state(state) for state in states}
        self._writes_payload = any(
            isinstance(node, s.Assign) and s.is_word(s.root_of(node.target)[0], "trigger")
            for state in states
            for node in state.nodes()
        )

    def launch(self, run: Run) -> Continuation | None:
        run.move(self.start)
        return self.reenter(run)

    def reenter(self, run: Run) -> Continuation | None:
        run.payload = {}
        return self._enter(run, None, 0)

    def handle(self, run: Run, trigger: str, payload: Value) -> Continuation | None:
        """The current state must have a handler for the trigger."""
        run.payload = copy(payload, 0, run) if self._writes_payload else payload
        return self._handle(run, trigger, 0)

    def resume(self, run: Run, paused: Continuation, answer: Value) -> Continuation | None:
        run.payload, run.answer = copy(paused.payload, 0, run), answer
        if paused.trigger is None or paused.block == "enter":
            return self._enter(run, paused.trigger, paused.instruction)
        proceed = self._handle if paused.block == "handler" else self._leave
        return proceed(run, paused.trigger, paused.instruction)

    def _handle(self, run: Run, trigger: str, number: int) -> Continuation | None:
        body, target = self.states[run.state].handlers[trigger]
        if body and (number := body.execute(run, number)):
            return _pause(run, trigger, "handler", number)
        return None if target is None else self._leave(run, trigger, 0)

    def _leave(self, run: Run, trigger: str, number: int) -> Continuation | None:
        state = self.states[run.state]
        if state.leave and not run.left and (number := state.leave.execute(run, number)):
            return _pause(run, trigger, "leave", number)
        run.move(state.handlers[trigger].target or run.state, trigger)
        return self._enter(run, trigger, 0)

    def _enter(self, run: Run, trigger: str | None, number: int) -> Continuation | None:
        hooks = self.states[run.state].enter
        if hooks and (number := hooks.execute(run, number)):
            return _pause(run, trigger, "enter", number)
        return None


def _pause(run: Run, trigger: str | None, block: Phase, number: int) -> Continuation:
    return Continuation(trigger, stored(run.payload), block, number)


def _state(state: s.State) -> State:
    handlers = {
        each.trigger.text: Handler(_block(each.body), each.target.text if each.target else None)
        for each in state.handlers
        if not state.flagged("finish")
    }
    return State(state.flagged("finish"), _block(state.enter), _block(state.leave), handlers)


def _block(statements: list[s.Statement]) -> Block | None:
    return Block(statements) if statements else None


def _instructions(statements: list[s.Statement]) -> list[tuple[int, Instruction]]:
    compiled: list[tuple[int, Instruction]] = []
    for statement in statements:
        if isinstance(statement, s.Conditional):
            body = _instructions(statement.body)
            compiled += [(statement.at, _branch(statement.condition, len(body))), *body]
        else:
            compiled += [(statement.at, instruction) for instruction in _evaluate(statement)]
    return compiled


def _branch(node: s.Node, length: int) -> Instruction:
    condition = expression(node)
    return lambda run: 0 if condition(run) is True else length


def _evaluate(statement: s.Evaluate) -> Iterator[Instruction]:
    call = outside_call(statement)
    instruction = _call(call, statement) if call else _effect(statement.expression)
    if statement.detached and isinstance(statement.expression, s.Action):
        instruction = _forgiving(instruction, statement.expression.name, statement.at)
    yield instruction
    if call and call is not statement.expression:
        yield _effect(statement.expression)


def _effect(node: s.Node) -> Instruction:
    code = immediate(node, kept=False) if isinstance(node, s.Action) else expression(node)

    def instruction(run: Run) -> int:
        code(run)
        return 0

    return instruction


def _call(call: s.Action, statement: s.Evaluate) -> Instruction:
    build, detached = request(call, statement.options), statement.detached

    def instruction(run: Run) -> int:
        run.call(build(run), at=statement.at, detached=detached)
        return 0 if detached else WAIT

    return instruction


def _forgiving(attempt: Instruction, action: str, at: int) -> Instruction:
    def instruction(run: Run) -> int:
        try:
            return attempt(run)
        except ScriptError as error:
            run.spend(0)  # running out of steps is not forgiven
            error.at = at
            run.report(action, error)
            return 0

    return instruction
