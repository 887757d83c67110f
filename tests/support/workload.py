"""Seeded commands for all five tables, on so few keys and values that they keep colliding."""

import contextlib
from unittest import mock

from foldbox.schemas import limits
from foldbox.streams import partition
from support.bench import START
from support.records import cas, counter, jii, put, sac, unset

ELEMENTS = ["a", "b", "c d", 1, 1.0, 2.5, True, None, [1, "a"], {"x": 1}, *range(2, 8)]
JUNK = [None, b"", b"\xff\x00", b"{", b'{"op":"set.add"}', b'[{"op":"nothing","key":"k"},7]']

GRAPHS = {
    "parent": """
        state idle [start] {
            -> { = ctx.heard = 0; }
            @go -> busy
            @note { apply { op: "set.add", element: ctx.heard }; }
        }
        state busy {
            -> { startTimer "beat", 40, { count: 3 }; }
            @timer.tick.beat { createContext "kid", "child"; }
            @sub.kid.done { = ctx.heard += 1; }
            @stop -> idle { stopTimer "beat"; }
            @end -> over
            @fail { = ctx.no.such.member; }
        }
        state over [finish] {}
    """,
    "child": """
        state young [start] {
            -> { startTimer "grow", 15, { count: 1 }; }
            @timer.tick.grow -> grown { triggerParent "done"; }
        }
        state grown [finish] {}
    """,
    "tally": "state counting [start] { -> { = ctx.n = 0; } @bump { = ctx.n += 1; } }",
}


def definitions():
    return [{"op": "graph.define", "key": name, "source": text} for name, text in GRAPHS.items()]


def small_steps():
    """Shrinks the limits on a sweep's step, so that a few rows take many steps."""
    return mock.patch.multiple(
        limits,
        sweep_rows_max=2,
        sweep_every_writes=6,
        log_copy_effort_max=8,
        box_replay_events_max=3,
        box_snapshot_every_events=2,
    )


@contextlib.contextmanager
def any_tuning(random):
    """Draws the sizes that are each worker's own affair, and so must change no result."""
    with mock.patch.multiple(
        partition,
        _BYTES_PER_PAUSE=random.choice([0, 300, 8192]),
        _CACHE_BYTES_PER_WORKER=random.choice([0, 3000, 1 << 20]),
        _CHANGED_ROWS_MAX=random.choice([4, 30, 20_000]),
    ):
        yield


class Workload:
    """Pass each result to `learn`, so that later commands can name the logs and entries made."""

    def __init__(self, random, keys):
        self._random, self._pick, self._keys = random, random.choice, keys
        self._logs = {key: {} for key in keys}
        tables = [self._set, self._box, self._record, self._log, self._machine]
        # Most runs dwell on a few tables, which takes those deeper.
        self._tables = random.sample(tables, random.randint(1, len(tables)))

    def command(self):
        key, chance = self._pick(self._keys), self._random.random()
        if chance < 0.02:
            fields = {"op": "erase"}
        elif chance < 0.03:
            source = GRAPHS["tally"] + " " * self._random.randrange(3)
            key, fields = "spare", {"op": "graph.define", "source": source}
        elif chance < 0.12:
            fields = {"op": "atomic", "commands": self._some(lambda: self._fields(key))}
        else:
            fields = self._fields(key)
        id = {"id": str(self._random.randrange(150))} if self._random.random() < 0.3 else {}
        return {"key": key, **fields, **id}

    def learn(self, command, result):
        logs = self._logs.get(command["key"])
        if result["outcome"] == "applied" and command["op"].startswith("log."):
            if command["op"] in ("log.compact", "log.free") and self._random.random() < 0.7:
                logs.pop(command["log"], None)
            logs.setdefault(result.get("log") or command["log"], []).extend(result.get("ids", []))

    def _fields(self, key):
        return self._pick(self._tables)(key)

    def _some(self, make, most=3):
        return [make() for _ in range(self._random.randint(1, most))]

    def _one_of(self, *weighted):
        weights, choices = zip(*weighted, strict=True)
        return self._random.choices(choices, weights)[0]

    def _at(self):
        near = START + self._random.randrange(-500, 1500)
        return self._one_of((10, {}), (20, {"at": near}), (1, {"at": START * 1000}))

    def _set(self, _):
        write = {"element": self._pick(ELEMENTS), **self._at()}
        return self._one_of(
            (6, {"op": "set.add", **write}),
            (6, {"op": "set.remove", **write}),
            (1, {"op": "set.expire", "age_ms": self._pick([0, 300])}),
            (0.3, {"op": "set.create", "bias": self._pick(["add", "remove"])}),
        )

    def _box(self, _):
        return self._one_of(
            (12, {"op": "box.modify", "ops": self._some(self._box_op, 2), **self._at()}),
            (1, {"op": "box.truncate", "n": self._pick([0, 2, 5])}),
            (1, {"op": "box.expire", "age_ms": self._pick([0, 700])}),
        )

    def _box_op(self):
        field, value = self._pick("xyz"), self._pick(ELEMENTS)
        return self._one_of(
            (3, ["store", field, value]),
            (1, ["erase", field]),
            (2, ["field_union", field, [value]]),
            (1, ["field_subtract", field, [value]]),
            (3, ["update", field, [["inc", 1]]]),
            (0.5, ["delete_pair", field, value]),
        )

    def _record(self, _):
        declare = {"op": "record.unique", "attr": "u", "unique": self._random.random() < 0.7}
        return self._one_of(
            (10, {"op": "record.transact", "ops": self._some(self._record_op, 2)}), (1, declare)
        )

    def _record_op(self):
        id, old, new = self._pick("abcdef"), self._pick([0, 1]), self._pick([0, 1, 2])
        return self._one_of(
            (5, put(id, v=old, u=self._random.randrange(20))),
            (3, cas(id, "v", old, new, sha=self._pick([None, "h1", "h2"]))),
            (1, sac(id, "v", new)),
            (1, jii(id, "v")),
            (1, unset(id, "u")),
            (2, counter("next", id, "number")),
        )

    def _log(self, key):
        logs = self._logs[key]
        if not logs or self._random.random() < 0.05:
            return {"op": "log.alloc"}
        log = self._pick(list(logs)[-2:])
        entry = self._pick([*logs[log], None])
        entries = self._some(lambda: {"body": "x", "children": [{"body": "y"}]})
        return self._one_of(
            (10, {"op": "log.append", "log": log, "below": entry, "entries": entries}),
            (2 if entry else 0, {"op": "log.compact", "log": log, "keep": [entry]}),
            (0.5, {"op": "log.free", "log": log}),
        )

    def _machine(self, _):
        trigger = self._one_of((5, "go"), (2, "note"), (2, "stop"), (1, "end"), (1, "fail"))
        launch = {"graph": "parent", "expire_ms": self._pick([None, 50])}
        return self._one_of(
            (3, {"op": "machine.launch", **launch}),
            (8, {"op": "machine.trigger", "trigger": trigger}),
            (1, {"op": f"machine.{self._pick(['abort', 'remove', 'resume'])}"}),
        )
