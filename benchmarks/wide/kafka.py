"""What goes straight to Kafka: `Publisher`, `View`, the tools, and a worker's restore."""

import itertools
import time

import foldbox
from benchmarks import backlog
from benchmarks.rig import Worker
from benchmarks.wide import command_line, shop
from benchmarks.wide.trial import Cost, count, expect

_LOAD_VIEW = "import foldbox, sys; foldbox.View(*sys.argv[1:]).close()"


def on_kafka(trial):
    rig = trial.rig
    with backlog.new_topics(rig) as cluster, backlog.new_topics(rig) as copy, rig.folder() as path:
        names = cluster.brokers, cluster.namespace
        with Worker(path, cluster) as worker, foldbox.connect(worker.ready().url) as db:
            _publish(trial, names, shop.everything(db, trial.size))
            worker.stop()
        trial.process("View, loading", ["-c", _LOAD_VIEW, *names], path, 10 * trial.size)
        _view(trial, names)
        _restore(trial, path, cluster)
        command_line.tools(trial, path, _flags(cluster), _flags(copy))


def _publish(trial, names, commands):
    trial.counts_children = False  # the worker is folding meanwhile
    adds = [foldbox.draft.set(shop.key(number)).add(number) for number in range(trial.size)]
    with foldbox.Publisher(*names) as publisher, foldbox.Publisher(*names, format="avro") as avro:
        with trial.linear("Publisher, publish", len(commands)):
            publisher.publish(commands)
        with trial.linear("Publisher, send"):
            for command in adds:
                publisher.send(command)
            publisher.flush()
        with trial.linear("Publisher, Avro"):
            avro.publish(adds)
        shop.fill(publisher, adds[:100])  # which waits for the worker to catch up
        with trial.linear("Publisher, batch"):
            shop.fill(publisher, adds)
        trial.constant("Publisher, one verdict", publisher.set(shop.BIG).remove, calls=5)


def _view(trial, names):
    with foldbox.View(*names) as view:
        trial.constant("View, get", lambda n: view.get(shop.TABLES[n % 5], shop.key(n)))
        trial.constant("View, catch up", lambda _: view.catch_up())
        trial.constant("View, watch a key", lambda n: next(view.watch("sets", shop.key(n))), 5)
        with trial.linear("View, set members"):
            expect(count(view.set(shop.BIG)), trial.size)
        with trial.linear("View, keys"):
            expect(count(view.keys("records", "shop/")), trial.size)
        with trial.linear("View, first changes"):
            changes = view.changes("records", shop.BIG)
            expect(count(itertools.islice(changes, trial.size)), trial.size)


def _restore(trial, path, cluster):
    began = time.monotonic()
    with Worker(path, cluster, data="empty") as worker:
        worker.ready().check()
        cost = Cost(worker.cpu_seconds(), time.monotonic() - began, 10 * trial.size, worker.peak_mb)
        worker.stop()
    trial.note("a worker's start and restore", cost)


def _flags(cluster):
    return ["--brokers", cluster.brokers, "--namespace", cluster.namespace]
