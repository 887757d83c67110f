"""One chaos run: three brokers, three workers, steady traffic, faults, and then the reckoning."""

import asyncio
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from random import Random
from unittest import mock

from chaos import topics
from chaos.faults import SESSION_SECONDS, Faults
from chaos.publisher import Publisher, publish_ballast
from chaos.traffic import Traffic
from foldbox.broker import LocalKafka, free_ports
from foldbox.streams.kafka.cluster import Cluster
from foldbox.streams.kafka.topics import administer
from support import hosts

_PARTITIONS = 6
_WRITES_BETWEEN_FAULTS = 100
_BROKER_SETTINGS = {
    "log.cleaner.backoff.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.segment.delete.delay.ms": 1000,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
}


@dataclass
class Report:
    faults: Counter = field(default_factory=Counter)
    counts: Counter = field(default_factory=Counter)
    longest_wait: float = 0.0
    violations: list = field(default_factory=list)


def run(folder, fault_count, seed, say=print):
    """The seed fixes the order of the faults. Their timing is the machine's."""
    with (
        mock.patch.dict(os.environ, _quick_starts(folder)),
        LocalKafka(folder / "kafka", free_ports(3), _BROKER_SETTINGS) as kafka,
    ):
        session = "--session-timeout-ms", 1000 * SESSION_SECONDS
        workers = hosts.Cluster(folder, kafka.address, *session, workers=3, partitions=_PARTITIONS)
        cluster = Cluster(kafka.address, workers.namespace)
        asyncio.run(_create_topics(cluster))
        publish_ballast(cluster, _PARTITIONS)
        with workers:
            faults = Faults(kafka, cluster, workers.workers, Random(seed))
            report, lanes = asyncio.run(_storm(cluster, workers, faults, fault_count, seed, say))
        report.violations += _check_topics(cluster, lanes)
    return report


def _quick_starts(folder):
    """Processes that keep restarting would spend most of the machine on compiling themselves."""
    return {
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1",
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
    }


async def _create_topics(cluster):
    async with administer(cluster) as admin:
        await admin.ensure(_PARTITIONS, replicas=3)
    topics.compact_hard(cluster)


async def _storm(cluster, workers, faults, fault_count, seed, say):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(32))
    traffic = Traffic([worker.url for worker in workers.workers], Random(seed))
    publisher, report, began = Publisher(cluster, Random(seed)), Report(), time.monotonic()
    async with traffic.flowing(), publisher.publishing(traffic), asyncio.TaskGroup() as harm:
        for number, fault in enumerate(faults.deal(fault_count), 1):
            await traffic.more_writes(_WRITES_BETWEEN_FAULTS)
            harm.create_task(faults.inflict(fault, await faults.choose_victim(fault)))
            report.faults[name := fault.__name__.replace("_", " ")] += 1
            elapsed, writes = time.monotonic() - began, traffic.counts["writes"]
            say(f"{number:4}  {elapsed:5.0f} s  {writes:7} writes  {name}")
            if traffic.violations:
                break
    report.counts = traffic.counts + Counter(
        published=publisher.committed, aborted=publisher.aborted
    )
    report.longest_wait, report.violations = traffic.longest_wait, traffic.violations
    return report, traffic.lanes


def _check_topics(cluster, lanes):
    copy = topics.Copy(cluster, _PARTITIONS)
    yield from copy.violations(lanes)
    verified = hosts.run_cli(
        "verify", "--brokers", cluster.brokers, "--namespace", cluster.namespace
    )
    if verified.returncode:
        yield f"`foldbox verify` failed: {verified.stdout[-2000:]}{verified.stderr[-2000:]}"
    if not copy.was_compacted:
        yield "the cleaner never ran, so the run shows nothing about compaction"
