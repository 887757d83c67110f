"""The store that every part reads: in each table `size` small keys, and one key of `size` items."""

import random

from benchmarks import workloads

BIG = "big"
TABLES = ("boxes", "sets", "records", "logs", "machines")
GRAPH = {"op": "graph.define", "key": "door", "source": workloads.GRAPH}
_WORDS = ("tea", "jam", "crème brûlée", "rye bread", "緑茶", "oat milk")


def key(number):
    return f"shop/{number * 7919 % 1_000_003}"


def item(number):
    return f"{_WORDS[number % len(_WORDS)]} {number * 7919 % 1_000_003}"


def small_keys(size):
    """One command for each key and table."""
    for number in range(size):
        for fields in (
            _store("owner", {"name": item(number), "since": number}),
            _add(number),
            _put(number),
            {"op": "log.alloc", "tag": "chat"},
            {"op": "machine.launch", "graph": "door", "ctx": {"pushes": 0}},
        ):
            yield fields | {"key": key(number)}


def big_key(size, log):
    """By table, the commands that fill the large key. Its log must have been allocated."""
    draw, numbers = random.Random(2), range(size)
    push = {"op": "machine.trigger", "trigger": "push"}
    fields = {
        "boxes": [_store(item(number), draw.random()) for number in numbers],
        "sets": [_add(number) for number in numbers],
        "records": [_put(number) for number in numbers],
        "logs": [{"op": "log.append", "log": log, "entries": [{"body": item(n)}]} for n in numbers],
        "machines": [push | {"payload": {"who": number}} for number in numbers],
    }
    return {table: [each | {"key": BIG} for each in fields[table]] for table in TABLES}


def begin(db):
    """Define the graph and open the large key. Returns its log."""
    db.apply(GRAPH).check()
    db.machine(BIG).launch("door", {"pushes": 0})
    return db.logs(BIG).alloc().log


def everything(db, size):
    """`begin`, and then all `10 * size` commands, unsent."""
    big = big_key(size, begin(db))
    return [*small_keys(size), *(command for table in TABLES for command in big[table])]


def fill(db, commands):
    for result in db.batch(commands):
        result.check()


def _store(name, value):
    return {"op": "box.modify", "ops": [["store", name, value]]}


def _add(number):
    return {"op": "set.add", "element": item(number)}


def _put(number):
    attributes = {"item": item(number), "cents": number, "tags": ["new", "paid"]}
    return {
        "op": "record.transact",
        "ops": [{"op": "put", "id": f"order-{number}", "set": attributes}],
    }
