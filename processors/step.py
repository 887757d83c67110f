"""The seam between a fold and the engine.

A fold is a function `(step, command) -> Verdict`. The step is all that it may touch: the key's
rows, the log's clock, and ways to ask for later work. A reader is `(view, query) -> answer`.

What always holds:

- Everything a step offers is a row underneath, so a verdict that halts undoes all of it: rows,
  timers, sweeps, messages and memos. A fold may therefore reject at any point, by raising.
- Nothing here depends on batches, checkpoints, caches or the worker. Nor may a fold.
- A step is bounded. Work that grows with the data goes through `later`, a piece at a time.
"""

import hashlib

from msgspec import Raw
from msgspec.structs import replace

from foldbox.processors.registry import FOLDS
from foldbox.processors.rows import Rows, Storage
from foldbox.processors.timers import Timers
from foldbox.schemas import names
from foldbox.schemas.base import Command, Internal, Verdict
from foldbox.schemas.codec import Unreadable, encode
from foldbox.schemas.errors import Rejected
from foldbox.schemas.keys import Erased
from foldbox.schemas.results import refusal
from foldbox.schemas.system import Job, Jobs, Letter, Outbox, Progress, Timer


class View(Rows):
    """The live rows of one key at the log's time `now`. `shared` has the partition's own."""

    __slots__ = ("erasures", "key", "now", "partition", "partitions", "shared")

    def __init__(
        self, storage: Storage, key: str, now: int, partition: int = 0, partitions: int = 1
    ) -> None:
        self.partition, self.partitions = partition, partitions
        self.shared = Rows(storage, "!")
        self.key = key
        self.now = now
        self.erasures = True
        """False only if no key of the partition has been erased, which spares a read for each."""
        super().__init__(storage, self.prefix_of(key))

    @property
    def generation(self) -> int:
        """How many times the key has been erased."""
        return int(self.prefix.split(" ")[1]) if self.erasures else 0

    def of(self, key: str) -> "View":
        """Another key of this partition, for surveys. A fold keeps to its own."""
        return View(self.storage, key, self.now, self.partition, self.partitions)

    def prefix_of(self, key: str) -> str:
        name = names.part(key)
        erased = self.erasures and self.shared.get(Erased, name)
        return f"{name} {erased.generation if erased else 0} "


class Step(View):
    """What a fold works through. One serves a whole partition, moving from key to key."""

    __slots__ = (
        "after_verdict",
        "awake",
        "busy",
        "debt",
        "item",
        "mailed",
        "offset",
        "prefixes",
        "salt",
        "serial",
        "timers",
        "unprompted",
        "unrepeatable",
        "urgent",
    )

    def __init__(self, storage: Storage, partition: int, progress: Progress) -> None:
        super().__init__(storage, "", progress.clock, partition, progress.partitions)
        self.salt = progress.salt
        self.offset, self.item = progress.offset, progress.item
        self.serial, self.debt = progress.serial, progress.debt
        self.after_verdict: list[Command | Unreadable] = []
        """Commands to fold straight after this one, even if its verdict undoes it."""
        self.unprompted: str | None = None
        """The op of the timer or sweep that is being folded, which no record in the log holds."""
        self.unrepeatable = False
        """Set it when a verdict rests on users' code: answers then wait for the checkpoint."""
        self.urgent = False
        """Set it when something outside, such as a call, is waiting for the next checkpoint."""

        # Hints that spare the engine from reading rows. They may err, on the side of looking.
        self.prefixes: dict[str, str] = {}
        self.timers = Timers(self.shared)
        self.busy = self.mailed = True
        self.awake: set[str] = set()  # tables with no resting retention rule
        self.erasures = bool(self.shared.scan(Erased, limit=1))

    @property
    def position(self) -> str:
        return f"{self.partition}:{self.offset}"

    def apply(self, command: Command) -> Verdict:
        """Fold a command under this key as part of the step. If it halts, it alone is undone."""
        mark, prefix = len(self.storage.undo), self.prefix
        try:
            verdict = FOLDS[type(command)](self, command)
        except Rejected as error:
            verdict = refusal(error)
        if verdict.halts:
            self.storage.roll_back(mark)
            self.prefix = prefix  # an erasure may have been undone
        return verdict

    def unique(self) -> str:
        """32 hex digits that no caller can guess, no other call gives, and a replay gives again."""
        self.serial += 1
        return hashlib.blake2b(f"{self.salt} {self.serial}".encode(), digest_size=16).hexdigest()

    def schedule(self, due: int, command: Internal) -> str:
        """Fold `command` once the clock reaches `due`, at the soonest in the next millisecond.

        Timers fire by due time, then in the order set. Returns a handle for `cancel`.
        """
        due = max(due, self.now + 1)
        self.serial += 1
        handle = (
            f"{names.number(due)} {names.number(self.serial)} {names.part(command.key)}".strip()
        )
        self.timers.add(handle, Timer(due, self._sealed(command)))
        return handle

    def cancel(self, handle: str) -> None:
        self.shared.delete(Timer, handle)

    def later(self, command: Internal) -> None:
        """Queue the next piece of a sweep. It should touch about `limits.sweep_rows_max` rows."""
        jobs = self.shared.get(Jobs) or Jobs()
        self.shared.put(Job(self._sealed(command)), names.number(jobs.tail))
        jobs.tail += 1
        self.shared.put(jobs)
        self.busy = True

    def send(self, command: Command) -> None:
        """Have `command` folded under its own key, once, and in the order sent."""
        self.post(names.partition_of(command.key, self.partitions), command)

    def broadcast(self, command: Internal) -> None:
        """Have every partition fold a keyless `command`: this one now, and the others in order."""
        for target in range(self.partitions):
            if target != self.partition:
                self.post(target, command)
        FOLDS[type(command)](self, command)

    def post(self, target: int, command: Command) -> None:
        name = names.number(target)
        outbox = self.shared.get(Outbox, name) or Outbox(target)
        outbox.sent += 1
        self.shared.put(Letter(Raw(encode(command))), f"{name} {names.number(outbox.sent)}")
        self.shared.put(outbox, name)
        self.mailed = True

    def _sealed(self, command: Internal) -> Raw:
        """Tie a command for this key to this generation, so that an erasure calls it off."""
        if command.key and command.key == self.key:
            command = replace(command, generation=self.generation)
        return Raw(encode(command))
