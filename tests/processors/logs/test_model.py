"""Random appends, compactions and restarts, checked against a tree held in a dict."""

import random

import pytest

from foldbox.schemas import limits
from foldbox.schemas.logs import LogChain, LogChildren, LogLast, LogLeaves
from support.logs import BenchLog


class Model:
    """Each entry's parent, by body, in the order appended. The top is None."""

    def __init__(self):
        self.parents = {}

    def children(self, parent):
        return [body for body, above in self.parents.items() if above == parent]

    def subtree(self, top):
        return [body for child in self.children(top) for body in [child, *self.subtree(child)]]

    def chain(self, body):
        return [] if body is None else [body, *self.chain(self.parents[body])]

    def compact(self, keep, ancestors, late):
        below = {body for root in keep for body in self.subtree(root) if body not in late}
        if not ancestors:
            self.parents |= dict.fromkeys(set(keep) - below)
        kept = below.union(*(self.chain(body) for body in [*keep, *late]))
        self.parents = {body: above for body, above in self.parents.items() if body in kept}


class Run:
    def __init__(self, bench, seed):
        self.bench, self.random = bench, random.Random(seed)
        self.log, self.model, self.ids = BenchLog(bench), Model(), {None: None}

    def somewhere(self):
        return self.random.choice([None, *self.model.parents])

    def append(self):
        """The bodies that were acknowledged."""
        below, count = self.somewhere(), self.random.randint(1, 6)
        bodies = [f"entry {len(self.ids) + n}" for n in range(count)]
        places = [self.random.choice([None, *range(n)]) for n in range(count)]
        entries = [{"body": b, "parent": p} for b, p in zip(bodies, places, strict=True)]
        result = self.log.append(*entries, below=self.ids[below])
        if result.get("code") == "no_such_log":
            return []
        for body, place, id in zip(bodies, places, result["ids"], strict=True):
            self.model.parents[body] = below if place is None else bodies[place]
            self.ids[body] = id
        return bodies

    def compact(self):
        keep = self.random.choices(list(self.model.parents), k=self.random.randint(1, 4))
        ancestors, late = self.random.random() < 0.5, []
        new = self.log.compact(*(self.ids[body] for body in keep), ancestors=ancestors)
        for _ in range(self.random.randint(0, 12)):
            late += self.append()
            self.disturb()
        self.bench.advance()
        self.model.compact(keep, ancestors, late)
        self.log, self.ids = new, {body: id and new.same(id) for body, id in self.ids.items()}

    def disturb(self):
        if self.random.random() < 0.2:
            self.random.choice([self.bench.checkpoint, self.bench.restart])()

    def check(self):
        log, model, ids, at = self.log, self.model, self.ids, self.somewhere()
        limit = self.random.choice([1, 2, 7, 1000])
        assert [(e["id"], e["parent"], e["body"]) for e in log.read(limit=limit)] == [
            (ids[body], ids[model.parents[body]] or log.id, body) for body in model.subtree(None)
        ]
        assert log.info()["count"] == len(model.parents)
        assert log.bodies(below=ids[at], limit=limit) == model.subtree(at)
        assert log.bodies(LogChildren, below=ids[at], limit=limit) == model.children(at)
        leaves = [body for body in model.subtree(at) if not model.children(body)]
        assert log.bodies(LogLeaves, below=ids[at], limit=limit) == leaves
        assert log.bodies(LogChain, entry=ids[at] or log.id, limit=limit) == model.chain(at)
        earlier = reversed(list(log.pages(LogLast, limit=limit)))
        newest = list(model.parents)[-1]
        assert [e["body"] for page in earlier for e in page] == model.chain(newest)[::-1]


@pytest.mark.parametrize("seed", range(20))
def test_a_log_agrees_with_a_plain_tree(bench, monkeypatch, seed):
    # So little effort that pages and steps end at every kind of place.
    monkeypatch.setattr(limits, "log_page_effort_max", 2 + seed)
    monkeypatch.setattr(limits, "log_copy_effort_max", 1 + seed)
    monkeypatch.setattr(limits, "sweep_rows_max", 3)
    run = Run(bench, seed)
    for _ in range(4):
        for _ in range(8):
            run.append()
            run.disturb()
        run.check()
        run.compact()
        run.check()
    run.log.send("log.free")
    bench.advance()
    assert bench.rows("l") == {}
