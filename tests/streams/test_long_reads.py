import asyncio
import threading

import pytest

from foldbox.processors.registry import READERS
from foldbox.schemas.boxes import BoxModify, BoxReplica, BoxTruncate, BoxValue
from foldbox.schemas.keys import Erase
from foldbox.streams import long_reads
from foldbox.streams.embedded import EmbeddedHost


@pytest.fixture
async def owner(tmp_path, monkeypatch):
    monkeypatch.setattr(long_reads, "_IN_PLACE_BYTES_MAX", 500)
    host = EmbeddedHost(tmp_path)
    await host.start()
    yield host.owners[0]
    await host.stop()


@pytest.mark.parametrize("query", [BoxValue(key="k"), BoxReplica(key="k")])
@pytest.mark.parametrize("op", [["erase", "7"], ["delete_pair", "7", 7]])
async def test_a_long_read_shows_one_moment_while_writes_go_on(owner, monkeypatch, query, op):
    await owner.submit([BoxModify([["store", str(n), n]], key="k") for n in range(200)])
    await owner.tenure.checkpoint()
    await owner.submit([BoxTruncate(150, key="k"), BoxModify([op], key="k")])
    expected = owner.tenure.partition.read(query)
    reader, began, released = READERS[type(query)], threading.Event(), threading.Event()

    def held(view, query):
        if threading.current_thread() is not threading.main_thread():
            began.set()
            released.wait(30)
        return reader(view, query)

    monkeypatch.setitem(READERS, type(query), held)
    reading = asyncio.create_task(owner.read(query))
    assert await asyncio.to_thread(began.wait, 30)
    await owner.submit([Erase(key="k")])
    await owner.tenure.checkpoint()
    released.set()

    assert await reading == expected
    assert await owner.read(query) is None
