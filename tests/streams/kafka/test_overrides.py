"""Each of aiokafka's traps, met on a real broker."""

import asyncio
import contextlib
import gc
import socket

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewTopic
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import KafkaError

from foldbox.schemas.system import FORMAT, Progress
from foldbox.streams.kafka import overrides, transactor
from foldbox.streams.kafka.producers import new_producer
from foldbox.streams.kafka.restore import PROGRESS_ADDRESS, Bookmark
from foldbox.streams.kafka.topics import administer
from foldbox.streams.kafka.transactor import Transactor
from foldbox.streams.log import Checkpoint
from support.kafka import eventually, records_in

PRODUCE, END_TRANSACTION = 0, 26


class Proxy:
    """Between one producer and the broker. It holds back the requests of the kind `withholds`."""

    def __init__(self, address):
        self.host, self.port = address.split(":")
        self.withholds, self.hangs_up, self.held = None, False, []

    @contextlib.asynccontextmanager
    async def serving(self, producer):
        server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        metadata, port = producer.client.cluster, server.sockets[0].getsockname()[1]
        find = metadata.broker_metadata
        metadata.broker_metadata = lambda node: find(node)._replace(port=port)
        yield self
        server.close()

    async def release(self):
        """Let the first held request arrive, late, and wait for the broker to deal with it."""
        answers, requests = await asyncio.open_connection(self.host, self.port)
        requests.write(self.held[0])
        await read_frame(answers)
        requests.close()

    async def _relay(self, from_client, to_client):
        from_broker, to_broker = await asyncio.open_connection(self.host, self.port)

        async def answer():
            with contextlib.suppress(EOFError, OSError):
                while True:
                    to_client.write(await read_frame(from_broker))

        answering = asyncio.create_task(answer())
        with contextlib.suppress(EOFError, OSError):
            while frame := await read_frame(from_client):
                if int.from_bytes(frame[4:6]) != self.withholds:
                    to_broker.write(frame)
                    continue
                self.held.append(frame)
                if self.hangs_up:
                    self.withholds = None
                    break
        answering.cancel()
        to_client.close()
        to_broker.close()


async def read_frame(stream):
    size = await stream.readexactly(4)
    return size + await stream.readexactly(int.from_bytes(size))


def checkpoint(**rows):
    rows = {f"s{name}": value for name, value in rows.items()}
    return Checkpoint(Progress(FORMAT, 1, "salt"), rows | {PROGRESS_ADDRESS: b"{}"}, [], [])


@pytest.fixture
async def topics(cluster):
    async with administer(cluster) as topics:
        await topics.ensure(1)


async def test_a_delayed_commit_cannot_end_the_next_transaction(cluster, topics):
    first = Transactor(cluster, 0)
    async with Proxy(cluster.brokers).serving(first._producer) as proxy:
        await first.fence()
        proxy.withholds, proxy.hangs_up = END_TRANSACTION, True
        with pytest.raises(KafkaError):  # aiokafka alone would send it again, and succeed
            await first.commit(checkpoint(doubtful=b"1"), Bookmark(0))
        await first.close()

        second = Transactor(cluster, 0)
        await second.fence()
        await second._producer.begin_transaction()
        await second._producer.send_and_wait(cluster.topic("sets"), b"1", key=b"half")
        await proxy.release()
        await second._producer.abort_transaction()
        await second.commit(checkpoint(whole=b"1"), Bookmark(0))
        await second.close()

    async def keys():
        return [record.key for record in await records_in(cluster, "sets")]

    assert await eventually(keys) == [b"whole"]


async def test_a_row_that_is_never_delivered_fails_the_commit(cluster, topics, monkeypatch):
    stuck = Transactor(cluster, 0)
    async with Proxy(cluster.brokers).serving(stuck._producer) as proxy:
        await stuck.fence()
        monkeypatch.setattr(transactor, "TRANSACTION_SECONDS_MAX", 0.5)
        proxy.withholds = PRODUCE
        with pytest.raises(TimeoutError):
            await stuck.commit(checkpoint(row=b"1"), Bookmark(0))
        async with asyncio.timeout(5):  # the producer's own `stop` would retry the row for ever
            await stuck.close()


async def test_a_row_that_the_broker_refuses_fails_the_commit(cluster, topics):
    sender = Transactor(cluster, 0)
    await sender.fence()
    with pytest.raises(KafkaError):
        await sender.commit(checkpoint(huge=b"x" * 1_100_000), Bookmark(0))
    await sender.close()
    assert await records_in(cluster, "system") == []


async def test_an_empty_control_batch_left_by_the_cleaner_is_passed(cluster):
    topic = cluster.topic("sets")
    eager = {"cleanup.policy": "compact", "segment.ms": "50", "delete.retention.ms": "1"}
    async with administer(cluster) as topics:
        settings = eager | {"min.cleanable.dirty.ratio": "0"}
        await topics.admin.create_topics([NewTopic(topic, 1, 1, topic_configs=settings)])
    fenced, fencer = Transactor(cluster, 0), Transactor(cluster, 0)
    await fenced.fence()
    await fenced._producer.begin_transaction()
    await fenced._producer.send_and_wait(topic, b"aborted", key=b"row")
    await fencer.fence()
    await asyncio.gather(fenced.close(), fencer.close())

    async def stock_consumer_fails(producer: AIOKafkaProducer):
        await producer.send_and_wait(topic, b"kept", key=b"row")
        options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
        async with AIOKafkaConsumer(
            fetch_max_wait_ms=50, **cluster.client_options(), **options
        ) as consumer:
            consumer.assign([TopicPartition(topic, 0)])
            try:
                await consumer.getmany(timeout_ms=200)
            except KafkaError as error:
                return "did not contain any records" in str(error)

    async with new_producer(cluster) as producer:
        await eventually(lambda: stock_consumer_fails(producer))
    assert {record.value for record in await records_in(cluster, "sets")} == {b"kept"}


@contextlib.asynccontextmanager
async def whole_fetches(cluster, wanted_from):
    """Gives a function that fetches the values of one command batch, of the five that there are."""
    place = TopicPartition(cluster.topic("commands"), 0)
    async with new_producer(cluster) as producer:
        for number in range(5):
            await producer.send_and_wait(place.topic, b"%d" % number, partition=0)

    async def fetch():
        (whole,) = (await consumer.getmany(timeout_ms=10_000))[place]
        return [record.value for record in whole.value.records]

    overrides.whole_fetches.set(lambda _: wanted_from)
    options = {"auto_offset_reset": "earliest", "max_partition_fetch_bytes": 1}
    async with AIOKafkaConsumer(**cluster.client_options(), **options) as consumer:
        consumer.assign([place])
        yield fetch


async def test_whole_fetches_skip_what_the_partition_reads_for_itself(cluster, topics):
    async with whole_fetches(cluster, wanted_from=3) as fetch:
        assert [await fetch() for _ in range(3)] == [[b"0"], [b"3"], [b"4"]]


async def test_a_whole_fetch_is_freed_without_the_cycle_collector(cluster, topics):
    async with whole_fetches(cluster, wanted_from=0) as fetch:
        gc.collect()
        gc.disable()
        try:
            for _ in range(5):
                await fetch()
            held = [each for each in gc.get_objects() if isinstance(each, PartitionRecords)]
        finally:
            gc.enable()
    assert not [each for each in held if each._tp.topic == cluster.topic("commands")]


async def test_the_topics_can_be_checked_while_a_broker_is_down(cluster):
    async with administer(cluster) as topics:
        layout = await topics.ensure(1)
        brokers = topics.admin._client.cluster._brokers
        with socket.socket() as down:
            down.bind(("127.0.0.1", 0))  # and never listens
            (up,) = brokers.values()
            brokers[up.nodeId + 1] = up._replace(nodeId=up.nodeId + 1, port=down.getsockname()[1])
            assert [await topics.check() for _ in range(10)] == [layout] * 10


async def test_whoever_waits_on_an_abandoned_producer_is_told_at_once(cluster, topics):
    producer = new_producer(cluster)
    async with Proxy(cluster.brokers).serving(producer) as proxy:
        await producer.start()
        proxy.withholds = PRODUCE
        delivery = await producer.send(cluster.topic("commands"), b"[]", partition=0)
        await overrides.abandon(producer)
        assert isinstance(delivery.exception(), KafkaError)
