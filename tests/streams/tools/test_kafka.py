"""The tools on a real broker, where the topics have been harmed or the tool is cut short."""

import asyncio
import io
import json
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions, RecordsToDelete

from foldbox.schemas.errors import StoreError
from foldbox.streams.kafka.reader import Reader
from foldbox.streams.kafka.topics import administer
from foldbox.streams.kafka.transactor import Transactor
from foldbox.streams.tools.backup import import_
from foldbox.streams.tools.sites import Address, open_site
from support.kafka import add, eventually, members, publish, running
from support.tools import differences, exported


def at(cluster):
    return Address(Path(), cluster)


def adding(element):
    return {"op": "set.add", "key": "cart", "element": element}


async def export_of(cluster):
    async with open_site(at(cluster)) as site:
        data, summary = await exported(site)
    rows = [json.loads(line) for line in data.splitlines() if line.startswith(b'["s')]
    return data, [row["element"] for _, row in rows if "element" in row], summary.missing


@pytest.fixture
async def stopped(tmp_path, cluster):
    """A store with one element, and no worker."""
    async with running(tmp_path / "old", cluster) as host:
        await add(host, "cart", "folded")
    return cluster


async def test_an_export_folds_what_no_worker_has(stopped):
    await publish(stopped, adding("unread"))
    assert (await export_of(stopped))[1:] == (["folded", "unread"], [])


async def test_an_export_names_the_commands_that_retention_took_unread(stopped):
    await publish(stopped, adding("lost"), adding("later"))
    async with administer(stopped) as topics:
        place = TopicPartition(stopped.topic("commands"), 0)
        await topics.admin.delete_records({place: RecordsToDelete(2)})
    _, elements, (missing,) = await export_of(stopped)
    assert elements == ["folded", "later"]
    assert "offsets 1 to 1 of partition 0 were deleted before they were folded" in missing
    with pytest.raises(StoreError, match="cannot be replayed"):
        await differences(at(stopped))


@pytest.mark.parametrize("recreated", [False, True])
async def test_an_export_outlasts_the_command_topic(stopped, recreated):
    async with administer(stopped) as topics:
        await topics.admin.delete_topics([stopped.topic("commands")])

        async def is_gone():
            return "commands" not in await topics.partition_counts()

        await eventually(is_gone)
        if recreated:
            await topics.ensure()
    _, elements, (missing,) = await export_of(stopped)
    assert elements == ["folded"]
    assert "was deleted, recreated or truncated" in missing


@pytest.mark.parametrize("every_topic", [False, True])
async def test_an_export_outlasts_added_partitions(stopped, every_topic):
    async with administer(stopped) as topics:
        names = await topics.partition_counts() if every_topic else ["commands"]
        await topics.admin.create_partitions({stopped.topic(n): NewPartitions(2) for n in names})

        async def have_grown():
            counts = await topics.partition_counts()
            return all(counts[name] == 2 for name in names)

        await eventually(have_grown)
    await publish(stopped, adding("astray"), partition=1)
    _, elements, (missing,) = await export_of(stopped)
    assert elements == ["folded"]
    assert "partition 1 was added to the command topic later" in missing


@pytest.mark.parametrize("commits", [1, 3, 5])
async def test_no_worker_serves_a_half_import_and_another_try_finishes_it(
    tmp_path, stopped, commits
):
    data, new = (await export_of(stopped))[0], replace(stopped, namespace=f"{stopped.namespace}-2")
    real, allowed = Transactor.commit, iter(range(commits))

    async def failing(*arguments):
        if next(allowed, None) is None:
            raise StoreError("cut short")
        await real(*arguments)

    with mock.patch.object(Transactor, "commit", failing), pytest.raises(StoreError):
        await import_(io.BytesIO(data), at(new), partitions=2)
    async with running(tmp_path / "new", new, partitions=2, ready=False) as host:
        for number in range(1 if commits == 5 else 2):  # by then partition 1 has all its rows
            await eventually(lambda n=number: "has not finished" in host.owners[n].status)
    with pytest.raises(StoreError, match="another file"):
        await import_(io.BytesIO((await export_of(stopped))[0]), at(new))

    await import_(io.BytesIO(data), at(new))
    async with running(tmp_path / "new", new, partitions=2) as host:
        assert await members(host, "cart") == ["folded"]
    assert await differences(at(new)) == []


async def test_a_row_that_the_cleaner_takes_during_the_copy_is_not_missed(tmp_path, cluster):
    """The cleaner's part is played here, since it cannot be made to strike at one moment."""
    async with running(tmp_path, cluster) as host:

        async def write(element):
            await add(host, "cart", element)
            await host.owners[0].tenure.checkpoint()

        await write("tea")
        real, struck = Reader.fetch, asyncio.Event()

        async def cleaned(reader, place, offset):
            if place[0].endswith(".sets") and offset == 0 and not struck.is_set():
                struck.set()
                await write("tea")  # a newer row, beyond the cut, for which the first one goes
                batch = await real(reader, place, offset)
                return batch._replace(records=batch.records[1:])
            return await real(reader, place, offset)

        with mock.patch.object(Reader, "fetch", cleaned):
            assert await differences(at(cluster)) == []
        assert struck.is_set()
