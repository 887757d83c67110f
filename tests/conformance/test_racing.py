"""Many clients on one entity, through a network that loses replies, to workers that are killed."""

import asyncio
import contextlib
import random

import pytest

import foldbox
from foldbox import sha
from support.hosts import Cluster, Server
from support.records import cas, counter

CLIENTS = 50
KEY = "shop"


class LossyProxy:
    """Passes every request on, and hangs up in place of some of the replies to commands."""

    def __init__(self, port):
        self.port, self.dropped, self.random = port, 0, random.Random(1)

    async def serve(self, from_client, to_client):
        with contextlib.closing(to_client), contextlib.suppress(OSError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self.port)
            with contextlib.closing(to_server):
                requests = asyncio.create_task(self.pass_requests(from_client, to_server))
                try:
                    await self.pass_replies(from_server, to_client)
                finally:
                    requests.cancel()

    async def pass_requests(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)

    async def pass_replies(self, reader, writer):
        while data := await reader.read(1 << 16):
            if b'"outcome":' in data and self.random.random() < 0.3:
                self.dropped += b'"outcome":"applied"' in data
                return
            writer.write(data)


@pytest.fixture(params=["http", "kafka"])
def host(request, tmp_path):
    """A store of its own, and the port of one of its workers."""
    if request.param == "http":
        with Server(tmp_path / "data") as server:
            yield server, server.port
    else:
        brokers = request.getfixturevalue("brokers")
        with Cluster(tmp_path, brokers, "--session-timeout-ms", 3000, partitions=2) as cluster:
            yield cluster, cluster.workers[0].port


async def sign(db, name):
    await db.update(KEY, "order", lambda old: old | {"signed": [*old["signed"], name]})


async def take_number(db, name):
    """Swap the version by hand, and draw a number with it."""
    records, version = db.records(KEY), 0
    while True:
        swap = cas("order", "version", version, version + 1, sha([name, version]))
        try:
            return (await records.transact([swap, counter("n", name, "number")])).numbers[0]
        except foldbox.Conflict as conflict:
            version = conflict.result.expected


async def test_every_acknowledged_update_applies_once_and_numbers_have_no_gap(host):
    workers, port = host
    proxy, numbers, under_way = LossyProxy(port), {}, asyncio.Event()

    async def client(url, name):
        async with foldbox.connect_async(url, retry_seconds=120) as db:
            await sign(db, name)
            numbers[name] = await take_number(db, name)
            if len(numbers) == CLIENTS // 5:
                under_way.set()

    async def kill_midway():
        await under_way.wait()
        workers.kill()
        acknowledged = len(numbers)
        await asyncio.to_thread(workers.start)
        return acknowledged

    names = [f"client-{n}" for n in range(CLIENTS)]
    async with foldbox.connect_async(workers.url) as db:
        await db.records(KEY).put("order", {"version": 0, "signed": []})
        async with await asyncio.start_server(proxy.serve, "127.0.0.1", 0) as listener:
            url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
            async with asyncio.TaskGroup() as group:
                killing = group.create_task(kill_midway())
                for name in names:
                    group.create_task(client(url, name))
        entities = (await db.get("records", KEY))["entities"]

    assert killing.result() < CLIENTS, "the race was over before the kill"
    assert proxy.dropped > 0
    order = entities.pop("order")
    assert (sorted(order["signed"]), order["version"]) == (sorted(names), CLIENTS)
    assert sorted(numbers.values()) == list(range(1, CLIENTS + 1))
    assert entities == {name: {"number": number} for name, number in numbers.items()}
