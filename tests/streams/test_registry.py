import json
from dataclasses import replace

import pytest
from aiokafka import AIOKafkaProducer

from foldbox.schemas.errors import StoreError
from foldbox.streams.log import Appended, Batch
from foldbox.streams.partition import Partition
from foldbox.streams.registry import Registry, SchemaNeeded
from support import avro
from support.kafka import eventually, members, records_in, running
from support.registry import serving_registry

OLDER = avro.record("foldbox.sets.SetAdd", key="string", element="string")
NEWER = avro.record("foldbox.sets.SetAdd", region="string", key="string", element="string")


def adding(element, schema_id=1):
    return avro.framed(schema_id, OLDER, {"key": "k", "element": element})


@pytest.fixture
async def registry():
    async with serving_registry() as registry:
        registry.schemas = {1: OLDER, 2: NEWER}
        yield registry


async def fold(partition, *values):
    start = partition.position
    records = [Appended(start + index, 1, value) for index, value in enumerate(values)]
    batch = Batch(start, records, start + len(records))
    while partition.position < batch.end:
        try:
            list(partition.fold(batch))
        except SchemaNeeded as needed:
            await partition.schemas.fetch(needed.schema_id, batch.end)


async def test_the_first_use_of_a_schema_waits_for_its_checkpoint_and_later_ones_need_no_registry(
    store, registry
):
    first = Partition(store.shelf(0), 0, 1, registry=Registry(registry.url))
    await fold(first, adding("tea"), adding("jam"))
    assert first.step.unrepeatable
    first.shelve(first.cut(), [])

    second = Partition(store.shelf(0), 0, 1)
    await fold(second, adding("oat"))
    assert not second.step.unrepeatable
    assert not second.dispatcher.dead_letters
    assert registry.asked == [1]


async def test_an_unknown_id_is_parked_and_asked_for_again_by_later_records(store, registry):
    partition = Partition(store.shelf(0), 0, 1, registry=Registry(registry.url))
    await fold(partition, adding("tea", 9), adding("jam", 9), bytes(9))
    registry.schemas[9] = OLDER
    await fold(partition, adding("oat", 9))
    assert [letter.code for letter in partition.dispatcher.dead_letters] == ["unknown_schema"] * 3
    assert registry.asked == [9, 9]


@pytest.mark.parametrize("status", [200, 401, 404, 503])
async def test_an_answer_that_is_not_the_registrys_own_is_an_outage(registry, status):
    registry.outage = status
    with pytest.raises(StoreError, match=f"answered {status}") as caught:
        await Registry(registry.url.replace("//", "//ann:secret@")).schema(1)
    assert "secret" not in str(caught.value)
    assert registry.logins[0] == "Basic YW5uOnNlY3JldA=="


async def test_a_registry_that_has_stopped_is_an_outage():
    async with serving_registry() as stopped:
        pass
    with pytest.raises(StoreError, match="cannot be reached"):
        await Registry(stopped.url).schema(1)


async def test_on_kafka_an_outage_holds_the_partition_and_parks_nothing(
    tmp_path, cluster, registry
):
    registry.outage = 503
    values = [
        json.dumps({"op": "set.add", "key": "k", "element": "before"}).encode(),
        adding("older"),
        avro.framed(2, NEWER, {"region": "eu", "key": "k", "element": "newer"}),
    ]
    async with running(tmp_path, replace(cluster, registry=registry.url)) as host:
        async with AIOKafkaProducer(**cluster.client_options()) as producer:
            for value in values:
                await producer.send_and_wait(cluster.topic("commands"), value)
        await eventually(lambda: "waiting for schema 1" in host.owners[0].status)
        registry.outage = None
        await eventually(lambda: host.owners[0].status == "ready")
        assert await members(host, "k") == ["before", "newer", "older"]
    assert await records_in(cluster, "dead-letters") == []
