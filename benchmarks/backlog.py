"""Filling a command topic, and timing a consumer group as it commits its way through."""

import asyncio
import contextlib
import statistics
import time

import msgspec
from aiokafka import TopicPartition
from aiokafka.errors import GroupCoordinatorNotAvailableError

from foldbox.schemas.names import partition_of
from foldbox.streams.kafka.producers import new_producer
from foldbox.streams.kafka.reader import Reader
from foldbox.streams.kafka.topics import administer

PARTITIONS = 4
_SAMPLE_SECONDS = 0.1
_STALL_SECONDS = 120


@contextlib.contextmanager
def new_topics(rig, partitions=PARTITIONS):
    async def create():
        async with administer(cluster) as topics:
            await topics.ensure(partitions)

    async def delete():
        async with administer(cluster) as topics:
            names = await topics.admin.list_topics()
            ours = (
                f"{cluster.namespace}.",
                f"{cluster.namespace}-",
                f"changelog__{cluster.namespace}-",
            )
            await topics.admin.delete_topics([name for name in names if name.startswith(ours)])

    cluster = rig.new_cluster()
    asyncio.run(create())
    try:
        yield cluster
    finally:
        asyncio.run(delete())


def as_records(commands, encode=msgspec.json.encode):
    return ((command["key"], encode(command)) for command in commands)


async def publish(cluster, records, partitions=PARTITIONS):
    """One command a record, placed as Kafka's Java client would place it."""

    async def send(partition):
        batch, batches[partition] = batches[partition], producer.create_batch()
        return await producer.send_batch(batch, cluster.topic("commands"), partition=partition)

    async with new_producer(cluster) as producer:
        batches, sent = [producer.create_batch() for _ in range(partitions)], []
        for key, value in records:
            partition = partition_of(key, partitions)
            while not batches[partition].append(key=key.encode(), value=value, timestamp=None):
                sent.append(await send(partition))
        sent += [await send(partition) for partition in range(partitions)]
        await asyncio.gather(*sent)


async def ends(cluster, names=("commands",), partitions=PARTITIONS):
    places = [(cluster.topic(name), number) for name in names for number in range(partitions)]
    async with Reader(cluster) as reader:
        return await reader.ends(places)


async def drain(cluster, children, seconds_max=None, partitions=PARTITIONS):
    """Records a second, by the group's committed offsets, to the end or for `seconds_max`."""
    places = await ends(cluster, partitions=partitions)
    wanted, total = [TopicPartition(*place) for place in places], sum(places.values())
    async with administer(cluster) as topics:
        node = await _coordinator(topics.admin, cluster.namespace)

        async def sample():
            found = await topics.admin.list_consumer_group_offsets(cluster.namespace, node, wanted)
            for child in children:
                child.check()
            done = sum(max(0, each.offset) for each in found.values())
            return time.monotonic(), done

        samples = [await sample()]
        while samples[-1][1] < total:
            await asyncio.sleep(_SAMPLE_SECONDS)
            now, done = latest = await sample()
            if done > samples[-1][1]:
                samples.append(latest)
                if seconds_max and now - samples[1][0] > seconds_max:
                    break
            elif now - samples[-1][0] > _STALL_SECONDS:
                raise TimeoutError(
                    f"stuck at {done:,} of {total:,}:\n{children[0].log.read_text()}"
                )
    return _steady_rate(samples)


def _steady_rate(samples):
    """From 40% of the way to 90%: after a JVM has warmed up, and before the last commits, which
    catch up on work done earlier."""
    first, last = samples[0][1], samples[-1][1]

    def nearest(share, among):
        return min(among, key=lambda sample: abs(sample[1] - first - share * (last - first)))

    start = nearest(0.4, samples[:-1])
    end = nearest(0.9, samples[samples.index(start) + 1 :])
    steady = samples[samples.index(start) : samples.index(end) + 1]
    return statistics.linear_regression(*zip(*steady, strict=True)).slope  # commits come in bursts


async def _coordinator(admin, group):
    """A new broker has none until it has been asked for one."""
    async with asyncio.timeout(_STALL_SECONDS):
        while True:
            with contextlib.suppress(GroupCoordinatorNotAvailableError):
                return await admin.find_coordinator(group)
            await asyncio.sleep(_SAMPLE_SECONDS)


async def final_rows(cluster, topic):
    """The last committed value under each key of a topic."""
    rows = {}
    async with Reader(cluster) as reader:
        found = await reader.ends([(topic, number) for number in range(PARTITIONS)], stable=False)
        for place, end in found.items():
            async for batch in reader.scan(place, 0, end):
                rows.update((record.key, record.value) for record in batch.records)
    return rows
