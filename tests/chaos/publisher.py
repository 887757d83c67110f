"""A service that publishes straight to Kafka with librdkafka, in transactions, and aborts some.

librdkafka hashes keys its own way, so most of its records land in the wrong partition.
"""

import asyncio
import contextlib
import json
import time

from confluent_kafka import KafkaException, Producer

from chaos.lanes import BoxLane
from chaos.traffic import PATIENCE_SECONDS
from foldbox.schemas.names import partition_of

_CALL_SECONDS = 10


def publish_ballast(cluster, partitions):
    """A hundred thousand rows, so that a restore lasts long enough to be interrupted."""
    producer = Producer({"bootstrap.servers": cluster.brokers})
    for key in (f"ballast-{number}" for number in range(100)):
        commands = [{"op": "set.add", "key": key, "element": n, "at": 1} for n in range(1000)]
        home = partition_of(key, partitions)
        producer.produce(cluster.topic("commands"), json.dumps(commands), partition=home)
    assert producer.flush(PATIENCE_SECONDS) == 0


class Publisher:
    def __init__(self, cluster, random):
        self.lanes = [BoxLane(f"published-{number}") for number in range(4)]
        self.committed = self.aborted = 0
        self._cluster, self._random = cluster, random
        self._producer = None
        self._stopping = False

    @contextlib.asynccontextmanager
    async def publishing(self, traffic):
        """On leaving, each committed increment must come to count once, and no aborted one."""
        work = asyncio.create_task(asyncio.to_thread(self._run))
        try:
            yield self
        finally:
            self._stopping = True
            await work
        deadline = time.monotonic() + PATIENCE_SECONDS
        for lane in self.lanes:
            while (count := await traffic.check(lane)) < lane.begun:
                if time.monotonic() > deadline:
                    lane.complain(f"lost: {count} of {lane.begun} committed writes are there")
                    break
                await asyncio.sleep(0.1)
        traffic.lanes += self.lanes

    def _run(self):
        while not self._stopping:
            lane = self._random.choice(self.lanes)
            if self._random.random() < 0.3:
                self.aborted += self._try(lane.key, None, 10**6, Producer.abort_transaction)
            lane.begun += 1
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not self._try(lane.key, str(lane.begun), 1, Producer.commit_transaction):
                assert time.monotonic() < deadline, "the brokers take no transaction"
            self.committed += 1
            time.sleep(0.2)
        self._producer = None

    def _try(self, key, id, amount, finish):
        command = {"op": "box.modify", "key": key, "id": id, "ops": [["inc", amount]]}
        try:
            if self._producer is None:
                self._producer = self._new_producer()
            self._producer.begin_transaction()
            self._producer.produce(self._cluster.topic("commands"), json.dumps(command), key)
            self._producer.flush(_CALL_SECONDS)  # or an aborted record would never be sent
            finish(self._producer, _CALL_SECONDS)
        except KafkaException:
            self._producer = None  # the next one fences this one, and aborts what it left
        return self._producer is not None

    def _new_producer(self):
        producer = Producer(
            {
                "bootstrap.servers": self._cluster.brokers,
                "transactional.id": f"{self._cluster.namespace}-publisher",
                "transaction.timeout.ms": 1000 * _CALL_SECONDS,
                "log_level": 0,
            }
        )
        producer.init_transactions(_CALL_SECONDS)
        return producer
