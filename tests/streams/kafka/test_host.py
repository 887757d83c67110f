import asyncio
import json

from aiokafka import AIOKafkaProducer, TopicPartition

from foldbox.streams.kafka.log import KafkaLog
from foldbox.streams.kafka.reader import Reader
from foldbox.streams.kafka.topics import administer
from foldbox.streams.kafka.transactor import Transactor
from support.kafka import add, eventually, is_serving, members, publish, records_in, running


def adding(element, **fields):
    return {"op": "set.add", "key": "cart", "element": element, **fields}


def spy(monkeypatch, cls, name):
    calls, original = [], getattr(cls, name)

    def recorded(self, *arguments):
        calls.append(arguments)
        return original(self, *arguments)

    monkeypatch.setattr(cls, name, recorded)
    return calls


async def test_a_checkpoint_holds_rows_results_dead_letters_and_the_offset(tmp_path, cluster):
    async with running(tmp_path, cluster) as host:
        await publish(cluster, adding("tea", at=5, id="a"), "junk")
        assert await members(host, "cart") == ["tea"]

    (row,) = await records_in(cluster, "sets")
    assert row.key == b"cart 0 element ~tea"
    results = [json.loads(each.value) for each in await records_in(cluster, "results")]
    arrived = results[0]["time"]
    assert json.loads(row.value) == {"element": "tea", "at": 5, "present": True, "arrived": arrived}
    assert [(each["id"], each["outcome"]) for each in results] == [
        ("a", "applied"),
        (None, "rejected"),
    ]
    (letter,) = await records_in(cluster, "dead-letters")
    assert json.loads(letter.value)["offset"] == 1
    async with administer(cluster) as topics:
        offsets = await topics.admin.list_consumer_group_offsets(cluster.namespace)
    assert offsets[TopicPartition(cluster.topic("commands"), 0)].offset == 2


async def test_the_agent_delivers_what_is_committed_and_nothing_aborted(
    tmp_path, cluster, monkeypatch
):
    async def cannot_read(*_):
        await asyncio.Event().wait()

    monkeypatch.setattr("foldbox.streams.kafka.host._POLL_SECONDS", 3600)
    monkeypatch.setattr(KafkaLog, "stream", cannot_read)  # so only the agent feeds the partition
    async with (
        running(tmp_path, cluster) as host,
        AIOKafkaProducer(transactional_id=cluster.namespace, **cluster.client_options()) as sender,
    ):
        for element, end in ("no", sender.abort_transaction), ("yes", sender.commit_transaction):
            await sender.begin_transaction()
            await sender.send_and_wait(
                cluster.topic("commands"), json.dumps(adding(element)).encode()
            )
            await end()
        await eventually(lambda: host.owners[0].tenure.partition.position == 4)
        assert await members(host, "cart") == ["yes"]


async def test_an_empty_disk_restores_rows_and_request_ids(tmp_path, cluster):
    async with running(tmp_path / "a", cluster) as host:
        first = await add(host, "cart", "tea", id="a")
    async with running(tmp_path / "b", cluster) as host:
        assert await members(host, "cart") == ["tea"]
        assert await add(host, "cart", "tea", id="a") == first | {"outcome": "duplicate"}
        assert host.owners[0].tally.commands <= 1  # restored, not folded again


async def test_a_restore_reports_how_far_it_has_got(tmp_path, cluster, monkeypatch, caplog):
    async with running(tmp_path / "a", cluster) as host:
        await add(host, "cart", "tea")
    monkeypatch.setattr("foldbox.streams.kafka.restore._REPORT_SECONDS", 0)
    with caplog.at_level("INFO", "foldbox"):
        async with running(tmp_path / "b", cluster):
            assert "partition 0: restored 100%" in caplog.text


async def test_a_standby_takes_over_without_reading_the_rows_again(tmp_path, cluster, monkeypatch):
    async with running(tmp_path / "a", cluster) as one, running(tmp_path / "b", cluster) as two:
        await eventually(lambda: len(one.standbys) + len(two.standbys) == 1)
        owner, standby = (one, two) if one.owners else (two, one)
        await add(owner, "cart", "tea", at=1)
        await eventually(lambda: standby._store.shelf(0).get("scart 0 element ~tea"))

        fetches = spy(monkeypatch, Reader, "fetch")
        await owner.stop()
        await eventually(lambda: is_serving(standby, 1))
        assert await members(standby, "cart") == ["tea"]
        assert ((cluster.topic("sets"), 0), 0) not in fetches


async def test_partitions_that_stay_are_not_disturbed_by_a_rebalance(tmp_path, cluster):
    async with running(tmp_path / "a", cluster, partitions=4) as one:
        before = {number: owner.tenure for number, owner in one.owners.items()}
        async with running(tmp_path / "b", cluster, partitions=4) as two:
            await eventually(lambda: is_serving(one, 2) and is_serving(two, 2))
            assert all(owner.tenure is before[number] for number, owner in one.owners.items())
            assert one.addresses == two.addresses
            assert sorted(one.addresses) == [0, 1, 2, 3]


async def test_an_owner_that_is_fenced_by_mistake_heals_and_loses_nothing(tmp_path, cluster):
    async with running(tmp_path, cluster) as host:
        intruder = Transactor(cluster, 0)
        await intruder.fence()
        await intruder.close()
        await publish(cluster, adding("tea"))
        await eventually(lambda: host.owners[0].tally.restarts and is_serving(host, 1))
        assert await members(host, "cart") == ["tea"]


async def test_an_idle_worker_writes_nothing(tmp_path, cluster, monkeypatch):
    monkeypatch.setattr("foldbox.streams.kafka.host._POLL_SECONDS", 0.05)
    async with running(tmp_path, cluster) as host:
        await add(host, "cart", "tea", id="a")
        await eventually(lambda: host.owners[0].tally.commands == 1)
        checkpoints, polls = host.owners[0].tally.checkpoints, spy(monkeypatch, Reader, "ends")
        await eventually(lambda: len(polls) > 20)
        assert host.owners[0].tally.checkpoints == checkpoints
        assert len(await records_in(cluster, "commands")) == 1
