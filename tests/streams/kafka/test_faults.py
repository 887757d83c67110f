"""What an operator can get wrong is found, and named with its fix."""

import json

import pytest
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewPartitions, NewTopic, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from foldbox.broker import free_ports
from foldbox.schemas.errors import StoreError, Unavailable
from foldbox.streams.kafka import needs, restore
from foldbox.streams.kafka.cluster import Cluster
from foldbox.streams.kafka.topics import administer
from foldbox.streams.log import wall_clock
from support.kafka import add, eventually, members, publish, records_in, running

HOUR = 3_600_000


async def create(cluster, name, partitions=1, **changes):
    settings = needs.settings(1)[name] | changes
    async with administer(cluster) as topics:
        await topics.admin.create_topics(
            [NewTopic(cluster.topic(name), partitions, 1, topic_configs=settings)]
        )
        await eventually(lambda: has(topics, name))


async def has(topics, name):
    return name in await topics.partition_counts()


async def delete(cluster, *names):
    async def gone():
        return not set(names) & set(await topics.partition_counts())

    async with administer(cluster) as topics:
        await topics.admin.delete_topics([cluster.topic(name) for name in names])
        await eventually(gone)


async def stall(host):
    await eventually(lambda: isinstance(host.owners[0].trouble, StoreError))
    return host.owners[0].status


def test_three_brokers_give_three_replicas_of_which_two_must_have_a_write():
    assert {each["min.insync.replicas"] for each in needs.settings(3).values()} == {"2"}


@pytest.mark.parametrize(
    ("name", "setting", "value", "fix"),
    [
        ("commands", "message.timestamp.type", "CreateTime", "timestamp.type=LogAppendTime"),
        ("commands", "cleanup.policy", "compact", "cleanup.policy=delete"),
        ("sets", "cleanup.policy", "compact,delete", "cleanup.policy=compact$"),
        ("system", "max.message.bytes", "100000", "max.message.bytes=1048588"),
    ],
)
async def test_a_wrong_setting_stops_the_start(tmp_path, cluster, name, setting, value, fix):
    await create(cluster, name, **{setting: value})
    with pytest.raises(StoreError, match=f"{name} has {setting}={value}.*--add-config .*{fix}"):
        async with running(tmp_path, cluster):
            pass


async def test_partition_counts_must_agree(tmp_path, cluster):
    await create(cluster, "commands", partitions=2)
    with pytest.raises(StoreError, match=r"3 partitions were asked for, but .* has 2"):
        async with running(tmp_path, cluster, partitions=3):
            pass
    await delete(cluster, "logs")
    await create(cluster, "logs", partitions=1)
    with pytest.raises(StoreError, match=r"logs has 1 partitions and .*commands has 2"):
        async with running(tmp_path, cluster, partitions=None):
            pass


async def test_partitions_added_to_every_topic_are_noticed(tmp_path, cluster):
    async with running(tmp_path, cluster):
        pass
    async with administer(cluster) as topics:

        async def grown():
            return set((await topics.partition_counts()).values()) == {2}

        await topics.admin.create_partitions(
            {cluster.topic(name): NewPartitions(2) for name in needs.REQUIRED}
        )
        await eventually(grown)
    async with running(tmp_path, cluster, partitions=None, ready=False) as host:
        assert "made with 1 partitions and now has 2" in await stall(host)
        await eventually(lambda: host.owners[1].trouble)
        assert host.owners[1].tenure is None  # or it would fold keys whose rows lie elsewhere


async def test_a_setting_changed_under_a_worker_stalls_it_until_mended(
    tmp_path, cluster, monkeypatch
):
    async def set_policy(policy):
        settings = needs.settings(1)["sets"] | {"cleanup.policy": policy}
        async with administer(cluster) as topics:
            resource = ConfigResource(ConfigResourceType.TOPIC, cluster.topic("sets"), settings)
            await topics.admin.alter_configs([resource])

    monkeypatch.setattr("foldbox.streams.kafka.host._CHECK_SECONDS", 0.1)
    async with running(tmp_path, cluster) as host:
        await set_policy("delete")
        assert "cleanup.policy=delete, and must have compact" in await stall(host)
        await set_policy("compact")
        await eventually(lambda: host.owners[0].status == "ready")
        assert (await add(host, "cart", "tea"))["outcome"] == "applied"


async def test_commands_deleted_before_they_were_folded_are_not_skipped(tmp_path, cluster):
    await create(cluster, "commands")
    await publish(cluster, *[{"op": "set.add", "key": "k", "element": n} for n in range(3)])
    async with administer(cluster) as topics:
        await topics.admin.delete_records(
            {TopicPartition(cluster.topic("commands"), 0): RecordsToDelete(2)}
        )
    async with running(tmp_path, cluster, ready=False) as host:
        assert "retention has deleted offsets 0 to 1" in await stall(host)


async def test_an_old_disk_under_recreated_topics_is_wiped(tmp_path, cluster):
    async with running(tmp_path / "old", cluster) as host:
        await add(host, "cart", "old")
    await delete(cluster, *needs.REQUIRED)
    async with running(tmp_path / "new", cluster) as host:
        for element in "a", "b", "c":  # so that the new topics are longer than the old
            await add(host, "cart", element)
            await host.owners[0].tenure.checkpoint()
    async with running(tmp_path / "old", cluster) as host:
        assert await members(host, "cart") == ["a", "b", "c"]


@pytest.mark.parametrize("disk", ["kept", "lost"])
@pytest.mark.parametrize(("name", "cause"), [("sets", "has lost rows"), ("commands", "recreated")])
async def test_one_recreated_topic_is_not_taken_for_empty(tmp_path, cluster, disk, name, cause):
    async with running(tmp_path / "kept", cluster) as host:
        await add(host, "cart", "tea")
        await host.owners[0].tenure.checkpoint()
        await add(host, "cart", "milk")
    await delete(cluster, name)
    async with running(tmp_path / disk, cluster, ready=False) as host:
        assert cause in await stall(host)


@pytest.mark.parametrize(("away_ms", "ghosts"), [(HOUR // 4, ["ghost"]), (HOUR * 9 // 10, [])])
async def test_a_copy_that_may_miss_a_tombstone_is_rebuilt(
    tmp_path, cluster, monkeypatch, away_ms, ghosts
):
    await create(cluster, "sets", **{"delete.retention.ms": str(HOUR)})
    async with running(tmp_path / "a", cluster) as host:
        await add(host, "cart", "tea")
        host._store.shelf(0).write(
            [(b"scart 0 element ~ghost", b'{"element":"ghost","at":1,"present":true}')]
        )
    async with running(tmp_path / "b", cluster) as host:
        await add(host, "cart", "milk")
    monkeypatch.setattr(restore, "wall_clock", lambda: wall_clock() + away_ms)
    async with running(tmp_path / "a", cluster) as host:
        assert await members(host, "cart") == [*ghosts, "milk", "tea"]


async def test_topics_of_a_newer_format_are_left_alone(tmp_path, cluster):
    async with running(tmp_path / "a", cluster):
        pass
    last = (await records_in(cluster, "system"))[-1]
    async with AIOKafkaProducer(**cluster.client_options()) as producer:
        newer = json.dumps(json.loads(last.value) | {"format": 99}).encode()
        await producer.send_and_wait(cluster.topic("system"), newer, key=last.key)
    async with running(tmp_path / "b", cluster, ready=False) as host:
        assert "format 99" in await stall(host)
    assert (await records_in(cluster, "system"))[-1].value == newer


async def test_no_broker_is_said_at_once(tmp_path):
    with pytest.raises(Unavailable, match=r"no Kafka broker answers at 127\.0\.0\.1"):
        async with running(tmp_path, Cluster(f"127.0.0.1:{free_ports(1)[0]}")):
            pass
