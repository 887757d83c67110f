"""Decides when each of a partition's calls is tried, and logs how it ended.

- The rows are the queue. They are named by lane, one lane for each destination, and each lane is
  read in order, a page at a time, from the last checkpoint. So memory does not grow with the
  backlog, and a slow destination's backlog is never in another's way.
- A call that has been taken from its lane is held by name alone. Its row is read again for each
  attempt, and one that has gone ends the call.
- A lane is forgotten only when all its rows have been taken and their answers folded. So within
  one tenure no call is taken twice.
- Nothing here is stored. The next tenure starts every unanswered call from its first attempt.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Final, Protocol

from foldbox.processors.rows import LAST
from foldbox.schemas import codec, limits
from foldbox.schemas.calls import Call, CallAnswer, Failure, Request, lane_in
from foldbox.schemas.values import Json
from foldbox.streams.calls.attempts import Attempt, CallFailed, NotSetUp
from foldbox.streams.calls.clock import Clock
from foldbox.streams.calls.settings import Calls
from foldbox.streams.log import Checkpoint
from foldbox.streams.tenure import Tenure
from foldbox.streams.waiting import Pulse

logger = logging.getLogger(__name__)

LANES_MAX: Final = 1024
SENDING_MAX: Final = 256  # shared evenly among the lanes, as is the next
HELD_MAX: Final = 10_000
PAUSE_SECONDS_MAX: Final = 3600.0
GRACE_SECONDS: Final = 60.0

_PAGE_ROWS: Final = 256
_UNLOGGED_BYTES_MAX: Final = 4 << 20
_ADDRESS: Final = f"{Call.letter}!{Call.kind} "


class Sends(Protocol):
    async def send(self, request: Request, attempt: Attempt) -> Json:
        """Make one attempt. Raises `CallFailed`."""


@dataclass(eq=False, slots=True)
class _Lane:
    name: str
    cursor: str
    """Every row up to this name has been taken."""
    unread: bool = True
    due: deque[tuple[str, int]] = field(default_factory=deque)
    """Calls that wait for their turn, each with the number of its attempt."""
    held: int = 0
    """Calls that are due, being sent, pausing, or answered but not yet folded."""
    sending: int = 0


async def make_calls(settings: Calls, tenure: Tenure) -> None:
    """With its settings bound, a `Service`."""
    if settings.concurrency:
        from foldbox.streams.calls.sender import Sender

        sender = Sender(settings)
        try:
            await Runner(tenure, sender, settings.concurrency, Clock()).run()
        finally:
            await sender.close()


class Runner:
    def __init__(self, tenure: Tenure, sender: Sends, concurrency: int, clock: Clock) -> None:
        self._tenure, self._sender, self._clock = tenure, sender, clock
        self._concurrency = concurrency
        self._began, self._serial = tenure.log.now(), -1
        self._lanes: dict[str, _Lane] = {}
        self._stirred: dict[_Lane, None] = {}
        """The lanes that may be able to start something, in order."""
        self._explored: str | None = ""
        """Beyond this name there may be lanes that are not known. None once all are."""
        self._overlooked = False
        self._pauses: dict[str, Callable[[], None]] = {}
        self._answers: list[tuple[_Lane, bytes]] = []
        self._unlogged_bytes = 0
        self._work, self._answered = Pulse(), Pulse()
        self._stopping = False
        tenure.tally.others.setdefault("calls_failed", 0)

    @property
    def sending(self) -> int:
        return sum(lane.sending for lane in self._lanes.values())

    @property
    def is_busy(self) -> bool:
        """Whether there is work that waits for neither an attempt nor the clock."""
        return bool(self._stirred or self._unlogged_bytes or self._can_explore())

    async def run(self) -> None:
        self._tenure.listeners.append(self._notice)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._log_answers())
                await self._dispatch(tasks)
        finally:
            self._tenure.listeners.remove(self._notice)
            for cancel in self._pauses.values():
                cancel()

    async def _dispatch(self, tasks: asyncio.TaskGroup) -> None:
        try:
            while True:
                await self._work.until(self._has_work)
                self._explore()
                lanes, self._stirred = self._stirred, {}
                for lane in lanes:
                    self._advance(lane, tasks)
                await asyncio.sleep(0)
        finally:
            self._stopping = True

    def _has_work(self) -> bool:
        has_room = self._unlogged_bytes < _UNLOGGED_BYTES_MAX
        return has_room and bool(self._stirred or self._can_explore())

    # Finding calls.

    def _notice(self, checkpoint: Checkpoint) -> None:
        """Stir the lanes that a checkpoint has added to."""
        if checkpoint.progress.serial == self._serial:  # every call takes a serial number
            return
        self._serial, rows = checkpoint.progress.serial, checkpoint.rows
        added = [each[len(_ADDRESS) :] for each in rows if each.startswith(_ADDRESS) and rows[each]]
        firsts = {lane_in(name): name for name in sorted(added, reverse=True)}
        for lane, first in firsts.items():
            if known := self._lanes.get(lane):
                known.unread = True
                self._stir(known)
            elif len(self._lanes) >= LANES_MAX:
                self._overlooked = True
            elif self._explored is None and not self._overlooked:
                self._open(lane, _just_before(first))  # the store is slow to pass deleted rows
            else:
                self._open(lane, "")

    def _can_explore(self) -> bool:
        return (self._explored is not None or self._overlooked) and len(self._lanes) < LANES_MAX

    def _explore(self) -> None:
        """Look for lanes, with one seek for each: after a take-over, or if there were too many."""
        while self._can_explore():
            if self._explored is None:
                self._explored, self._overlooked = "", False
            found = self._tenure.checkpointed().scan(Call, after=self._explored, limit=1)
            if not found:
                self._explored = None
                continue
            lane = lane_in(first := found[0][0])
            self._explored = lane + LAST
            if lane not in self._lanes:
                self._open(lane, _just_before(first))

    def _open(self, name: str, cursor: str) -> None:
        self._lanes[name] = lane = _Lane(name, cursor)
        self._stir(lane)

    def _stir(self, lane: _Lane) -> None:
        if lane not in self._stirred:
            self._stirred[lane] = None
            self._work.beat()

    def _take_page(self, lane: _Lane) -> None:
        room = min(_PAGE_ROWS, HELD_MAX // len(self._lanes) - lane.held)
        if lane.unread and room > 0:
            page = self._tenure.checkpointed().scan(
                Call, lane.name, after=lane.cursor, limit=room, bytes_max=limits.page_bytes_max
            )
            lane.due += [(name, 1) for name, _ in page]
            lane.held += len(page)
            lane.cursor, lane.unread = page[-1][0] if page else lane.cursor, bool(page)

    # Making them.

    def _advance(self, lane: _Lane, tasks: asyncio.TaskGroup) -> None:
        if not lane.due:
            self._take_page(lane)
        most = min(self._concurrency, max(SENDING_MAX, self._concurrency) // len(self._lanes) or 1)
        while lane.due and lane.sending < most:
            lane.sending += 1
            tasks.create_task(self._attempt(lane, *lane.due.popleft()))
            if not lane.due and lane.unread:
                self._stir(lane)
        if not (lane.held or lane.unread):
            del self._lanes[lane.name]

    async def _attempt(self, lane: _Lane, name: str, number: int) -> None:
        if (call := self._tenure.partition.step.shared.get(Call, name)) is None:
            lane.held -= 1
        else:
            try:
                result = await self._send(call, number)
            except CallFailed as failure:
                self._fail(lane, name, call, number, failure)
            else:
                self._answer(lane, CallAnswer(name, result, key=call.key))
        lane.sending -= 1
        self._stir(lane)

    async def _send(self, call: Call, number: int) -> Json:
        attempt = Attempt(call.key, call.idempotency_key, number, call.time < self._began)
        timeout = call.request.policy.timeout
        try:
            async with self._clock.timeout(timeout / 1000):
                return await self._sender.send(call.request, attempt)
        except TimeoutError:
            raise CallFailed(f"there was no answer within {timeout} ms", retry=True) from None
        except asyncio.CancelledError:
            if self._stopping:
                raise
            raise CallFailed("the attempt was cancelled from within", retry=True) from None
        except CallFailed:
            raise
        except Exception as bug:  # it would stop every tenure in turn; its text may hold a secret
            raise CallFailed(f"the call met an unforeseen {type(bug).__name__}") from None

    def _fail(self, lane: _Lane, name: str, call: Call, number: int, failure: CallFailed) -> None:
        pause = self._pause_after(call, number, failure)
        if pause is not None:
            retry = partial(self._retry, lane, name, number + 1)
            self._pauses[name] = self._clock.after(pause, retry)
            return
        logger.warning("%s failed for %r: %r", call.request.action, call.key, failure.message)
        self._tenure.tally.others["calls_failed"] += 1
        reason = Failure(failure.message, failure.status, failure.body)
        self._answer(lane, CallAnswer(name, None, reason, key=call.key))

    def _pause_after(self, call: Call, number: int, failure: CallFailed) -> float | None:
        """The seconds until the next attempt, or None if there is to be none."""
        if isinstance(failure, NotSetUp) and call.time < self._began and number == 1:
            # A script that opens the folder, or an old worker during an upgrade, is soon gone.
            return max(0, GRACE_SECONDS - (self._tenure.log.now() - self._began) / 1000)
        policy = call.request.policy
        if not failure.retry or number > policy.retries:
            return None
        first = policy.backoff / 1000
        pause = max(first * 2.0 ** min(number - 1, 64), failure.retry_after)
        return min(pause, max(first, PAUSE_SECONDS_MAX))

    def _retry(self, lane: _Lane, name: str, number: int) -> None:
        del self._pauses[name]
        lane.due.append((name, number))
        self._stir(lane)

    # Logging their answers.

    def _answer(self, lane: _Lane, answer: CallAnswer) -> None:
        self._answers.append((lane, data := codec.encode(answer)))
        self._unlogged_bytes += len(data)
        self._answered.beat()

    async def _log_answers(self) -> None:
        while True:
            await self._answered.until(lambda: self._answers)
            answers, self._answers = self._answers, []
            await self._tenure.append([data for _, data in answers])
            for lane, data in answers:
                lane.held -= 1
                self._unlogged_bytes -= len(data)
                self._stir(lane)
            self._work.beat()


def _just_before(name: str) -> str:
    return f"{name[:-1]}{chr(ord(name[-1]) - 1)}{LAST}"
