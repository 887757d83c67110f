"""A worker's connections to Kafka that all its partitions share."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator

from aiokafka import errors
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment

from foldbox.schemas.errors import StoreError
from foldbox.streams.kafka.cluster import Cluster
from foldbox.streams.kafka.producers import SharedProducer
from foldbox.streams.kafka.reader import REQUEST_SECONDS_MAX, Reader
from foldbox.streams.kafka.topics import Layout, Topics, administer
from foldbox.streams.log import Appended


@contextlib.asynccontextmanager
async def open_link(
    cluster: Cluster, partitions: int | None, replicas: int | None
) -> AsyncIterator["Link"]:
    async with administer(cluster) as topics:
        layout = await topics.ensure(partitions, replicas)
        async with Reader(cluster) as reader:
            link = Link(topics, layout, reader)
            try:
                yield link
            finally:
                await link.producer.close()


class Link:
    def __init__(self, topics: Topics, layout: Layout, reader: Reader) -> None:
        self.topics, self.layout, self.reader = topics, layout, reader
        self.cluster = topics.cluster
        self.commands = self.cluster.topic("commands")
        self.client_id = f"foldbox-{secrets.token_hex(8)}"
        """The name by which the group knows this worker."""
        self.producer = SharedProducer(self.cluster)

    async def append(self, partition: int, value: bytes) -> Appended:
        """Outside any transaction, and once, however often the producer has to retry."""
        async with asyncio.timeout(REQUEST_SECONDS_MAX):
            producer = await self.producer.get()
            try:
                sent = await producer.send_and_wait(self.commands, value, partition=partition)
            except errors.KafkaError:
                await self.producer.discard(producer)
                raise
        if sent.timestamp_type != 1:
            await self.topics.check()  # names the setting: with no broker time there is no clock
            raise errors.KafkaError("the broker gave a command no timestamp")
        return Appended(sent.offset, sent.timestamp, value)

    async def check(self) -> None:
        """Raises `StoreError` if the topics have been changed so that they are unfit."""
        layout = await self.topics.check()
        if layout.partitions != self.layout.partitions:
            raise StoreError(
                f"the topics had {self.layout.partitions} partitions and now have "
                f"{layout.partitions}, so keys would be looked for in the wrong place. Move the "
                "store to a new namespace with `foldbox export` and `foldbox import`."
            )
        self.layout = layout

    async def is_assigned(self, partition: int) -> bool:
        """Whether the group, as its coordinator sees it now, has given `partition` to us."""
        (response,) = await self.topics.admin.describe_consumer_groups([self.cluster.namespace])
        code, _, state, _, _, members, *_ = response.groups[0]
        if code or state != "Stable":
            return False
        for _, client_id, _, _, assignment in members:
            if client_id == self.client_id and assignment:
                owned = dict(ConsumerProtocolMemberAssignment.decode(assignment).assignment)
                if partition in owned.get(self.commands, ()):
                    return True
        return False
