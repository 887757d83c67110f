"""What Kafka promises about one partition, and nothing more.

- Offsets have gaps, timestamps can step back, and an open transaction hides all that follows it.
- A checkpoint is committed whole, and only by the producer that fenced last.
- Each table is a topic of its own, so reading them one after another can see different commits.
"""

from foldbox.schemas.base import TABLE_LETTERS
from foldbox.streams.log import Appended, Batch


class Fenced(Exception):
    pass


class Topics:
    def __init__(self):
        self.records = []
        self.end = 0
        self.epoch = 0
        self.tables = {letter: [] for letter in TABLE_LETTERS.values()}
        self.checkpoints = []
        self._open = []

    @property
    def stable_end(self):
        return min((record.offset for record in self._open), default=self.end)

    def append(self, timestamp, value):
        self.records.append(record := Appended(self.end, timestamp, value))
        self.end += 1
        return record

    def begin(self, timestamp, value):
        """Append inside a publisher's transaction."""
        self._open.append(record := self.append(timestamp, value))
        return record

    def finish(self, record, committed):
        self._open.remove(record)
        if not committed:
            self.records.remove(record)
        self.end += 1  # the marker

    def read(self, start, count):
        end = max(start, min(start + count, self.stable_end))
        return Batch(start, [each for each in self.records if start <= each.offset < end], end)

    def fence(self):
        self.epoch += 1
        return self.epoch

    def commit(self, epoch, checkpoint):
        """Returns where the checkpoint's rows end in each table that it wrote to."""
        if epoch != self.epoch:
            raise Fenced(f"epoch {epoch} has been followed by {self.epoch}")
        self.checkpoints.append(checkpoint)
        for address, data in checkpoint.rows.items():
            self.tables[address[0]].append((address, data))
        return {address[0]: len(self.tables[address[0]]) for address in checkpoint.rows}

    def rows(self):
        """What a reader of the compacted topics is left with."""
        latest = {address: data for table in self.tables.values() for address, data in table}
        return {address: data for address, data in latest.items() if data}

    def results(self):
        return [result for checkpoint in self.checkpoints for _, result in checkpoint.results]
