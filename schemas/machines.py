"""State machines: one to a key, each running one version of a graph."""

from typing import Annotated, Final, Literal

from msgspec import Meta, Struct, field

from foldbox.schemas import graphs, limits  # noqa: F401 (the catalog finds graphs through here)
from foldbox.schemas.base import Command, Internal, Key, Poll, Read, Row, Survey, Verdict, row
from foldbox.schemas.calls import Call
from foldbox.schemas.graphs import Version
from foldbox.schemas.language import Continuation
from foldbox.schemas.values import Json, Millis

Status = Literal["active", "finished", "failed", "aborted"]
LIVE: Final[tuple[Status, ...]] = ("active", "failed")
"""A machine with one of these may yet run, so it needs its graph."""

Name = Annotated[str, Meta(min_length=1, max_length=limits.script_name_chars_max)]
Age = Annotated[int, Meta(ge=0, le=limits.timer_ms_max)]


class MachineLaunch(Command, tag="machine.launch"):
    """Start a machine under this key, unless it has one. The version defaults to the current."""

    graph: Key
    version: Version | None = None
    ctx: dict[str, Json] = {}  # noqa: RUF012 (msgspec makes a new one each time)
    expire_ms: Age | None = None
    """Remove the machine this long after it has finished or been aborted."""


class MachineTrigger(Command, tag="machine.trigger"):
    """Have the machine handle a trigger, and all that follows from it."""

    trigger: Name
    payload: Json = None


class MachineAbort(Command, tag="machine.abort"):
    """End an active machine for good. Its data stays readable."""


class MachineRemove(Command, tag="machine.remove"):
    """Delete a machine that is not active, so that its key can launch another."""


class MachineExpire(Command, tag="machine.expire"):
    """Remove the machine once it has been finished or aborted for `age_ms`."""

    age_ms: Age


class MachineMigrate(Command, tag="machine.migrate"):
    """Move the machine to another version of its graph, by default the current. No hooks run."""

    version: Version | None = None
    state: Name | None = None
    """Where to stand in that version, if not in the state of the same name."""


class MachineResume(Command, tag="machine.resume"):
    """Make a failed machine active again. If a call failed it, that call is tried again."""

    reenter: bool = False
    """Run the state's enter hooks again instead."""


class Fault(Struct, frozen=True, omit_defaults=True):
    """What went wrong, when, and where in the graph's source."""

    message: str
    time: int
    line: int | None = None
    column: int | None = None


class Reached(Verdict, kw_only=True, frozen=True, omit_defaults=True):
    """Where a command left the machine."""

    state: str
    status: Status
    version: int
    waiting: bool
    """A step has paused for an outside call."""
    queued: bool
    """The trigger has not been handled yet: it is in the inbox."""
    message: str | None = None
    """Why nothing changed, or why the machine failed."""


class Parent(Struct, frozen=True):
    key: str
    instance: str
    label: str


class ChildLaunch(Internal, tag="machine.child"):
    parent: Parent
    graph: str
    version: int
    ctx: dict[str, Json]
    expire_ms: int | None
    allowance: int
    """How many more machines this launch may lead to."""


class MachineSignal(Internal, tag="machine.signal"):
    """A trigger from a child, for the one machine that created it."""

    instance: str
    trigger: str
    payload: Json
    reflex: bool = False
    """The child sent it on being launched, or on such a signal, and waited for nothing first."""


class MachineTick(Internal, tag="machine.tick"):
    timer: str


class MachineDrain(Internal, tag="machine.drain"):
    """Go on with a long inbox."""


class MachineExpired(Internal, tag="machine.expired"):
    pass


class MachineTimer(Struct, omit_defaults=True):
    due: int
    interval: int
    count: int = 0
    """The ticks still to come, or 0 for no limit."""
    expiry: float = 0
    handle: str = ""


class Wait(Struct, omit_defaults=True):
    """A paused step, and the name of the call that it waits for."""

    call: str
    step: Continuation
    retry: Call | None = None
    """The call itself, once its failure has failed the machine."""


@row("machines", "machine")
class Machine(Row):
    graph: str
    version: int
    state: str
    status: Status
    ctx: Json
    since: int
    """When its state or its status was last set."""
    instance: str
    """Tells it from other machines that have had this key."""
    digest: str
    """Of the graph's source."""
    error: Fault | None = None
    warning: Fault | None = None
    """The latest trouble that did not stop it."""
    parent: Parent | None = None
    timers: dict[str, MachineTimer] = {}  # noqa: RUF012
    ticks: list[str] = []  # noqa: RUF012
    """Timers' triggers that are due and not yet handled."""
    queue: list[tuple[str, Json]] = []  # noqa: RUF012
    """Its own triggers, which go before the inbox."""
    inbox: tuple[int, int] | None = None
    """It has the `Queued` rows from the first number up to, but without, the second."""
    wait: Wait | None = None
    calls: list[str] = []  # noqa: RUF012
    left: bool = False
    """The leave hooks were cut short, so the move that follows does not start them again."""
    expire_ms: int | None = None
    expiry: str | None = None
    """The handle of the timer that will remove it."""
    turns: int = 0
    """How many turns have moved it."""
    reflex_children: int = 0
    """How much of the full allowance of children its reflexes can no longer use."""


@row("machines", "queued")
class Queued(Row):
    """A trigger in a machine's inbox."""

    trigger: str
    payload: Json
    actor: str | None = None
    reflex: bool = False


@row("system", "machine")
class MachineIndex(Row):
    """Named by a machine's graph, state, status and key."""


class MachineState(Struct, omit_defaults=True):
    graph: str
    version: int
    state: str
    status: Status
    ctx: dict[str, Json]
    error: Fault | None = None


class PendingCall(Struct):
    action: str
    idempotency_key: str
    since: int
    awaited: bool


class MachineDetails(Struct):
    graph: str
    version: int
    state: str
    status: Status
    ctx: dict[str, Json]
    since: int
    error: Fault | None
    warning: Fault | None
    parent: str | None
    triggers: list[str]
    """Those that a caller may send and the state has a handler for."""
    timers: dict[str, int]
    """When each is next due."""
    calls: list[PendingCall]
    queued: int
    expire_ms: int | None


class MachineSummary(Struct):
    key: str
    graph: str
    version: int
    state: str
    status: Status
    since: int


class MachineGet(Read[MachineState]):
    """A machine's state and data."""

    path = "/v1/machines/{key}"


class MachineWait(Poll[MachineState]):
    """A machine, as soon as it is in one of `states` or is not active, or else after `wait_ms`."""

    path = "/v1/machines/{key}/wait"
    row = Machine

    states: list[str] = field(default_factory=list)

    def is_over(self, answer: MachineState | None) -> bool:
        return answer is not None and (answer.status != "active" or answer.state in self.states)


class MachineInspect(Read[MachineDetails]):
    """A machine with its timers, its pending calls and the length of its inbox."""

    path = "/v1/machines/{key}/details"


class MachineSearch(Survey):
    """The machines that match every filter given, by graph, state, status and key.

    A page may be short, or empty, and still have a `next`.
    """

    path = "/v1/search/machines"
    field = "machines"

    graph: Key | None = None
    version: Version | None = None
    state: Name | None = None
    status: Status | None = None
    before: Millis | None = None
    """Only those whose `since` is earlier. Not an age: an idle partition's clock stands still."""
