"""Commands on their way from a program straight into the command topic."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Sequence

from aiokafka import AIOKafkaProducer, errors

from foldbox.schemas import codec
from foldbox.schemas.errors import OutcomeUnknown, StoreError, Unavailable
from foldbox.schemas.names import partition_of
from foldbox.streams.kafka.cluster import Cluster
from foldbox.streams.kafka.producers import SharedProducer
from foldbox.streams.kafka.topics import administer

Join = Callable[[Sequence[bytes]], bytes]
"""Makes one record of encoded commands."""


async def count_partitions(cluster: Cluster) -> int:
    """Raises `StoreError` if there is no such store, where a producer might create its topic."""
    async with administer(cluster) as topics:
        counts = await topics.partition_counts()
    if "commands" not in counts:
        raise StoreError(
            f"the topic {cluster.topic('commands')} does not exist, or this user may not see it. "
            "Check the namespace; `foldbox serve` creates a new store's topics."
        )
    return counts["commands"]


class Outlet:
    def __init__(self, cluster: Cluster, partitions: int, join: Join, seconds: float) -> None:
        self._cluster, self._partitions = cluster, partitions
        self._join, self._seconds = join, seconds
        self._producer = SharedProducer(cluster, client_id="foldbox-publisher")

    async def deliver(self, commands: Iterable[tuple[str, bytes]]) -> dict[int, int]:
        """Log encoded commands, given with their keys. Returns each partition's first offset."""
        groups: dict[int, list[bytes]] = defaultdict(list)
        for key, data in commands:
            groups[partition_of(key, self._partitions)].append(data)
        async with self._sending() as producer:
            offsets = await asyncio.gather(
                *(self._send(producer, *each) for each in groups.items())
            )
        return dict(zip(groups, offsets, strict=True))

    async def close(self) -> None:
        await self._producer.close()

    async def _send(self, producer: AIOKafkaProducer, partition: int, commands: list[bytes]) -> int:
        """One record at a time, so that none can land after an earlier one has failed."""
        topic, offsets = self._cluster.topic("commands"), []
        for group in codec.pack(commands):
            sent = await producer.send_and_wait(topic, self._join(group), partition=partition)
            offsets.append(int(sent.offset))
        return offsets[0]

    @contextlib.asynccontextmanager
    async def _sending(self) -> AsyncIterator[AIOKafkaProducer]:
        producer = None
        try:
            async with asyncio.timeout(self._seconds):  # aiokafka would retry for ever
                yield (producer := await self._producer.get())
        except (errors.KafkaError, TimeoutError) as error:
            if producer is None:
                raise Unavailable(f"no Kafka broker answers: {error!r}") from error
            await self._producer.discard(producer)
            if isinstance(error, errors.TopicAuthorizationFailedError):
                topic = self._cluster.topic("commands")
                raise StoreError(f"this user may not write to {topic}") from error
            raise OutcomeUnknown(f"Kafka did not confirm these commands: {error!r}") from error
