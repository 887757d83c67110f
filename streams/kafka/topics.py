"""A store's topics: making them, and naming what is wrong with them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Final

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from foldbox.schemas.base import TABLE_LETTERS
from foldbox.schemas.errors import StoreError
from foldbox.streams.kafka.cluster import Cluster
from foldbox.streams.kafka.login import check_login
from foldbox.streams.kafka.needs import BATCH_BYTES, PARTITIONS_DEFAULT, REQUIRED, settings
from foldbox.streams.kafka.overrides import Admin

_APPEAR_SECONDS_MAX: Final = 20


@dataclass(frozen=True)
class Layout:
    """What was found in topics that are fit for use."""

    partitions: int
    tombstones_ms: int
    """For how long every table keeps a tombstone."""


@contextlib.asynccontextmanager
async def administer(cluster: Cluster) -> AsyncIterator["Topics"]:
    """Connect, or say at once why that cannot be done."""
    await check_login(cluster)
    admin = Admin(request_timeout_ms=10_000, **cluster.client_options())
    try:
        await admin.start()
        yield Topics(cluster, admin)
    finally:
        await admin.close()


class Topics:
    def __init__(self, cluster: Cluster, admin: AIOKafkaAdminClient) -> None:
        self.cluster, self.admin = cluster, admin

    async def ensure(self, partitions: int | None = None, replicas: int | None = None) -> Layout:
        """Make the topics that are missing, and check them all."""
        counts = await self.partition_counts()
        if missing := [name for name in REQUIRED if name not in counts]:
            count = next(iter(counts.values()), partitions or PARTITIONS_DEFAULT)
            brokers = len((await self.admin.describe_cluster())["brokers"])
            await self._create(missing, count, replicas or min(brokers, 3))
        layout = await self._check_once_visible()
        if partitions not in (None, layout.partitions):
            raise StoreError(
                f"{partitions} partitions were asked for, but {self.cluster.topic('commands')} has "
                f"{layout.partitions}. Leave the setting out, or move the store to a new namespace "
                "with `foldbox export` and `foldbox import`."
            )
        return layout

    async def check(self) -> Layout:
        """Raises `StoreError` with the first fault and its fix."""
        counts = await self.partition_counts()
        for name in REQUIRED:
            self._check_count(name, counts)
        found = await self._configs()
        for name, required in REQUIRED.items():
            self._check_config(name, required, found[name])
        tombstones_ms = min(int(found[table]["delete.retention.ms"]) for table in TABLE_LETTERS)
        return Layout(counts["commands"], tombstones_ms)

    async def partition_counts(self) -> dict[str, int]:
        # Asking for a topic by name would have the broker make it, with the wrong settings.
        every = {
            topic["topic"]: topic["partitions"] for topic in await self.admin.describe_topics()
        }
        names = {name: self.cluster.topic(name) for name in REQUIRED}
        return {name: len(every[topic]) for name, topic in names.items() if every.get(topic)}

    async def _create(self, names: list[str], partitions: int, replicas: int) -> None:
        configs = settings(replicas)
        response = await self.admin.create_topics(
            [
                NewTopic(
                    self.cluster.topic(name), partitions, replicas, topic_configs=configs[name]
                )
                for name in names
            ]
        )
        for topic, code, *why in response.topic_errors:  # returned, not raised
            if code not in (0, errors.TopicAlreadyExistsError.errno):
                raise StoreError(
                    f"{topic} cannot be created ({why[0] or errors.for_code(code).__name__}). "
                    "`foldbox topics` prints what an administrator should create."
                )

    async def _check_once_visible(self) -> Layout:
        """New topics, ours or another worker's, reach the brokers one by one."""
        for _ in range(_APPEAR_SECONDS_MAX * 10):
            with contextlib.suppress(MissingTopic):
                return await self.check()
            await asyncio.sleep(0.1)
        return await self.check()

    async def _configs(self) -> dict[str, dict[str, str]]:
        names = {self.cluster.topic(name): name for name in REQUIRED}
        resources = [ConfigResource(ConfigResourceType.TOPIC, topic) for topic in names]
        (response,) = await self.admin.describe_configs(resources)
        found = {}
        for code, message, _, topic, entries in response.resources:
            if code == errors.UnknownTopicOrPartitionError.errno:
                raise MissingTopic(f"the topic {topic} does not exist")
            if code:
                raise StoreError(
                    f"the settings of {topic} cannot be read ({message}); "
                    "`foldbox topics` lists the ACLs that a worker needs"
                )
            found[names[topic]] = {entry[0]: entry[1] for entry in entries}
        return found

    def _check_count(self, name: str, counts: dict[str, int]) -> None:
        topic = self.cluster.topic(name)
        if name not in counts:
            raise MissingTopic(
                f"the topic {topic} does not exist. Check the namespace; `foldbox serve` creates "
                "a new store's topics, and `foldbox topics` prints them."
            )
        if counts[name] != counts["commands"]:
            raise StoreError(
                f"{topic} has {counts[name]} partitions and {self.cluster.topic('commands')} has "
                f"{counts['commands']}, but they must be equal and never change. Create them as "
                "`foldbox topics` prints them, or move the data to a new namespace with "
                "`foldbox export` and `foldbox import`."
            )

    def _check_config(self, name: str, required: dict[str, str], found: dict[str, str]) -> None:
        if int(found["max.message.bytes"]) < BATCH_BYTES:
            required = required | {"max.message.bytes": str(BATCH_BYTES)}
        topic = self.cluster.topic(name)
        for key, value in required.items():
            if found[key] != value:
                raise StoreError(
                    f"{topic} has {key}={found[key]}, and must have {value}. To fix it: "
                    f"kafka-configs.sh --bootstrap-server {self.cluster.brokers} --alter "
                    f"--topic {topic} --add-config {key}={value}"
                )


class MissingTopic(StoreError):
    """One of the store's topics is not there, or not yet."""
