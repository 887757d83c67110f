"""The systems that fold the set workload: how to start each, and how to read its final state."""

import functools
import json
import subprocess
import tempfile
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.rig import PEERS, Child, Worker, peer_python
from foldbox.broker import java_command


class System(NamedTuple):
    name: str
    start: Callable
    topic: str
    """Its changelog, given the namespace."""
    entry: Callable
    """A record of the changelog as ("key|element", 2 * at + present)."""


def _foldbox_entry(key, value):
    row = json.loads(value)
    return f"{key.split()[0].decode()}|{row['element']}", 2 * row["at"] + row["present"]


def _start_quix(folder, cluster, commit_seconds):
    return Child(
        [*peer_python("quix.py"), cluster.brokers, cluster.namespace, commit_seconds], folder
    )


def _quix_entry(key, value):
    return key.decode().replace('"', ""), int(value)


@functools.cache
def _kafka_streams_command():
    java, _, jars = java_command("kafka-streams")
    classes = tempfile.mkdtemp()
    subprocess.run(["javac", "-cp", jars, "-d", classes, PEERS / "Sets.java"], check=True)
    return [java, "-XX:+UseParallelGC", "-cp", f"{jars}:{classes}", "Sets"]


def _start_kafka_streams(folder, cluster):
    return Child([*_kafka_streams_command(), cluster.brokers, cluster.namespace, folder], folder)


def _quix(name, commit_seconds):
    start = functools.partial(_start_quix, commit_seconds=commit_seconds)
    return System(name, start, "changelog__{0}--{0}.commands--default", _quix_entry)


FOLDBOX = System("Foldbox", Worker, "{0}.sets", _foldbox_entry)
KAFKA_STREAMS = System(
    "Kafka Streams",
    _start_kafka_streams,
    "{0}-sets-changelog",
    lambda key, value: (key.decode(), int.from_bytes(value)),
)
QUIX = _quix("Quix Streams", 0.1)
QUIX_RELAXED = _quix("Quix Streams, 5 s commits", 5)
