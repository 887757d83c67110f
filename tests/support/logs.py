"""One log on the bench, and a count of the rows that work on it touches."""

from collections import Counter

from foldbox.schemas.log_ids import moved
from foldbox.schemas.logs import LogInfo, LogSubtree
from foldbox.streams.overlay import Overlay


class BenchLog:
    def __init__(self, bench, key="chat", id=None):
        self.bench, self.key = bench, key
        self.id = id or bench.send("log.alloc", key)["log"]

    def send(self, op, **fields):
        return self.bench.send(op, self.key, log=self.id, **fields)

    def append(self, *entries, **fields):
        """A string stands for an entry with that body."""
        entries = [{"body": entry} if isinstance(entry, str) else entry for entry in entries]
        return self.send("log.append", entries=entries, **fields)

    def add(self, *entries, **fields):
        return self.append(*entries, **fields)["ids"]

    def fan(self, count, below=None):
        ids = []
        while size := min(1000, count - len(ids)):
            ids += self.add(*(str(len(ids) + n) for n in range(size)), below=below)
        return ids

    def chain(self, count, below=None):
        ids = []
        while size := min(1000, count - len(ids)):
            links = [
                {"body": str(len(ids) + n), "parent": n - 1 if n else None} for n in range(size)
            ]
            ids += self.add(*links, below=ids[-1] if ids else below)
        return ids

    def compact(self, *keep, **fields):
        """The new log, which may not be ready yet."""
        return BenchLog(self.bench, self.key, self.send("log.compact", keep=keep, **fields)["log"])

    def same(self, entry):
        """The id here of an entry from the log that this one was compacted from."""
        return moved(entry, self.id)

    def info(self):
        return self.bench.read(LogInfo(key=self.key, log=self.id))

    def page(self, query=LogSubtree, **fields):
        return self.bench.read(query(key=self.key, log=self.id, **fields))

    def pages(self, query=LogSubtree, after=None, **fields):
        while True:
            page = self.page(query, after=after, **fields)
            yield page["entries"]
            if (after := page["next"]) is None:
                return

    def read(self, query=LogSubtree, **fields):
        return [entry for page in self.pages(query, **fields) for entry in page]

    def bodies(self, query=LogSubtree, **fields):
        return [entry["body"] for entry in self.read(query, **fields)]


def count_rows(monkeypatch):
    """Count the rows of the logs table that are `read` and `written` from now on."""
    counts = Counter()
    get, put, scan = Overlay.get, Overlay.put, Overlay.scan

    def counting_get(self, address):
        counts["read"] += address[0] == "l"
        return get(self, address)

    def counting_put(self, address, data):
        counts["written"] += address[0] == "l"
        put(self, address, data)

    def counting_scan(self, low, *rest, **options):
        rows = scan(self, low, *rest, **options)
        counts["read"] += (low[0] == "l") * (1 + len(rows))
        return rows

    monkeypatch.setattr(Overlay, "get", counting_get)
    monkeypatch.setattr(Overlay, "put", counting_put)
    monkeypatch.setattr(Overlay, "scan", counting_scan)
    return counts
