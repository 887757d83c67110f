"""The Python clients: on a folder, under asyncio, and over HTTP to a worker on Kafka."""

import asyncio
import itertools

import foldbox
from benchmarks import backlog
from benchmarks.rig import Worker
from benchmarks.wide import shop
from benchmarks.wide.shop import BIG
from benchmarks.wide.trial import count, expect

_TASKS = 32


def folder(trial):
    with trial.rig.folder() as path:
        with foldbox.connect(path) as db:
            _use(trial, db)
        trial.constant("open and close", lambda _: foldbox.connect(path).close(), calls=3)


def http(trial):
    with (
        backlog.new_topics(trial.rig) as cluster,
        trial.rig.folder() as path,
        Worker(path, cluster) as worker,
        foldbox.connect(worker.ready().url) as db,
    ):
        _use(trial, db)


def _use(trial, db):
    log = db.log(shop.begin(db))
    with trial.linear("batch, small keys", 5 * trial.size):
        shop.fill(db, shop.small_keys(trial.size))
    for table, commands in shop.big_key(trial.size, log.id).items():
        with trial.linear(f"batch, one key's {table}"):
            shop.fill(db, commands)
    for features in _whole_reads, _history, _watches, _single_calls, _clearing:
        features(trial, db, log)


def _whole_reads(trial, db, log):
    reads = {
        "box value": lambda: db.box(BIG).value(),
        "box replica": lambda: db.box(BIG).replica().value,
        "set members": db.set(BIG).members,
        "entities": db.records(BIG).entities,
        "log subtree": log.subtree,
        "log leaves": log.leaves,
        "machine search": lambda: itertools.islice(db.machines("door"), 1, None),
        **{
            f"keys of {table}": lambda table=table: db.keys(table, "shop/") for table in shop.TABLES
        },
    }
    for work, read in reads.items():
        with trial.linear(work):
            expect(count(read()), trial.size)


def _history(trial, db, _):
    with trial.linear("history, indexing", 10 * trial.size):
        expect(count(db.history(shop.key(0))), 5)
    with trial.linear("history of the large key", 5 * trial.size):
        expect(count(db.history(BIG)), 5 * trial.size + 2)
    trial.constant("history of a small key", lambda n: count(db.history(shop.key(n))), calls=20)


def _watches(trial, db, _):
    changes = db.watch("sets", prefix="shop/")
    with trial.linear("watch, first listing"):
        expect(len({change.key for change in itertools.islice(changes, trial.size)}), trial.size)

    def echo(number):
        db.set("shop/echo").add(number)
        return next(each for each in changes if number in each.value["members"])

    trial.constant("watch, one change", echo, calls=5)
    cursor = echo(-1).cursor
    changes.close()
    keys = {shop.key(number) for number in range(trial.size)}
    shop.fill(db, (foldbox.draft.set(key).add("later") for key in keys))
    with trial.linear("watch, resuming"):
        for change in db.watch("sets", prefix="shop/", after=cursor):
            keys.discard(change.key)
            if not keys:
                break


def _single_calls(trial, db, log):
    box, members, records = db.box(BIG), db.set(BIG), db.records(BIG)
    calls = {
        "get a small key": lambda n: db.get(shop.TABLES[n % 5], shop.key(n)),
        "box modify": lambda n: box.modify(["store", "field", n]),
        "set add": members.add,
        "set contains": members.contains,
        "record get": lambda n: records.get(f"order-{n}"),
        "record update": lambda n: db.update(BIG, "order-0", lambda old: old | {"cents": n}),
        "log append": lambda n: log.append(shop.item(n)),
        "log last": lambda _: log.last(10),
        "machine trigger": lambda n: db.machine(BIG).trigger("push", {"who": n}),
        "machine search, no match": lambda _: count(db.machines(status="failed")),
        "atomic": lambda n: db.atomic(BIG, [foldbox.draft.set(BIG).add(-n)] * 2),
    }
    for work, call in calls.items():
        trial.constant(work, call)


def _clearing(trial, db, _):
    replica = db.box(BIG).replica().modify(["store", "offline", 1])
    with trial.linear("box sync"):
        expect(db.box(BIG).sync(replica).value["offline"], 1)
    branch, last = db.logs(BIG).new(), None
    for _ in range(trial.size // 10):
        chain = [{"body": "first"}, *({"body": "reply", "parent": n} for n in range(9))]
        last = branch.append(*chain, below=last).ids[-1]
    with trial.linear("log chain"):
        expect(count(branch.chain()), trial.size // 10 * 10)
    with trial.linear("log compact"):
        db.log(branch.compact(last).log).wait()
    trial.constant("erase a small key", lambda number: db.erase(shop.key(number)))


def large_values(trial):
    size, text = max(1, trial.size // 100), "crème brûlée\n" * 7000
    with trial.rig.folder() as path, foldbox.connect(path) as db:
        log, draft = db.logs(BIG).new(), foldbox.draft
        tables = {
            "box": (lambda n: draft.box(BIG).modify(["store", f"{n}", text]), db.box(BIG).value),
            "set": (lambda n: draft.set(BIG).add(f"{n} {text}"), db.set(BIG).members),
            "records": (
                lambda n: draft.records(BIG).put(f"{n}", {"text": text}),
                db.records(BIG).entities,
            ),
            "log": (lambda _: draft.log(log.id).append(text), log.subtree),
        }
        for table, (command, read) in tables.items():
            with trial.linear(f"{table}, write", size):
                shop.fill(db, map(command, range(size)))
            with trial.linear(f"{table}, read", size):
                expect(count(read()), size)


def asynchronous(trial):
    with trial.rig.folder() as path:
        asyncio.run(_use_async(trial, path))


async def _use_async(trial, path):
    async def share(call):
        async def task():
            for number in numbers:
                await call(number)

        numbers = iter(range(trial.size))
        await asyncio.gather(*(task() for _ in range(_TASKS)))

    async with foldbox.connect_async(path) as db:
        with trial.linear(f"writes from {_TASKS} tasks"):
            await share(lambda number: db.set(shop.key(number)).add(number))
        with trial.linear(f"reads from {_TASKS} tasks"):
            await share(lambda number: db.get("sets", shop.key(number)))
        with trial.linear("writes, all at once"):
            await asyncio.gather(*(db.set(BIG).add(number) for number in range(trial.size)))
        with trial.linear("set members"):
            expect(len([member async for member in db.set(BIG)]), trial.size)
        keys = [shop.key(number) for number in range(max(1, trial.size // 10))]
        watches = [db.watch("sets", key) for key in keys]
        with trial.linear("opening many watches", len(keys)):
            await asyncio.gather(*map(anext, watches))
        with trial.linear("a change for each watch", len(keys)):
            await db.batch(foldbox.draft.set(key).add("later") for key in keys)
            await asyncio.gather(*map(anext, watches))
