"""Producers that write each record once, however often they have to retry."""

import asyncio
from typing import Any

from aiokafka import AIOKafkaProducer

from foldbox.streams.kafka import overrides
from foldbox.streams.kafka.cluster import Cluster


def new_producer(cluster: Cluster, **options: Any) -> AIOKafkaProducer:
    return AIOKafkaProducer(
        enable_idempotence=True,  # which implies acks=all
        max_batch_size=1_000_000,
        request_timeout_ms=10_000,
        retry_backoff_ms=20,
        **cluster.client_options() | options,
    )


class SharedProducer:
    """One producer for many tasks, started at its first use and again after a failure."""

    def __init__(self, cluster: Cluster, **options: Any) -> None:
        self._cluster, self._options = cluster, options
        self._producer: AIOKafkaProducer | None = None
        self._starting = asyncio.Lock()

    async def get(self) -> AIOKafkaProducer:
        return self._producer or await self._start()

    async def discard(self, failed: AIOKafkaProducer) -> None:
        """A failure may leave a gap in its sequence numbers. Another task may have replaced it."""
        if failed is self._producer:
            await self.close()

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            await overrides.abandon(producer)

    async def _start(self) -> AIOKafkaProducer:
        async with self._starting:
            if self._producer is None:
                producer = new_producer(self._cluster, **self._options)
                try:
                    await producer.start()
                except BaseException:
                    await overrides.abandon(producer)
                    raise
                self._producer = producer
            return self._producer
