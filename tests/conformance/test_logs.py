"""The log scenarios, on every host. The ones that wait out the retry window run on the bench."""

import hashlib
import json

import msgspec
import pytest

from foldbox.schemas import limits, log_ids
from foldbox.schemas.errors import Rejected
from foldbox.schemas.logs import LogSubtree

TIME = "2020-01-01T00:00:00Z"


class ClientHost:
    def __init__(self, db):
        self.key = db.key("logs")
        self.apply, self.restart = lambda command: db.apply(command), db.restart
        self._db = db

    def read(self, query):
        return msgspec.json.decode(msgspec.json.encode(self._db.read(query)))


class BenchHost:
    key = "logs"

    def __init__(self, bench):
        self.apply, self.read, self.restart = bench.apply, bench.read, bench.restart
        self.expire = lambda: bench.advance(2 * limits.id_window_ms_default)


class Scenario:
    """Each step's method returns what the step may expect."""

    def __init__(self, host):
        self.host = host
        self.ids, self.labels = {}, {}
        self.given, self.received = {}, {}

    def play(self, case):
        self.run(case["steps"])
        for log, expected in case["final"].items():
            self.run([{"op": "subtree", "log": log, "below": log, "expect": expected}])

    def run(self, steps):
        for step in steps:
            if step["op"] in ("restart", "expire"):
                getattr(self.host, step["op"])()
                continue
            try:
                seen = getattr(self, step["op"])(step) or {"ok": True}
            except Rejected as error:
                seen = {"error": error.code}
            assert {name: seen.get(name) for name in step["expect"]} == step["expect"], seen

    def alloc(self, step):
        result = self.send("log.alloc", step, tag=step.get("tag", ""), time=step.get("time", TIME))
        self.bind(step["as"], result["log"])

    def append(self, step):
        given = []
        entries = [self.written(entry, given) for entry in step["entries"]]
        log, below = self.id(step["log"]), self.id(step["below"])
        result = self.send("log.append", step, log=log, below=below, entries=entries)
        for (label, fields), id in zip(given, result["ids"], strict=True):
            self.bind(label, id)
            self.given[id] = fields

    def grow(self, step):
        labels = [f"{step['as']}{number}" for number in range(1, step["count"] + 1)]
        chain, size = step["shape"] == "chain", limits.log_entries_max
        for start in range(0, len(labels), size):
            entries = [
                {"as": label, "parent": position - 1 if chain and position else None}
                for position, label in enumerate(labels[start : start + size])
            ]
            below = labels[start - 1] if chain and start else step["below"]
            self.append({"log": step["log"], "below": below, "entries": entries})

    def free(self, step):
        self.send("log.free", step, log=self.id(step["log"]))

    def subtree(self, step):
        query = LogSubtree(self.id(step["below"]), key=self.host.key, log=self.id(step["log"]))
        query.limit = step.get("page", query.limit)
        pages = [self.host.read(query)]
        self.run(step.get("between", []))
        while pages[-1]["next"] is not None:
            query.after = pages[-1]["next"]
            pages.append(self.host.read(query))
        assert all(len(page["entries"]) <= query.limit for page in pages)
        pairs = [self.checked(entry) for page in pages for entry in page["entries"]]
        ends = {"first": pairs[0][0], "last": pairs[-1][0]} if pairs else {}
        return {"entries": pairs, "count": len(pairs), **ends}

    def send(self, op, step, **fields):
        # A scenario's append keys belong to their log, and ids belong to the whole key.
        id = "key" in step and json.dumps([step.get("log"), step["key"]])
        result = self.host.apply({"op": op, "key": self.host.key, "id": id or None, **fields})
        if result["outcome"] == "rejected":
            raise Rejected(result["code"], result["message"])
        return result

    def written(self, entry, given):
        fields = {"tag": entry.get("tag", ""), "time": entry.get("time", TIME)}
        if "body_b64" in entry:
            fields["body_b64"] = entry["body_b64"]
        elif "body_size" in entry:
            fields["body"] = "x" * entry["body_size"]
        else:
            fields["body"] = entry.get("body", entry["as"])
        given.append((entry["as"], fields))
        children = [self.written(child, given) for child in entry.get("children", [])]
        return fields | {"parent": entry.get("parent"), "children": children}

    def checked(self, entry):
        id = entry["id"]
        assert self.given[id].items() <= entry.items()
        assert self.received.setdefault(id, entry["received"]) == entry["received"]
        return [self.labels[id], self.labels[entry["parent"]]]

    def bind(self, label, id):
        assert self.ids.setdefault(label, id) == id
        assert self.labels.setdefault(id, label) == label

    def id(self, label):
        if label.startswith("?"):
            return log_ids.log_id(self.host.key, hashlib.sha256(label.encode()).hexdigest()[:32])
        return self.ids[label]


def needs_the_clock(case):
    return any(step["op"] == "expire" for step in case["steps"])


@pytest.mark.vectors("logs", where=lambda case: not needs_the_clock(case))
def test_a_scenario_plays_out_on_each_host(db, case):
    Scenario(ClientHost(db)).play(case)


@pytest.mark.vectors("logs", where=needs_the_clock)
def test_each_host_plays_a_scenario_up_to_its_long_wait(db, case):
    wait = [step["op"] for step in case["steps"]].index("expire")
    Scenario(ClientHost(db)).run(case["steps"][:wait])


@pytest.mark.vectors("logs")
def test_a_scenario_plays_out_on_the_bench(bench, case):
    Scenario(BenchHost(bench)).play(case)
