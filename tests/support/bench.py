"""The real partition on a hand-turned clock, with no event loop: the quickest way to try a fold."""

import json

import msgspec

from foldbox.processors.rows import LAST
from foldbox.schemas import codec
from foldbox.schemas.names import partition_of
from foldbox.schemas.system import Acknowledge, Deliver, Letter, Tick
from foldbox.streams.log import Appended, Batch
from foldbox.streams.partition import Partition

START = 1_700_000_000_000


class Bench:
    """Partitions whose logs are lists. Messages between them are carried after each command."""

    def __init__(self, store, partitions=1, now=START):
        self.now = now
        self.logs = [[] for _ in range(partitions)]
        self.shelves = [store.shelf(number) for number in range(partitions)]
        self.results, self.dead_letters = [], []
        self.restart()

    def restart(self):
        """Lose all that is not checkpointed, and fold it again from the log."""
        count = len(self.logs)
        self.partitions = [
            Partition(shelf, number, count, salt=f"salt-{number}")
            for number, shelf in enumerate(self.shelves)
        ]
        for partition, log in zip(self.partitions, self.logs, strict=True):
            self._fold(partition, Batch(0, log, len(log)))

    def send(self, op, key, **fields):
        """Fold one command, and return its result as a dict."""
        return self.apply({"op": op, "key": key, **fields})

    def apply(self, command):
        """Fold a dict or a command class, the engine's own included."""
        key = command["key"] if isinstance(command, dict) else command.key
        (result,) = self.append(codec.encode(command), partition_of(key, len(self.logs)))
        return result

    def append(self, value, number=0):
        """Put any bytes in a partition's log, and return the results."""
        results = self._append(value, number)
        while self._carry_mail():
            pass
        return results

    def read(self, query, number=None):
        """A query's answer as plain JSON. A survey is put to the partition `number`."""
        if number is None:
            number = partition_of(getattr(query, "key", ""), len(self.logs))
        return json.loads(msgspec.json.encode(self.partitions[number].read(query)))

    def advance(self, ms=0):
        """Move the clock, stopping at each timer on the way, and let all sweeps finish."""
        goal = self.now + ms
        while dues := [
            (due, number)
            for number, partition in enumerate(self.partitions)
            if (due := partition.next_due()) is not None and due <= goal
        ]:
            due, number = min(dues)
            self.now = max(self.now, due)
            self.append(codec.encode(Tick()), number)
        self.now = goal

    def checkpoint(self):
        for partition in self.partitions:
            self._checkpoint(partition)

    def rows(self, letter=""):
        """Every row whose address starts with `letter`, as JSON by address."""
        self.checkpoint()
        return {
            address: json.loads(data)
            for shelf in self.shelves
            for address, data in shelf.range(letter, letter + LAST)
        }

    def _append(self, value, number):
        partition, log = self.partitions[number], self.logs[number]
        log.append(record := Appended(len(log), self.now, value))
        partition.answers = {}
        self._fold(partition, Batch(record.offset, [record], len(log)))
        return [json.loads(result) for result in partition.answers[record.offset] if result]

    def _fold(self, partition, batch):
        for _ in partition.fold(batch):
            if partition.is_full:
                self._checkpoint(partition)
        if partition.is_full:
            self._checkpoint(partition)

    def _checkpoint(self, partition):
        checkpoint = partition.cut()
        partition.shelve(checkpoint, [])
        self.results += [json.loads(result) for _, result in checkpoint.results]
        self.dead_letters += checkpoint.dead_letters

    def _carry_mail(self):
        carried = False
        for source, partition in enumerate(self.partitions):
            if not partition.step.mailed:
                continue
            partition.step.mailed = False
            for name, letter in partition.step.shared.scan(Letter, limit=10**9):
                target, number = (int(part[1:]) for part in name.split())
                self._append(codec.encode(Deliver(source, number, letter.command)), target)
                self._append(codec.encode(Acknowledge(target, number)), source)
                carried = True
        return carried


def is_sweep_timer(address):
    """Whether a row is one of the partition's own timers, whose name ends in no key."""
    return address.startswith("y!timer ") and address.count(" ") == 2
