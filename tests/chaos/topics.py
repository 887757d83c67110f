"""The topics as a plain `read_committed` consumer sees them, with none of Foldbox's own reading."""

import json
import time

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from chaos.lanes import SetLane
from foldbox.schemas.base import TABLE_LETTERS
from foldbox.streams.log import Appended, Batch
from foldbox.streams.partition import Partition
from support.hosts import wait_for
from support.memory import MemoryShelf

TOMBSTONE_SECONDS = 10
_HARD_COMPACTION = {
    "segment.ms": 4000,
    "segment.index.bytes": 65536,
    "min.compaction.lag.ms": 0,
    "min.cleanable.dirty.ratio": 0.01,
    "delete.retention.ms": 1000 * TOMBSTONE_SECONDS,
}


def compact_hard(cluster):
    _configure_tables(cluster, _HARD_COMPACTION)


def spare_new_records(cluster):
    """Keep the cleaner off them, until `compact_hard` is called again.

    Kafka's replicas clean on their own. One that is away for longer than tombstones last never
    gets those, and serves the deleted rows again when it next leads.
    """
    _configure_tables(cluster, {"min.compaction.lag.ms": 3_600_000})


def _configure_tables(cluster, settings):
    entries = [
        ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
        for name, value in settings.items()
    ]
    admin = AdminClient({"bootstrap.servers": cluster.brokers, "log_level": 0})
    resources = [
        ConfigResource("topic", cluster.topic(table), incremental_configs=entries)
        for table in TABLE_LETTERS
    ]
    for change in admin.incremental_alter_configs(resources).values():
        change.result(30)


def wait_for_all_replicas(cluster):
    admin = AdminClient({"bootstrap.servers": cluster.brokers, "log_level": 0})

    def are_in_sync():
        time.sleep(0.2)
        return all(
            len(partition.isrs) == len(partition.replicas)
            for topic in admin.list_topics(timeout=30).topics.values()
            for partition in topic.partitions.values()
        )

    wait_for(are_in_sync, 120, "the replicas")


class Copy:
    """All the records of a store whose workers have stopped."""

    def __init__(self, cluster, partitions):
        self._partitions = partitions
        names = {cluster.topic(name): name for name in [*TABLE_LETTERS, "commands"]}
        self._records = {(name, n): [] for name in names.values() for n in range(partitions)}
        for record in _consume(cluster.brokers, list(names), partitions):
            self._records[names[record.topic()], record.partition()].append(record)

    @property
    def was_compacted(self):
        """The first record of the system topic is a checkpoint that later ones have replaced."""
        return any(self._records["system", n][0].offset() > 0 for n in range(self._partitions))

    def violations(self, lanes):
        yield from self._differences()
        for lane in lanes:
            if isinstance(lane, SetLane) and (members := self._members(lane.key)) != [lane.begun]:
                yield f"{lane.key}: the topic has {members}, and the workers said {[lane.begun]}"

    def _members(self, key):
        rows = (row for number in range(self._partitions) for row in self._rows(number).items())
        elements = [json.loads(data) for name, data in rows if name.startswith(f"s{key} 0 element")]
        return [row["element"] for row in elements if row["present"]]

    def _differences(self):
        """The rows in which the tables differ from one fold of the command log."""
        for number in range(self._partitions):
            rows = self._rows(number)
            replayed = self._replay(number, json.loads(rows["y!checkpoint"]))
            for address in sorted({name for name, _ in rows.items() ^ replayed.items()}):
                yield f"{address} is {rows.get(address)}, and in a replay {replayed.get(address)}"

    def _rows(self, number):
        latest = {
            letter + record.key().decode(): record.value()
            for table, letter in TABLE_LETTERS.items()
            for record in self._records[table, number]
        }
        return {address: data for address, data in latest.items() if data}

    def _replay(self, number, progress):
        log = [
            Appended(record.offset(), record.timestamp()[1], record.value())
            for record in self._records["commands", number]
            if record.offset() < progress["offset"]
        ]
        partition = Partition(MemoryShelf(), number, self._partitions, progress["salt"])
        list(partition.fold(Batch(0, log, progress["offset"])))
        return {address: data for address, data in partition.cut().rows.items() if data}


def _consume(brokers, topics, partitions):
    consumer = Consumer(
        {
            "bootstrap.servers": brokers,
            "group.id": "unused",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "isolation.level": "read_committed",
        }
    )
    unfinished = {(topic, number) for topic in topics for number in range(partitions)}
    consumer.assign([TopicPartition(*place, OFFSET_BEGINNING) for place in unfinished])
    try:
        while unfinished:
            record = consumer.poll(60)
            assert record is not None, f"{unfinished} cannot be read to the end"
            if record.error() is None:
                yield record
            elif record.error().code() == KafkaError._PARTITION_EOF:
                unfinished.discard((record.topic(), record.partition()))
    finally:
        consumer.close()
