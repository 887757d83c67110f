"""Seeded input. A table's workload prepares its keys, and returns what makes its commands."""

import random
import time

GRAPH = """
state shut [start] { @push -> open { = ctx.pushes += 1; = ctx.by = trigger.who } }
state open { @push -> shut { = ctx.pushes += 1 } }
"""


def set_commands(count, keys, elements=10):
    """70% adds and 30% removes, with no `id`, and `at` out of order by up to five seconds."""
    draw, start = random.Random(1), int(time.time() * 1000) - count // 100 - 1000
    for number in range(count):
        key = f"key-{draw.randrange(keys)}"
        yield {
            "op": "set.add" if draw.random() < 0.7 else "set.remove",
            "key": key,
            "element": f"e{draw.randrange(elements)}",
            "at": start + number // 100 - draw.randrange(5000),
        }


def expected_sets(commands):
    """The winning write to each element, as `2 * at + present`. So an add wins a tie."""
    state = {}
    for command in commands:
        name, mark = f"{command['key']}|{command['element']}", 2 * command["at"]
        state[name] = max(state.get(name, 0), mark + (command["op"] == "set.add"))
    return state


def boxes(db, keys):
    """Adds and deletes among ten elements, stamped by the log."""

    def fields(draw, key):
        op = "add" if draw.random() < 0.7 else "del"
        return {"op": "box.modify", "ops": [[op, f"e{draw.randrange(10)}"]]}

    return fields


def records(db, keys):
    """Sets two attributes of one of ten entities."""

    def fields(draw, key):
        changes = {"status": "paid", "cents": draw.randrange(100_000)}
        put = {"op": "put", "id": f"order-{draw.randrange(10)}", "set": changes}
        return {"op": "record.transact", "ops": [put]}

    return fields


def logs(db, keys):
    """Appends one entry to the key's log."""
    made = db.batch({"op": "log.alloc", "key": key} for key in keys)
    log_of = {result["key"]: result.check()["log"] for result in made}

    def fields(draw, key):
        entry = {"body": f"message {draw.randrange(10**9)}"}
        return {"op": "log.append", "log": log_of[key], "entries": [entry]}

    return fields


def machines(db, keys):
    """A trigger that changes `ctx` and moves the machine."""
    db.apply({"op": "graph.define", "key": "door", "source": GRAPH}).check()
    launch = {"op": "machine.launch", "graph": "door", "ctx": {"pushes": 0}}
    for result in db.batch(launch | {"key": key} for key in keys):
        result.check()

    def fields(draw, key):
        return {"op": "machine.trigger", "trigger": "push", "payload": {"who": draw.randrange(99)}}

    return fields


TABLES = {"boxes": boxes, "records": records, "logs": logs, "machines": machines}


def table_commands(prepare, db, count, key_count, ids):
    """`count` commands for one table."""
    keys = [f"key-{number}" for number in range(key_count)]
    fields, draw = prepare(db, keys), random.Random(1)
    return [
        fields(draw, key) | {"key": key, "id": f"{draw.getrandbits(64):016x}" if ids else None}
        for key in draw.choices(keys, k=count)
    ]
