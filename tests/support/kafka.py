"""Kafka hosts inside the test's own event loop, and plain access to their topics."""

import asyncio
import contextlib
import itertools
import json

from aiokafka import AIOKafkaProducer

from foldbox.schemas.codec import to_command
from foldbox.schemas.names import partition_of
from foldbox.schemas.sets import SetMembers
from foldbox.streams.kafka.host import KafkaHost
from foldbox.streams.kafka.reader import Reader

_ports = itertools.count(1)


async def eventually(condition, seconds=60):
    """The first true value of `condition()`, which may be async."""
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := await value if asyncio.iscoroutine(value) else value:
                return value
            await asyncio.sleep(0.02)


def is_serving(host, count):
    return len(host.owners) == count and all(owner.tenure for owner in host.owners.values())


@contextlib.asynccontextmanager
async def running(folder, cluster, partitions=1, ready=True, **options):
    url = f"http://127.0.0.1:{next(_ports)}"  # a name in the group; nothing connects to it
    host = KafkaHost(folder, cluster, url=url, partitions=partitions, **options)
    await host.start()
    try:
        await eventually(lambda: host.joined and (not ready or is_serving(host, len(host.owners))))
        yield host
    finally:
        await host.stop()


async def add(host, key, element, **fields):
    command = to_command({"op": "set.add", "key": key, "element": element, **fields})
    (result,) = await host.owners[partition_of(key, host.partitions)].submit([command])
    return json.loads(result)


async def members(host, key):
    page = await host.owners[partition_of(key, host.partitions)].read(SetMembers(key=key))
    return page and page.members


async def publish(cluster, *commands, partition=0):
    async with AIOKafkaProducer(**cluster.client_options()) as producer:
        for command in commands:
            value = json.dumps(command).encode()
            await producer.send_and_wait(cluster.topic("commands"), value, partition=partition)


async def records_in(cluster, name, partition=0):
    place = cluster.topic(name), partition
    async with Reader(cluster) as reader:
        start, end = (await reader.starts([place]))[place], (await reader.ends([place]))[place]
        return [each async for batch in reader.scan(place, start, end) for each in batch.records]
