"""Where each row goes when a store is laid out afresh, over any number of partitions.

A key's own rows go with the key. Each kind of `!` row says in `MOVES` how it travels:

- with the key that it is about;
- to every partition;
- merged from all the old partitions, and written at the end;
- or not at all, if it only describes the old logs or is made again from other rows.

Serial numbers in names are unique only within a partition. They are spread out, so that rows from
two old partitions keep their order and never meet.
"""

import secrets
from collections import Counter
from collections.abc import Callable
from typing import Any, Final

from msgspec.structs import replace

from foldbox.processors.sets import raise_highest_horizon
from foldbox.processors.step import Step
from foldbox.schemas.base import ROWS, Command, Internal, Row
from foldbox.schemas.boxes import BoxDeclare, BoxOps
from foldbox.schemas.calls import Call
from foldbox.schemas.codec import decode_item, encode
from foldbox.schemas.dead_letters import ParkedUnder
from foldbox.schemas.graphs import (
    GraphDigest,
    GraphHead,
    GraphSource,
    GraphSweep,
    GraphUsage,
    GraphUsed,
)
from foldbox.schemas.history import Imported
from foldbox.schemas.keys import Erased
from foldbox.schemas.machines import LIVE, Machine, MachineIndex
from foldbox.schemas.names import number, partition_of, text_of
from foldbox.schemas.records import ShaReuse
from foldbox.schemas.retention import Retention, RetentionPass, Rule, RuleSet
from foldbox.schemas.sets import HighestHorizon
from foldbox.schemas.system import (
    DeadLetter,
    Inbox,
    Job,
    Jobs,
    Letter,
    Memo,
    Memos,
    MemoSweep,
    Outbox,
    Progress,
    Settings,
    Skipped,
    Timer,
    WriterSchema,
)
from foldbox.streams.partition import Partition
from foldbox.streams.store import Shelf

_HELD_BYTES_MAX: Final = 16 << 20
_ROW_BYTES: Final = 300  # roughly what Python spends on a changed row, beside its data
_PLANNED_AGAIN: Final = (MemoSweep, RetentionPass, GraphSweep)
"""The timers and sweeps of a partition as a whole, which `Mover.finish` sets up."""


class Mover:
    """Takes the rows of `sources` partitions, and fills `shelves`, one for each new partition."""

    def __init__(self, sources: int, shelves: list[Shelf]) -> None:
        count = len(shelves)
        self._partitions = [
            Partition(shelf, each, count, secrets.token_hex(16))
            for each, shelf in enumerate(shelves)
        ]
        self.steps = [partition.step for partition in self._partitions]
        self._sources, self._source, self._held = sources, 0, 0
        self._last_home = "", self.steps[0]
        self.clock = self.serial = 0
        self.with_memos: set[int] = set()
        self.declared: list[BoxDeclare] = []
        self.rules: dict[Any, Rule] = {}
        self.heads: dict[str, GraphHead] = {}
        self.usage: Counter[tuple[str, int]] = Counter()
        self.reuse: ShaReuse | None = None

    def take(self, source: int, address: str, data: bytes) -> None:
        self._source = source
        first, _, rest = address[1:].partition(" ")
        if first[0] == "!" and first[1].isalpha():
            kind = _KINDS[address[0], first[1:]]
            MOVES[kind](self, kind.decode(data), rest)
        else:
            if address[0] in (Machine.letter, ParkedUnder.letter):
                address, data = self._with_new_names(address, data)
            self.home_of(first).storage.put(address, data)
        self._held += len(address) + len(data) + _ROW_BYTES
        if self._held >= _HELD_BYTES_MAX:
            self.save()

    def home_of(self, key_part: str) -> Step:
        if key_part != self._last_home[0]:
            self._last_home = key_part, self.home(text_of(key_part))
        return self._last_home[1]

    def home(self, key: str) -> Step:
        return self.steps[partition_of(key, len(self.steps))]

    def renumbered(self, name: str) -> str:
        """The new form of a name that ends in a serial number."""
        start, space, serial = name.rpartition(" ")
        return name and f"{start}{space}{number(int(serial[1:]) * self._sources + self._source)}"

    def finish(self) -> None:
        """Write what was merged, and plan each partition's own work."""
        for partition, step in zip(self._partitions, self.steps, strict=True):
            # Past every old clock, so that new writes and places come after all a key has seen.
            step.now, step.serial = self.clock + 1, (self.serial + 1) * self._sources
            step.shared.put(Imported(step.now))
            if step.partition in self.with_memos:
                step.shared.put(Memos(step.schedule(step.now, MemoSweep())))
            rules = [RuleSet(table, rule) for table, rule in self.rules.items()]
            for command in *self.declared, *rules:
                partition.dispatcher.run(command)
        for name, head in self.heads.items():
            self._install(name, head)
        if self.reuse:
            self.home(self.reuse.key).shared.put(self.reuse)
        self.save()

    def save(self) -> None:
        for partition in self._partitions:
            partition.shelve(partition.cut(), [])
        self._held = 0

    def _install(self, name: str, head: GraphHead) -> None:
        home = self.home_of(name)
        users = [each.partition for each in self.steps if self.usage[name, each.partition]]
        for step in self.steps:
            others = [user for user in users if user != step.partition] if step is home else []
            step.shared.put(replace(head, home=step is home, users=others), name)
            if machines := self.usage[name, step.partition]:
                step.shared.put(GraphUsage(machines), name)
            if head.swept + 1 < head.first:
                step.later(GraphSweep(text_of(name)))

    def _with_new_names(self, address: str, data: bytes) -> tuple[str, bytes]:
        """Two kinds of a key's rows refer to rows of the partition that are renumbered."""
        kind = _KINDS.get((address[0], address.split(" ", 3)[2]))
        if kind is ParkedUnder:
            return self.renumbered(address), data
        if kind is Machine and ((machine := Machine.decode(data)).calls or machine.wait):
            machine.calls = [self.renumbered(name) for name in machine.calls]
            if machine.wait:
                machine.wait.call = self.renumbered(machine.wait.call)
            return address, encode(machine)
        return address, data


# With a key.


def _with_first_part(mover: Mover, row: Row, name: str) -> None:
    mover.home_of(name.partition(" ")[0]).shared.put(row, name)


def _memo(mover: Mover, memo: Memo, name: str) -> None:
    if key_part := name.partition(" ")[0]:  # the others serve watches' cursors into the old logs
        step = mover.home_of(key_part)
        step.shared.put(memo, name)
        mover.with_memos.add(step.partition)


def _timer(mover: Mover, timer: Timer, name: str) -> None:
    if command := _keyed(bytes(timer.command)):
        mover.home(command.key).shared.put(timer, name)  # its name has the key, so it is unique


def _job(mover: Mover, job: Job, _: str) -> None:
    if isinstance(command := _keyed(bytes(job.command)), Internal):
        mover.home(command.key).later(command)


def _letter(mover: Mover, letter: Letter, _: str) -> None:
    command = _keyed(bytes(letter.command))
    if command and not isinstance(command, GraphUsed):  # which names an old partition
        mover.home(command.key).send(command)


def _call(mover: Mover, call: Call, name: str) -> None:
    mover.home(call.key).shared.put(call, mover.renumbered(name))


def _dead_letter(mover: Mover, letter: DeadLetter, name: str) -> None:
    mover.home(letter.key or "").shared.put(letter, mover.renumbered(name))


def _machine_index(mover: Mover, row: MachineIndex, name: str) -> None:
    graph, _, status, key_part = name.split(" ")
    step = mover.home_of(key_part)
    step.shared.put(row, name)
    mover.usage[graph, step.partition] += status in LIVE


def _keyed(data: bytes) -> Command | None:
    command = decode_item(data)
    if isinstance(command, _PLANNED_AGAIN):
        return None
    if not (isinstance(command, Command) and command.key):
        raise ValueError(f"there is no way to move the command {data[:100]!r}")
    return command


# To every partition.


def _everywhere(mover: Mover, row: Row, name: str) -> None:
    for step in mover.steps:
        step.shared.put(row, name)


def _highest_horizon(mover: Mover, row: HighestHorizon, _: str) -> None:
    for step in mover.steps:
        raise_highest_horizon(step.shared, row.at)


def _retention(mover: Mover, row: Retention, table: str) -> None:
    mover.rules[table] = row.rule


# Merged.


def _progress(mover: Mover, row: Progress, _: str) -> None:
    mover.clock, mover.serial = max(mover.clock, row.clock), max(mover.serial, row.serial)


def _box_ops(mover: Mover, row: BoxOps, _: str) -> None:
    if BoxDeclare(row.ops) not in mover.declared:
        mover.declared.append(BoxDeclare(row.ops))


def _graph_head(mover: Mover, head: GraphHead, name: str) -> None:
    """A removed version's source stays for as long as any partition had kept it."""
    other = mover.heads.get(name, head)
    newest = max(head, other, key=lambda each: (each.last, each.first, each.home))
    mover.heads[name] = replace(newest, swept=min(head.swept, other.swept))


def _sha_reuse(mover: Mover, row: ShaReuse, _: str) -> None:
    if other := mover.reuse:
        row = replace(max(row, other, key=lambda each: each.time), count=row.count + other.count)
    mover.reuse = row


def _left_behind(mover: Mover, row: Row, name: str) -> None:
    pass


MOVES: Final[dict[type[Row], Callable[[Mover, Any, str], None]]] = {
    # With a key.
    Erased: _with_first_part,
    GraphDigest: _with_first_part,
    Memo: _memo,
    Timer: _timer,
    Job: _job,
    Letter: _letter,
    Call: _call,
    DeadLetter: _dead_letter,
    MachineIndex: _machine_index,
    # To every partition.
    Settings: _everywhere,
    WriterSchema: _everywhere,
    GraphSource: _everywhere,
    HighestHorizon: _highest_horizon,
    Retention: _retention,
    # Merged.
    Progress: _progress,
    BoxOps: _box_ops,
    GraphHead: _graph_head,
    ShaReuse: _sha_reuse,
    # Made again from the rows above.
    Jobs: _left_behind,
    Memos: _left_behind,
    GraphUsage: _left_behind,
    # About the old logs only.
    Outbox: _left_behind,
    Inbox: _left_behind,
    Skipped: _left_behind,
    Imported: _left_behind,
}
_KINDS: Final = {(kind.letter, kind.kind): kind for kind in ROWS.values()}
