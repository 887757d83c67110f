"""A plain model of a box (sort, drop repeats, apply), random histories, and some users' ops."""

import copy
import json
from typing import NamedTuple

import foldbox
from foldbox.schemas.boxes import BoxDeclare, BoxReplica, BoxValue

RANKS = "delete_pair erase store add del union subtract merge field_subtract field_union update inc"
ELEMENTS = ["a", "b", "a b", "é", "", 0, 1, -2.5, True, False, None, [1], ["a", 1], {"x": 1}]


@foldbox.box_op("append", initial=[])
def append(items, item):
    return [*items, item]


@foldbox.box_op("withdraw", initial=0)
def withdraw(balance, amount):
    if amount > balance:
        raise ValueError(f"only {balance} left")
    return balance - amount


class Event(NamedTuple):
    at: int
    ops: list
    id: str | None = None


def json_order(value):
    match value:
        case None | bool():
            return (1, [False, None, True].index(value))
        case int() | float():
            return (0, value)
        case dict():
            return (2, [(name, json_order(value[name])) for name in sorted(value)])
        case list():
            return (3, [json_order(item) for item in value])
    return (4, value)


def same(one, other):
    """Equal, without taking `true` for `1`."""
    return json_order(one) == json_order(other)


def as_set(elements):
    return sorted(
        {json.dumps(each, sort_keys=True): each for each in elements}.values(), key=json_order
    )


def op_order(op):
    name, *arguments = op
    if name not in RANKS.split():
        return (len(RANKS), json_order(op))
    if name == "update":
        return (RANKS.index(" update"), (op[1], [op_order(inner) for inner in op[2]]))
    if name.endswith(("union", "subtract")):
        arguments[-1] = as_set(arguments[-1])
    return (f" {RANKS} ".index(f" {name} "), json_order(arguments))


def right_value(events, start=None):
    """Each distinct event applied once, in order. No op may meet a value of the wrong type."""
    value = copy.deepcopy(start)
    distinct = {json.dumps(event, sort_keys=True): event for event in events}.values()
    for event in sorted(distinct, key=lambda e: (e.at, list(map(op_order, e.ops)), e.id or "")):
        for op in copy.deepcopy(event.ops):
            value = applied(op, value)
    return value


def applied(op, value):
    match op:
        case ["add", element]:
            return applied(["union", [element]], value)
        case ["del", element]:
            return applied(["subtract", [element]], value)
        case ["union", elements]:
            return as_set([*(value or []), *elements])
        case ["subtract", elements]:
            return as_set(each for each in value or [] if not any(same(each, e) for e in elements))
        case ["inc", delta]:
            return (value or 0) + delta
        case ["append", item]:
            return [*(value or []), item]
    fields = dict(value or {})
    match op:
        case ["store", name, stored]:
            fields[name] = stored
        case ["merge", stored]:
            fields |= stored
        case ["erase", name]:
            fields.pop(name, None)
        case ["delete_pair", name, stored]:
            if name in fields and same(fields[name], stored):
                del fields[name]
        case ["field_union" | "field_subtract" as verb, name, elements]:
            fields[name] = applied([verb.removeprefix("field_"), elements], fields.get(name))
        case ["update", name, ops]:
            for inner in ops:
                fields[name] = applied(inner, fields.get(name))
    return fields


def random_ops(rng, kind, depth=0):
    """`kind` is set, counter, dict, or replay: a dict with `delete_pair` and a user's op."""
    return [_random_op(rng, kind, depth) for _ in range(rng.choice([1, 1, 2, 3]))]


def _random_op(rng, kind, depth):
    if kind == "counter":
        return ["inc", rng.randint(-2, 3)]
    some = rng.sample(ELEMENTS, rng.randint(0, 3))
    if kind == "set":
        element = rng.choice(ELEMENTS)
        return rng.choice([["add", element], ["del", element], ["union", some], ["subtract", some]])
    # A field's name says what it holds, so that every op fits.
    name = rng.choice(["any", "set", "counter", "counter", *(["dict"] * 2 if depth < 2 else [])])
    choices = [["store", name, _random_value(rng, name)], ["erase", name]]
    choices.append(
        [
            "merge",
            {
                each: _random_value(rng, each)
                for each in rng.sample([name, "any"], rng.randint(0, 2))
            },
        ]
    )
    if name == "set":
        choices += [["field_union", name, some], ["field_subtract", name, some]]
    if name != "any":
        choices += [
            ["update", name, random_ops(rng, kind if name == "dict" else name, depth + 1)]
        ] * 4
    if kind == "replay":
        choices.append(["delete_pair", name, _random_value(rng, name)])
        choices.append(["update", "list", [["append", rng.randint(0, 9)]]])
    return rng.choice(choices)


def _random_value(rng, name):
    if name == "dict":
        return {each: _random_value(rng, each) for each in rng.sample(["any", "set", "counter"], 2)}
    if name == "set":
        return as_set(rng.sample(ELEMENTS, rng.randint(0, 5)))
    return rng.randint(0, 2) if name == "counter" else rng.choice(ELEMENTS[:3])


class Box:
    """One key's box on the bench."""

    def __init__(self, bench, key="box"):
        self.bench, self.key = bench, key

    def declare(self, **versions):
        self.bench.apply(BoxDeclare(versions or {"append": [1], "withdraw": [1]}))
        return self

    def send(self, op, **fields):
        return self.bench.send(f"box.{op}", self.key, **fields)

    def modify(self, *ops, **fields):
        """The outcome, or the code of a rejection."""
        return self.verdict("modify", ops=ops, **fields)

    def merge(self, replica, **how):
        return self.verdict("merge", box=replica.to_dict(**how))

    def verdict(self, op, **fields):
        result = self.send(op, **fields)
        return result.get("code", result["outcome"])

    def read(self):
        return self.bench.read(BoxValue(key=self.key))

    @property
    def value(self):
        return self.read()["value"]

    def replica(self):
        return foldbox.Statebox.from_json(self.bench.read(BoxReplica(key=self.key)))
