"""Truncating and expiring give the space back, through Kafka's own cleaner."""

import json

from aiokafka.admin import NewTopic

from foldbox.schemas.boxes import BoxValue
from foldbox.schemas.codec import to_command
from foldbox.streams.kafka.topics import administer, settings
from support.kafka import eventually, members, records_in, running

TABLES = ["boxes", "sets"]
KEYS = [f"cart-{number}" for number in range(5)]
TURNS = 200
EAGER = {"segment.ms": "100", "delete.retention.ms": "100", "min.cleanable.dirty.ratio": "0"}


async def send(host, commands):
    results = await host.owners[0].submit([to_command(command) for command in commands])
    assert {json.loads(result)["outcome"] for result in results} == {"applied"}
    await host.owners[0].tenure.checkpoint()


def churn(key):
    """Every item but the last is put in and taken out again."""
    for turn in range(TURNS):
        ops = [["store", f"item {turn}", turn], ["erase", f"item {turn - 1}"]]
        yield {
            "op": "box.modify",
            "key": key,
            "ops": [*ops, ["update", "n", [["inc", 1]]]],
            "at": turn,
        }
        yield {"op": "set.add", "key": key, "element": turn, "at": turn}
        yield {"op": "set.remove", "key": key, "element": turn - 1, "at": turn}


def clean_up(key):
    yield {"op": "box.expire", "key": key, "age_ms": 50}
    yield {"op": "box.truncate", "key": key, "n": 2}
    yield {"op": "set.expire", "key": key, "age_ms": 1}


async def size_of(cluster, table):
    return sum(len(each.key) + len(each.value or b"") for each in await records_in(cluster, table))


async def compacted_size_of(cluster, table):
    """The least that the cleaner could leave if nothing were forgotten."""
    latest = {each.key: each.value for each in await records_in(cluster, table)}
    return sum(len(key) + len(value) for key, value in latest.items() if value)


async def values(host):
    boxes = [(await host.owners[0].read(BoxValue(key=key))).value for key in KEYS]
    return boxes, [await members(host, key) for key in KEYS]


async def test_the_topics_shrink_tenfold_and_still_restore_the_same_values(cluster, tmp_path):
    async with administer(cluster) as topics:
        await topics.admin.create_topics(
            [
                NewTopic(cluster.topic(table), 1, 1, topic_configs=settings(1)[table] | EAGER)
                for table in TABLES
            ]
        )
    expected = [{f"item {TURNS - 1}": TURNS - 1, "n": TURNS}] * len(KEYS), [[TURNS - 1]] * len(KEYS)

    async with running(tmp_path / "first", cluster) as host:
        await send(host, [command for key in KEYS for command in churn(key)])
        before = {table: await compacted_size_of(cluster, table) for table in TABLES}
        await send(host, [command for key in KEYS for command in clean_up(key)])

        async def has_shrunk():
            # The cleaner leaves the open segment alone, and only a write closes that.
            beat = {"op": "box.modify", "key": "beat", "ops": [["inc", 1]]}
            cut = {"op": "box.truncate", "key": "beat", "n": 0}
            await send(host, [beat, cut, {"op": "set.add", "key": "beat", "element": 1}])
            return all([await size_of(cluster, table) * 10 <= before[table] for table in TABLES])

        await eventually(has_shrunk, seconds=120)
        assert await values(host) == expected

    async with running(tmp_path / "empty disk", cluster) as host:
        assert await values(host) == expected
        late = to_command(
            {"op": "box.modify", "key": KEYS[0], "ops": [["store", "item 1", 1]], "at": 1}
        )
        (result,) = await host.owners[0].submit([late])
        assert json.loads(result)["code"] == "too_late"
