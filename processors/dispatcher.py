"""Takes each command to its fold, and does what is the same for all of them.

- A command whose key lives elsewhere is forwarded, never folded here.
- A command with an `id` is folded once. It gets a result record, and so does any rejected one.
- What cannot be read, or meets a bug, changes nothing and is parked with its bytes and place.
- Only trouble with the worker itself, which another try may not meet, escapes as an exception.
"""

import logging
import traceback
import zlib
from typing import Final

from msgspec import Raw

from foldbox.processors import dead_letters, memos, requests, tables  # noqa: F401
from foldbox.processors.registry import FOLDS, folds
from foldbox.processors.step import Step
from foldbox.schemas import limits, names
from foldbox.schemas.base import APPLIED, NO_CHANGE, Command, Internal, Verdict, op_of
from foldbox.schemas.codec import Unreadable, decode_item, encode
from foldbox.schemas.dead_letters import DeadLetterReplay, Retry
from foldbox.schemas.errors import Rejected, StoreError
from foldbox.schemas.results import Receipt, encode_result, encode_verdict, refusal, too_large
from foldbox.schemas.system import Announce, DeadLetter, Job, Jobs, Skipped, Tick

logger = logging.getLogger(__name__)

_PREFIXES_MAX: Final = 4096
_APPLIED, _NO_CHANGE = encode(APPLIED), encode(NO_CHANGE)


class Dispatcher:
    """Folds one partition's commands. Its host drains `results` and `dead_letters`."""

    def __init__(self, step: Step) -> None:
        self.step = step
        self.results: list[tuple[str | None, bytes]] = []
        self.dead_letters: list[DeadLetter] = []
        self.rejections = 0

    def run(self, command: Command | Unreadable, wanted: bool = False) -> bytes | None:
        """Fold one command. The result is returned if it is `wanted` or has been published."""
        step, serial = self.step, self.step.serial
        step.storage.undo.clear()  # its length is what this command owes the sweeps
        if isinstance(command, Unreadable):
            return self._park(command)
        result: bytes | None
        try:
            prefix = step.prefixes.get(command.key) or self._locate(command.key)
            if prefix is None:
                step.send(command)
                return None
            step.key, step.prefix = command.key, prefix
            if command.id is not None:
                result = requests.once(step, command, command.id, self._decide)
                self._publish(command, result)
            else:
                verdict = FOLDS[type(command)](step, command)
                quiet = (verdict is APPLIED or verdict is NO_CHANGE) and not wanted
                result = None if quiet else self._conclude(command, verdict, wanted)
        except Rejected as error:
            result = self._conclude(command, refusal(error), wanted)
        except (StoreError, MemoryError):
            raise
        except Exception as bug:
            step.serial = serial
            return self._park_bug(command, bug)
        if step.after_verdict:
            self._follow_up()
        return result

    def fire_timer(self) -> bool:
        """Fold the next timer, if it is due."""
        timer = self.step.timers.take(self.step.now)
        if timer:
            self._run_own(timer.command)
        return timer is not None

    def has_jobs(self) -> bool:
        step = self.step
        step.busy = step.busy and step.shared.has(Jobs)
        return step.busy

    def run_job(self) -> None:
        """Fold the piece of a sweep that has waited longest."""
        shared = self.step.shared
        jobs = shared.get(Jobs)
        assert jobs is not None
        job = shared.get(Job, name := names.number(jobs.head))
        assert job is not None
        shared.delete(Job, name)
        jobs.head += 1
        if jobs.head < jobs.tail:
            shared.put(jobs)
        else:
            shared.delete(Jobs)
        self._run_own(job.command)

    def _run_own(self, data: Raw) -> None:
        command = decode_item(bytes(data))
        self.step.unprompted = op_of(type(command)) if isinstance(command, Command) else ""
        self.run(command)
        self.step.unprompted = None
        if isinstance(command, Internal) and command.shows and command.key:
            self.step.key = command.key
            memos.note_unprompted(self.step)

    def _locate(self, key: str) -> str | None:
        """The prefix of a key's rows, or None if it lives in another partition."""
        step = self.step
        if key and names.partition_of(key, step.partitions) != step.partition:
            return None
        if len(step.prefixes) >= _PREFIXES_MAX:
            step.prefixes.clear()
        prefix = step.prefixes[key] = step.prefix_of(key)
        return prefix

    def _decide(self, command: Command) -> bytes:
        return self._settle(self.step.apply(command))

    def _conclude(self, command: Command, verdict: Verdict, wanted: bool) -> bytes | None:
        rejections, data = self.rejections, self._settle(verdict)
        if self.rejections == rejections:
            return self._result(command, data) if wanted else None
        self._publish(command, result := self._result(command, data))
        return result

    def _settle(self, verdict: Verdict) -> bytes:
        """Encode a verdict, undoing the command if it halts or is too large to publish."""
        if verdict is APPLIED or verdict is NO_CHANGE:
            return _APPLIED if verdict is APPLIED else _NO_CHANGE
        data = encode_verdict(verdict)
        if len(data) > limits.result_bytes_max:
            return self._settle(refusal(too_large(data)))
        if verdict.halts:
            self._undo()
            self.rejections += verdict.outcome == "rejected"
        return data

    def _undo(self) -> None:
        step = self.step
        step.storage.roll_back(0)
        step.prefix = step.prefix_of(step.key)  # an erasure may have been undone

    def _result(self, command: Command | Unreadable, verdict: bytes) -> bytes:
        step = self.step
        return encode_result(Receipt(command.id, command.key, step.position, step.now), verdict)

    def _publish(self, command: Command, result: bytes) -> None:
        if command.broadcasts and self.step.partitions > 1:
            # A partition's messages to itself go last, so this arrives after the broadcast has.
            self.step.post(self.step.partition, Announce(command.key, Raw(result)))
        else:
            self.results.append((command.key, result))

    def _follow_up(self) -> None:
        commands, self.step.after_verdict = self.step.after_verdict, []
        for command in commands:
            if isinstance(command, Announce):
                self.results.append((command.about, bytes(command.result)))
            else:
                self.run(command)

    def _park_bug(self, command: Command, bug: Exception) -> bytes:
        logger.exception("the command at %s met a bug, and is parked", self.step.position)
        self._undo()
        self.step.after_verdict.clear()
        cause = traceback.format_exception_only(bug)[-1].strip()
        return self.skip(command, f"a bug in Foldbox stopped this command: {cause}")

    def skip(self, command: Command, message: str) -> bytes:
        """Park a command for a bug, instead of folding it."""
        error = Rejected("internal_error", message)
        data = dead_letters.carried(command).data if isinstance(command, Retry) else encode(command)
        return self._park(Unreadable(data, error, command.key, command.id), command)

    def _park(self, unreadable: Unreadable, command: Command | None = None) -> bytes:
        step, (_, error, key, _) = self.step, unreadable
        name = dead_letters.new_name(step)
        skipped = Skipped(error.code, unprompted=step.unprompted is not None)
        if command:
            skipped.op, skipped.checksum = op_of(type(command)), zlib.crc32(encode(command))
        step.shared.put(skipped, name)
        step.unrepeatable = True  # another release, or another try, might have folded it
        if not isinstance(command, DeadLetterReplay):  # whose letter is still parked
            self.dead_letters.append(letter := self._letter(unreadable))
            dead_letters.keep(step, letter, name)
        self.rejections += 1
        result = self._result(unreadable, encode(refusal(error)))
        self.results.append((key, result))
        return result

    def _letter(self, unreadable: Unreadable) -> DeadLetter:
        step, (data, error, key, _) = self.step, unreadable
        return DeadLetter(
            partition=step.partition,
            offset=step.offset,
            item=step.item,
            time=step.now,
            code=error.code,
            message=error.message,
            data=data[: limits.parked_bytes_max],
            size=len(data),
            key=key,
        )


@folds(Tick)
def tick(step: Step, _: Tick) -> Verdict:
    if step.shared.has(Jobs):
        step.debt += limits.sweep_every_writes * limits.sweep_steps_per_tick
    return APPLIED
