import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import foldbox
from foldbox.schemas import codec
from foldbox.schemas.names import partition_of
from foldbox.streams.kafka.topics import administer
from support.kafka import members, records_in, running

FORMATS = pytest.mark.parametrize("format", ["json", "avro"])


def adding(key, element, **fields):
    return {"op": "set.add", "key": key, "element": element, **fields}


@pytest.fixture
def topics(cluster):
    """A store of two partitions that no worker serves."""

    async def create():
        async with administer(cluster) as admin:
            await admin.ensure(2)

    asyncio.run(create())
    return cluster


def logged(cluster, partition):
    """The commands of each record."""
    records = asyncio.run(records_in(cluster, "commands", partition))
    return [codec.decode_record(record.value) for record in records]


def elements(cluster, key):
    records = logged(cluster, partition_of(key, 2))
    return [command.element for record in records for command in record if command.key == key]


@FORMATS
def test_commands_share_records_in_their_keys_partitions_and_keep_their_order(topics, format):
    with foldbox.Publisher(topics.brokers, topics.namespace, format=format) as publisher:
        publisher.publish(adding(f"k{n % 10}", [n, "x" * 1000]) for n in range(5000))
    for partition in range(2):
        records = logged(topics, partition)
        keys = {command.key for record in records for command in record}
        assert {partition_of(key, 2) for key in keys} == {partition}
        assert len(records) < 250
    assert [n for n, _ in elements(topics, "k3")] == list(range(3, 5000, 10))


def test_threads_share_a_publisher_and_closing_it_flushes(topics):
    with foldbox.Publisher(topics.brokers, topics.namespace) as publisher:

        def write(key):
            for number in range(2000):
                publisher.send(foldbox.draft.set(key).add(number))

        with ThreadPoolExecutor() as pool:
            list(pool.map(write, "abc"))
    assert [elements(topics, key) for key in "abc"] == [list(range(2000))] * 3
    with pytest.raises(foldbox.StoreError, match="closed"):
        publisher.send(adding("a", 1))


def test_a_bad_command_raises_at_once_and_those_before_it_are_sent(topics):
    with foldbox.Publisher(topics.brokers, topics.namespace) as publisher:
        with pytest.raises(foldbox.Rejected, match="did you mean `at`"):
            publisher.publish([adding("k", 1), adding("k", 2, att=1), adding("k", 3)])
        with pytest.raises(foldbox.Rejected, match="a command is a dict"):
            publisher.publish(adding("k", 4))
    assert elements(topics, "k") == [1]


def test_what_is_queued_at_a_fork_or_at_exit_is_sent_once(topics):
    program = f"""
import foldbox, os
publisher = foldbox.Publisher({topics.brokers!r}, {topics.namespace!r})
publisher.send({adding("k", "before")})
if (child := os.fork()) == 0:
    publisher.publish([{adding("k", "child")}])
    os._exit(0)
os.waitpid(child, 0)
publisher.send({adding("k", "last")})
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
    assert sorted(elements(topics, "k")) == ["before", "child", "last"]


def test_after_a_failed_delivery_nothing_later_is_taken(topics):
    publisher = foldbox.Publisher(topics.brokers, topics.namespace, timeout_seconds=1e-9)
    publisher.send(adding("k", 1))
    for call in publisher.flush, lambda: publisher.send(adding("k", 2)), publisher.close:
        with pytest.raises(foldbox.OutcomeUnknown, match="may be missing"):
            call()
    assert elements(topics, "k") == []


def test_a_store_that_does_not_exist_is_named_and_not_created(cluster):
    for _ in range(2):
        with pytest.raises(foldbox.StoreError, match=f"{cluster.namespace}.commands does not"):
            foldbox.Publisher(cluster.brokers, cluster.namespace)


async def test_closing_reports_commands_that_never_had_a_connection(cluster):
    publisher = foldbox.AsyncPublisher(cluster.brokers, cluster.namespace)
    await publisher.send(adding("k", 1))
    with pytest.raises(foldbox.StoreError, match="does not exist"):
        await publisher.close()
    await publisher.close()


def test_with_no_worker_the_outcome_is_unknown_and_the_commands_can_be_sent_again(topics):
    with (
        foldbox.Publisher(topics.brokers, topics.namespace, timeout_seconds=1) as publisher,
        pytest.raises(foldbox.OutcomeUnknown) as caught,
    ):
        publisher.apply(adding("k", 1))
    assert [command.id is not None for command in caught.value.commands] == [True]


@FORMATS
async def test_verdicts_come_from_the_results_topic(tmp_path, cluster, format):
    async with (
        running(tmp_path, replace(cluster, topic_format=format), partitions=2) as host,
        foldbox.AsyncPublisher(cluster.brokers, cluster.namespace, format=format) as publisher,
    ):
        await publisher.send(adding("a", "tea", id="1"))
        results = await publisher.batch(
            [
                adding("a", "jam", id="1"),
                adding("d", "tea", id="2", at=5),
                adding("d", "tea", id="2", at=5),
                adding("d", "tea", at=4),
                {"op": "graph.define", "key": "g", "source": "not a graph"},
                {"op": "store.configure", "id_window_ms": 60_000},
                {"op": "nope", "key": "a"},
            ]
        )
        assert [result.outcome for result in results] == [
            *("rejected", "applied", "duplicate", "no_change"),
            *("rejected", "applied", "rejected"),
        ]
        assert results[0].code == "key_reused"

        many = await asyncio.gather(*(publisher.set(f"k{n}").add(n) for n in range(50)))
        assert [(each.key, each.outcome) for each in many] == [
            (f"k{n}", "applied") for n in range(50)
        ]
        assert await members(host, "a") == ["tea"]
