"""Commands a second through Kafka, from a backlog."""

import asyncio
import functools

import msgspec

import foldbox
from benchmarks import backlog, workloads
from benchmarks.rig import Worker
from benchmarks.systems import FOLDBOX, KAFKA_STREAMS, QUIX, QUIX_RELAXED
from foldbox.schemas.avro import writing as avro

SET_COMMANDS = 2_000_000
LONG_COMMANDS = 8_000_000  # a JVM can get through the usual hot run before it is warm
TABLE_COMMANDS = 300_000
HOT_KEYS = 1000
_REPEAT_SECONDS_MAX = 25


def run(rig):
    usual, long = rig.size(SET_COMMANDS), rig.size(LONG_COMMANDS)
    set_commands = functools.lru_cache(1)(lambda *size: list(workloads.set_commands(*size)))
    for work, count, keys, fill, systems in (
        ("sets hot", usual, HOT_KEYS, fill_json, [FOLDBOX, QUIX, QUIX_RELAXED]),
        ("sets hot, Avro", usual, HOT_KEYS, _fill_avro, [FOLDBOX]),
        ("sets hot, long", long, HOT_KEYS, fill_json, [FOLDBOX, KAFKA_STREAMS]),
        ("sets hot, long, Publisher", long, HOT_KEYS, _fill_arrays, [FOLDBOX, KAFKA_STREAMS]),
        ("sets cold", usual, usual // 2, fill_json, [FOLDBOX, KAFKA_STREAMS, QUIX]),
    ):
        if rig.wants(work):
            _race(rig, work, systems, set_commands(count, keys), fill)
    for table in workloads.TABLES:
        count = rig.size(TABLE_COMMANDS)
        for heat, keys in ("hot", HOT_KEYS), ("cold", count // 2):
            for _ in range(rig.runs * rig.wants(work := f"{table} {heat}")):
                _fold_table(rig, work, workloads.TABLES[table], count, keys)
    for _ in range(rig.runs * rig.wants(work := "machines hot, no ids")):
        _fold_table(rig, work, workloads.machines, count, HOT_KEYS, ids=False)


def _race(rig, work, systems, commands, fill):
    """Each system's first run goes to the end, and must leave the state that a model gives."""
    expected = workloads.expected_sets(commands)
    for number in range(rig.runs):
        for system in systems:
            with backlog.new_topics(rig) as cluster:
                fill(cluster, commands)
                seconds_max = _REPEAT_SECONDS_MAX if number else None
                fold(rig, work, system, cluster, len(commands), seconds_max)
                if number == 0 and _final_state(system, cluster) != expected:
                    raise AssertionError(f"{system.name} ended {work} with the wrong state")


def fold(rig, work, system, cluster, count, seconds_max=None):
    per_record = count / sum(asyncio.run(backlog.ends(cluster)).values())
    with rig.folder() as folder, system.start(folder, cluster) as child:
        rate = asyncio.run(backlog.drain(cluster, [child], seconds_max))
    rig.note(work, system.name, rate=rate * per_record, mb=child.peak_mb)


def _fold_table(rig, work, prepare, count, keys, ids=True):
    with backlog.new_topics(rig) as cluster, rig.folder() as folder:
        with Worker(folder, cluster) as worker, foldbox.connect(worker.ready().url) as db:
            commands = workloads.table_commands(prepare, db, count, keys, ids)
            worker.stop()
        fill_json(cluster, commands)
        with Worker(folder, cluster) as worker:
            rate = asyncio.run(backlog.drain(cluster, [worker]))
        results = asyncio.run(backlog.final_rows(cluster, cluster.topic("results"))).values()
        if not results or any(b'"rejected"' in result for result in results):
            raise AssertionError(f"{work} did not apply its commands")
    rig.note(work, "Foldbox", rate=rate, mb=worker.peak_mb)


def _final_state(system, cluster):
    rows = asyncio.run(backlog.final_rows(cluster, system.topic.format(cluster.namespace)))
    ours = (row for row in rows.items() if not row[0].endswith(b" set"))  # not a set's header
    return dict(system.entry(*row) for row in ours)


def fill_json(cluster, commands):
    asyncio.run(backlog.publish(cluster, backlog.as_records(commands)))


def _fill_arrays(cluster, commands):
    with foldbox.Publisher(cluster.brokers, cluster.namespace) as publisher:
        publisher.publish(commands)


def _fill_avro(cluster, commands):
    def encode(command):
        return avro.command(command["op"], msgspec.json.encode(command))

    asyncio.run(backlog.publish(cluster, backlog.as_records(commands, encode)))
