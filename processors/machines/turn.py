"""A turn: a machine takes one event, runs until it has nothing more to do, and is saved.

What comes next, in this order:

1. While a step waits for a call, nothing; unless a due tick has a handler that moves the machine.
   Then the wait is abandoned, and that timer's triggers go first.
2. The machine's own queued triggers. So a cascade ends before anything from outside is seen.
3. The inbox, where outside triggers wait. Each starts a turn of its own, with fresh limits.
4. Due ticks.

An error fails the machine and undoes nothing. A failed machine keeps its timers, queue and inbox,
at a standstill, for `machine.resume`. Only data too large to store is lost: `ctx` then stays as the
turn found it.

A child's launch is a reflex, and so is a turn begun by a signal from one: no caller, timer or call
slows such turns down. They draw on the machine's one allowance of children, and a child's allowance
is a part of its parent's, so a loop of them ends, within one machine or down the generations.
"""

from collections.abc import Callable

from msgspec import Raw

from foldbox.processors import language
from foldbox.processors.language.run import Run
from foldbox.processors.language.values import ScriptError, Value, stored
from foldbox.processors.machines import actions, graphs, storage, timers, trail
from foldbox.processors.step import Step
from foldbox.schemas import limits
from foldbox.schemas.calls import Call, Failure, Request, call_name
from foldbox.schemas.codec import encode
from foldbox.schemas.errors import Rejected
from foldbox.schemas.history import Move
from foldbox.schemas.language import Continuation
from foldbox.schemas.machines import ChildLaunch, Fault, Machine, Status, Wait

FAILED, LATE, DROPPED = actions.CALL_TRIGGERS
_ANSWER_SHARES = 100


class Turn(Run):
    __slots__ = (
        "actor",
        "allowance",
        "children",
        "machine",
        "moves",
        "place",
        "program",
        "reflex",
        "step",
    )

    def __init__(
        self, step: Step, machine: Machine, actor: str | None = None, *, reflex: bool = False
    ) -> None:
        self.step, self.machine, self.actor, self.reflex = step, machine, actor, reflex
        self.program = graphs.program_of(step, machine)
        self.key, self.now, self.state, self.ctx = step.key, step.now, machine.state, machine.ctx
        self.steps, self.irregular, self.left = limits.script_steps_max, False, machine.left
        self.place: storage.Place | None = machine.state, machine.status
        self.children: list[ChildLaunch] = []
        self.moves: list[Move] = []
        self.allowance = limits.launch_chain_max - (machine.reflex_children if reflex else 0)

    def handles(self, trigger: str) -> bool:
        return trigger in self.program.states[self.state].handlers

    def handle(self, trigger: str, payload: Value) -> None:
        if trigger in self.program.states[self.state].handlers:
            self.attempt(self.program.handle, trigger, payload)
        elif trigger == FAILED:
            self.fail(f"{payload['action']} failed: {payload['message']}")
        elif trigger == LATE:
            self.warn(unheard(payload))

    def attempt(self, code: Callable[..., Continuation | None], *arguments: Value) -> None:
        """Run one step, or the rest of one."""
        try:
            self.conclude(code(self, *arguments))
        except ScriptError as error:
            self.fail(str(error), error.at)
        if self.irregular:
            self.ctx, self.irregular = stored(self.ctx), False

    def conclude(self, paused: Continuation | None) -> None:
        if paused is not None:
            self.machine.wait = Wait(self.machine.calls[-1], paused)
            return
        self.left = False
        if self.program.states[self.state].finish:
            self.end("finished")

    def cut_short(self) -> None:
        """Give up the step that is waiting."""
        self.left |= self.machine.wait is not None and self.machine.wait.step.block == "leave"
        self.machine.wait = None

    def complete(self) -> None:
        """Handle whatever can be handled now, and save."""
        machine = self.machine
        if machine.queue or machine.ticks:
            self._cascade()
        self._save()

    def _cascade(self) -> None:
        machine, handled = self.machine, 0
        while machine.status == "active" and (event := self._next()):
            if (handled := handled + 1) > limits.cascade_steps_max:
                machine.queue, machine.ticks = [], []
                self.fail(f"one trigger led to more than {limits.cascade_steps_max} others")
            else:
                self.handle(*event)

    def _next(self) -> tuple[str, Value] | None:
        machine = self.machine
        if machine.wait and not self._interrupt():
            return None
        if machine.queue:
            return machine.queue.pop(0)
        return (machine.ticks.pop(0), {}) if machine.ticks and not machine.inbox else None

    def _interrupt(self) -> bool:
        machine, handlers = self.machine, self.program.states[self.state].handlers
        for tick in machine.ticks:
            if tick in handlers and handlers[tick].target is not None:
                urgent = timers.triggers_of(timers.name_in(tick))
                machine.queue[:0] = [(each, {}) for each in machine.ticks if each in urgent]
                machine.ticks = [each for each in machine.ticks if each not in urgent]
                self.cut_short()
                return True
        return False

    def _save(self) -> None:
        step, machine = self.step, self.machine
        machine.state, machine.left = self.state, self.left
        ctx = encode(self.ctx)
        machine.ctx = Raw(ctx)  # measured here, so it need not be encoded again
        if len(ctx) > limits.ctx_bytes_max:
            self._overflow(f"ctx grew to {len(ctx)} bytes, and the limit is {limits.ctx_bytes_max}")
        elif (machine.queue or machine.wait) and len(encode(machine)) > limits.machine_bytes_max:
            self._overflow("the payloads that the machine is holding are too large to store")
        if self.children:
            self._share_allowance()
        self._leave_trail()
        step.put(machine)
        machine.ctx = self.ctx
        if self.place != (place := (machine.state, machine.status)):
            storage.relocate(step, machine, self.place, place)
        for child in self.children:
            step.send(child)

    def _share_allowance(self) -> None:
        left, count = self.allowance, len(self.children)
        if not self.reflex:
            kept, share = limits.launch_chain_max, left // count
        elif self.place is None:  # its own launch
            kept = share = left // (count + 1)
        else:  # one of a long row of answers, perhaps, so it gives little and keeps all
            kept, share = left, left // count // _ANSWER_SHARES
        self.machine.reflex_children = limits.launch_chain_max - kept
        for child in self.children:
            child.allowance = share

    def _leave_trail(self) -> None:
        moves, status = self.moves, self.machine.status
        if moves and status == "finished":
            moves[-1].status = status
        elif status != (moves[-1].status if moves else self.place and self.place[1]):
            moves.append(Move(self.state, self.state, status, None))
        if moves:
            trail.add(self.step, self.machine, moves)

    def _overflow(self, message: str) -> None:
        machine, saved = self.machine, self.step.get(Machine)
        if saved is None:
            raise Rejected("too_large", message)
        if machine.wait and machine.wait.call not in saved.calls:
            storage.drop_call(self.step, machine, machine.wait.call)
        machine.ctx = self.ctx = saved.ctx
        machine.queue, machine.wait = [], None
        if machine.error is None:
            self.fail(message)
        storage.plan_expiry(self.step, machine)

    def end(self, status: Status) -> None:
        self.machine.status, self.machine.since = status, self.now
        storage.wind_up(self.step, self.machine)
        storage.plan_expiry(self.step, self.machine)

    def fail(self, message: str, at: int | None = None) -> None:
        self.machine.status, self.machine.since = "failed", self.now
        self.machine.error = self._fault(message, at)
        timers.disarm_all(self.step, self.machine)

    def warn(self, message: str, at: int | None = None) -> None:
        self.machine.warning = self._fault(message, at)

    def _fault(self, message: str, at: int | None) -> Fault:
        message = stored(message[: limits.message_chars_max])
        if at is None:
            return Fault(message, self.now)
        return Fault(message, self.now, *language.position(self.program.source, at))

    def start_call(self, call: Call) -> str:
        self.step.serial += 1
        self.step.shared.put(call, name := call_name(call.request, self.step.serial))
        self.step.urgent = True
        self.machine.calls.append(name)
        return name

    # What compiled code asks of its host.

    def move(self, state: str, trigger: str | None = None) -> None:
        self.moves.append(Move(self.state or None, state, self.machine.status, trigger))
        self.state, self.left, self.machine.since = state, False, self.now

    def act(self, action: str, arguments: list[Value], *, kept: bool) -> Value:
        return actions.perform(self, action, arguments, kept=kept)

    def call(self, request: Request, *, at: int, detached: bool) -> None:
        if len(self.machine.calls) >= limits.machine_calls_max:
            raise ScriptError(f"{limits.machine_calls_max} calls are unanswered already")
        actions.check_size(self, request, "the call")
        self.start_call(Call(self.key, request, self.step.unique(), self.now, at, detached))

    def report(self, action: str, error: ScriptError) -> None:
        self.warn(f"{action} failed: {error}", error.at)
        self.machine.queue.append((DROPPED, failure_payload(action, Failure(stored(str(error))))))


def failure_payload(action: str, failure: Failure, key: str | None = None) -> dict[str, Value]:
    return {
        "action": action,
        "idempotencyKey": key,
        "message": failure.message,
        "status": failure.status,
        "body": failure.body,
    }


def unheard(late: dict[str, Value]) -> str:
    return f"{late['action']} succeeded late ({late['idempotencyKey']}), and nothing handled {LATE}"
