"""A store in memory, for tests that fold one history many times over."""

from sortedcontainers import SortedDict


class MemoryShelf:
    """Stands in for `Shelf`, and counts the rows that are read from it."""

    def __init__(self, rows=()):
        self.rows = SortedDict(rows)
        self.reads = 0

    def get(self, address):
        self.reads += 1
        return self.rows.get(address, b"")

    def range(self, low, high, reverse=False):
        for address in self.rows.irange(low, high, inclusive=(True, False), reverse=reverse):
            self.reads += 1
            yield address, self.rows[address]

    def write(self, rows, sync=False):
        for address, data in rows:
            if data:
                self.rows[address.decode()] = data
            else:
                self.rows.pop(address.decode(), None)


class MemoryStore:
    def shelf(self, name):
        return MemoryShelf()
