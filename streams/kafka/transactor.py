"""A partition's checkpoints, each one Kafka transaction.

The transactional id belongs to the partition, not to the worker. Starting a producer with it
aborts whatever an earlier owner left open, and makes that owner's later commits fail.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Final

import msgspec
from aiokafka import TopicPartition

from foldbox.schemas.base import TABLE_LETTERS
from foldbox.schemas.codec import encode
from foldbox.streams.kafka import overrides
from foldbox.streams.kafka.cluster import Cluster
from foldbox.streams.kafka.formats import Pair, to_avro
from foldbox.streams.kafka.producers import new_producer
from foldbox.streams.kafka.restore import OFFSETS_HEADER, PROGRESS_ADDRESS, Bookmark
from foldbox.streams.log import Checkpoint, wall_clock

TRANSACTION_SECONDS_MAX: Final = 15
_TABLES: Final = {letter: table for table, letter in TABLE_LETTERS.items()}


class Transactor:
    """Good for one tenure. After any failure, `close` it and make another."""

    def __init__(self, cluster: Cluster, partition: int, role: str = "") -> None:
        self._cluster, self._partition = cluster, partition
        self._producer = new_producer(
            cluster,
            transactional_id=f"{cluster.namespace}.partition-{partition}{role}",
            transaction_timeout_ms=TRANSACTION_SECONDS_MAX * 1000,
        )
        overrides.commit_at_most_once(self._producer)

    async def fence(self) -> None:
        async with asyncio.timeout(TRANSACTION_SECONDS_MAX):
            await self._producer.start()

    async def close(self) -> None:
        await overrides.abandon(self._producer)

    async def commit(self, checkpoint: Checkpoint, bookmark: Bookmark) -> None:
        """Moves `bookmark` past what was written."""
        producer, began = self._producer, wall_clock()
        records = _records(checkpoint)
        if self._cluster.topic_format == "avro":
            records = {name: to_avro(name, pairs) for name, pairs in records.items()}
        async with asyncio.timeout(TRANSACTION_SECONDS_MAX):
            # 1. Send everything, with the checkpoint row last in the system topic.
            await producer.begin_transaction()
            header = [(OFFSETS_HEADER, msgspec.json.encode(bookmark.offsets))]
            sent = {name: self._batches(pairs, began) for name, pairs in records.items()}
            self._add(sent["system"], _progress(checkpoint), began, header)
            ends = await asyncio.gather(*(self._send(name, each) for name, each in sent.items()))

            # 2. With every delivery confirmed (a commit would not notice a failed one), add the
            #    group's offset. It is for lag tools and Faust; the checkpoint row is the truth.
            commands = TopicPartition(self._cluster.topic("commands"), self._partition)
            offsets = {commands: checkpoint.progress.offset}
            await producer.send_offsets_to_transaction(offsets, self._cluster.namespace)

            # 3. Commit.
            await producer.commit_transaction()
        written = dict(zip(sent, ends, strict=True))
        bookmark.offsets |= {table: written[table] for table in TABLE_LETTERS if table in written}
        bookmark.last_row, bookmark.current_at = written["system"] - 1, began

    async def commit_base(self, rows: dict[str, bytes]) -> None:
        """Change the base, whose one topic holds the rows of every table by their addresses."""
        pairs = ((address.encode(), data or None) for address, data in rows.items())
        async with asyncio.timeout(TRANSACTION_SECONDS_MAX):
            await self._producer.begin_transaction()
            await self._send("base", self._batches(pairs, wall_clock()))
            await self._producer.commit_transaction()

    def _batches(self, pairs: Iterable[Pair], timestamp: int) -> list[Any]:
        batches, rest = [self._producer.create_batch()], iter(pairs)
        while left_over := overrides.fill(batches[-1], rest, timestamp):
            self._add(batches, left_over, timestamp, [])
        return batches

    def _add(self, batches: list[Any], pair: Pair, timestamp: int, headers: list[Any]) -> None:
        while not batches[-1].append(
            key=pair[0], value=pair[1], timestamp=timestamp, headers=headers
        ):
            batches.append(self._producer.create_batch())

    async def _send(self, name: str, batches: list[Any]) -> int:
        """Returns the offset after the last record."""
        for batch in batches:
            topic = self._cluster.topic(name)
            delivery = await self._producer.send_batch(batch, topic, partition=self._partition)
            first = (await delivery).offset
        return int(first + batch.record_count())


def _records(checkpoint: Checkpoint) -> dict[str, list[Pair]]:
    """The keys and values for each topic, all but the checkpoint row."""
    by_letter: dict[str, list[Pair]] = defaultdict(list, {TABLE_LETTERS["system"]: []})
    for address, data in checkpoint.rows.items():
        if address != PROGRESS_ADDRESS:
            by_letter[address[0]].append((address[1:].encode(), data or None))
    records: dict[str, list[Pair]] = {_TABLES[letter]: rows for letter, rows in by_letter.items()}
    if checkpoint.results:
        records["results"] = [(_key(key), result) for key, result in checkpoint.results]
    if checkpoint.dead_letters:
        records["dead-letters"] = [
            (_key(each.key), encode(each)) for each in checkpoint.dead_letters
        ]
    return records


def _progress(checkpoint: Checkpoint) -> Pair:
    return PROGRESS_ADDRESS[1:].encode(), checkpoint.rows[PROGRESS_ADDRESS]


def _key(key: str | None) -> bytes | None:
    return None if key is None else key.encode()
