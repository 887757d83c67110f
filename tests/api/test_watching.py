import asyncio
import json
import threading

import pytest

from foldbox import feeds
from foldbox.backend import Watch
from foldbox.http.server import bind
from foldbox.processors.registry import READERS
from foldbox.schemas.boxes import BoxValue
from foldbox.schemas.errors import Rejected, StoreError, Unavailable
from foldbox.streams import long_reads
from support.hosts import Cluster, free_port
from support.serving import (
    Mirror,
    add,
    opened,
    remote_at,
    serving,
    submit,
    submit_until_done,
    until,
    until_shared,
)


@pytest.fixture
async def router(tmp_path):
    async with opened(tmp_path / "data") as router:
        yield router


@pytest.fixture(params=["router", "remote"])
async def backend(request, router):
    if request.param == "router":
        yield router
        return
    async with serving(router) as served, remote_at(served.url) as remote:
        yield remote


async def cursor_now(router, **fields):
    async with Mirror(router.watch(Watch(initial=False, **fields))) as mirror:
        return mirror.cursor


async def test_a_key_gives_its_state_and_then_each_change(backend):
    await submit(backend, add("cart", "tea"), add("cart-2"))
    async with Mirror(backend.watch(Watch(key="cart"))) as mirror:
        await mirror.until(lambda: mirror.members("cart") == ["tea"])
        await submit(backend, add("cart-2", 2), add("cart", "jam"))
        await mirror.until(lambda: mirror.members("cart") == ["jam", "tea"])
    assert set(mirror.changes) == {("sets", "cart")}


@pytest.mark.parametrize("prefix", ["a", "a b", "!", "é/"])
async def test_a_prefix_covers_its_keys_and_no_others(backend, prefix):
    await submit(backend, add(f"{prefix}1"), add("z"), add(" "))
    async with Mirror(backend.watch(Watch(prefix=prefix))) as mirror:
        await submit(backend, add("z", 2), add(" ", 2), add(f"{prefix} 2"))
        await mirror.until(lambda: len(mirror.values) == 2)
    assert set(mirror.values) == {("sets", f"{prefix}1"), ("sets", f"{prefix} 2")}


async def test_without_the_initial_state_only_later_writes_show(backend):
    await submit(backend, add("before"))
    async with Mirror(backend.watch(Watch(initial=False))) as mirror:
        await submit(backend, add("later"))
        await mirror.until(lambda: mirror.members("later") == [1])
    assert mirror.changes == [("sets", "later")]


async def test_a_table_can_be_chosen(backend):
    async with Mirror(backend.watch(Watch(table="logs"))) as mirror:
        await submit(backend, add("a"), {"op": "log.alloc", "key": "b"})
        await mirror.until(lambda: mirror.values)
    assert mirror.changes == [("logs", "b")]


async def test_an_erasure_is_a_change(backend):
    await submit(backend, add("a"))
    async with Mirror(backend.watch(Watch(table="sets"))) as mirror:
        await mirror.until(lambda: mirror.members("a") == [1])
        await submit(backend, {"op": "erase", "key": "a"})
        await mirror.until(lambda: mirror.members("a") is None)


async def test_resuming_gives_what_changed_meanwhile_and_nothing_else(backend, router):
    await submit(backend, add("kept"), add("erased"), add("emptied"))
    cursor = await cursor_now(router)
    await submit(backend, {"op": "erase", "key": "erased"}, add("emptied") | {"op": "set.remove"})
    await submit(backend, add("new"))
    async with Mirror(backend.watch(Watch(table="sets", after=cursor))) as mirror:
        await mirror.until(lambda: mirror.cursor != cursor)
    assert {key for _, key in mirror.values} == {"erased", "emptied", "new"}
    assert mirror.members("erased") is None


async def test_resuming_shows_what_a_timer_changed_though_no_record_names_the_key(tmp_path):
    now = [1_700_000_000_000]
    async with opened(tmp_path, clock=lambda: now[0]) as router:
        define = {"op": "graph.define", "key": "g", "source": "state a [start] { @on -> a }"}
        launch = {"op": "machine.launch", "key": "m", "graph": "g", "expire_ms": 60_000}
        results = await submit(router, define, launch, {"op": "machine.abort", "key": "m"})
        assert [each["outcome"] for each in results] == ["applied"] * 3, results
        cursor = await cursor_now(router)
        now[0] += 60_000
        await submit(router, add("other"))
        async with Mirror(router.watch(Watch(table="machines", after=cursor))) as mirror:
            await mirror.until(lambda: mirror.cursor != cursor)
    assert mirror.values == {("machines", "m"): None}


async def test_a_drop_during_the_first_listing_loses_nothing(router):
    await submit(router, *(add(f"k{n:03}") for n in range(300)))
    async with Mirror(router.watch(Watch(table="sets"))) as first:
        await first.until(lambda: first.values)
    await submit(router, {"op": "erase", "key": "k000"})
    async with Mirror(router.watch(Watch(table="sets", after=first.cursor))) as second:
        await second.until(lambda: len(second.values) == 300)
    assert (first.members("k000"), second.members("k000")) == ([1], None)


async def test_a_reader_that_falls_far_behind_holds_little_and_misses_nothing(router, monkeypatch):
    monkeypatch.setattr(feeds, "TOUCHES_MAX", 100)
    tenure = router.host.owners[0].tenure
    async with Mirror(router.watch(Watch(table="sets"))) as mirror:
        for turn in range(5):
            await submit(router, *(add(f"k{turn}-{n}") for n in range(200)))
            await tenure.checkpoint()
        (inbox,) = tenure.listeners[-1]._inboxes
        assert len(inbox.touches or ()) <= 100
        await mirror.until(lambda: len(mirror.values) == 1000)


async def test_a_large_box_is_read_once_and_off_the_event_loop(router, monkeypatch):
    monkeypatch.setattr(long_reads, "_IN_PLACE_BYTES_MAX", 500)
    ops = [["add", number] for number in range(100)]
    await submit(router, {"op": "box.modify", "key": "k", "ops": ops})
    read, finished_in = READERS[BoxValue], []

    def noted(view, query):
        value = read(view, query)
        finished_in.append(threading.current_thread())
        return value

    monkeypatch.setitem(READERS, BoxValue, noted)
    async with Mirror(router.watch(Watch(key="k"))) as mirror:
        await mirror.until(lambda: mirror.values)
    assert mirror.values["boxes", "k"]["value"] == list(range(100))
    assert len(finished_in) == 1
    assert finished_in != [threading.current_thread()]


async def test_a_watch_that_is_closed_leaves_nothing_running(router):
    tenure, tasks = router.host.owners[0].tenure, asyncio.all_tasks()
    listeners = list(tenure.listeners)
    async with Mirror(router.watch(Watch())):
        assert tenure.listeners != listeners
    await until(lambda: asyncio.all_tasks() <= tasks)
    assert tenure.listeners == listeners


async def test_a_cursor_that_is_not_this_stores_is_refused(backend, router):
    own = await cursor_now(router)
    other_tag = own[:-1] + ("0" if own[-1] != "0" else "1")
    for cursor in "nonsense", f"{own}.{own}", f"99{own}", other_tag:
        with pytest.raises(Rejected, match="cursor_expired"):
            await anext(backend.watch(Watch(after=cursor)))


async def test_a_trimmed_log_ends_the_watch_with_the_cause(backend, router, monkeypatch):
    async def trimmed(_):
        raise StoreError("gone")

    cursor = await cursor_now(router)
    await submit(backend, add("a"))
    monkeypatch.setattr(router.host.owners[0].log, "read", trimmed)
    with pytest.raises(Rejected, match=r"trimmed.*cursor_expired"):
        async with Mirror(backend.watch(Watch(after=cursor))) as mirror:
            await mirror.until(lambda: False)


async def test_closing_the_store_ends_its_watches(router):
    async with Mirror(router.watch(Watch())) as mirror:
        await router.close()
        with pytest.raises(StoreError, match="closed"):
            await mirror.until(lambda: False)


async def test_a_remote_watch_outlives_a_restart_of_the_server(tmp_path):
    port = free_port()
    async with remote_at(f"http://127.0.0.1:{port}") as remote:
        with pytest.raises(Unavailable):
            await anext(remote.watch(Watch()))
        mirror = Mirror(remote.watch(Watch(table="sets")))
        async with opened(tmp_path) as router, serving(router, None, bind("127.0.0.1", port)):
            await submit(router, add("a"))
            await mirror.until(lambda: mirror.members("a") == [1])
        async with opened(tmp_path) as router:
            await submit(router, {"op": "erase", "key": "a"}, add("b"))
            async with serving(router, None, bind("127.0.0.1", port)), mirror:
                await mirror.until(
                    lambda: mirror.members("a") is None and mirror.members("b") == [1]
                )


async def test_a_browser_resumes_with_the_last_events_id(router):
    cursor = await cursor_now(router)
    await submit(router, add("a", "line\nbreak"))
    async with (
        serving(router) as served,
        served.session.get(f"{served.url}/v1/watch", headers={"Last-Event-ID": cursor}) as response,
    ):
        lines = [(await response.content.readline()).decode().rstrip() for _ in range(6)]
    assert lines[:2] == ["event: mark", f"id: {cursor}"]
    assert lines[4] == "event: change"
    assert json.loads(lines[5].removeprefix("data: "))["value"]["members"] == ["line\nbreak"]


async def test_a_watch_follows_partitions_from_a_killed_worker(tmp_path, brokers):
    keys = [f"k{n}" for n in range(40)]
    with Cluster(tmp_path, brokers, "--session-timeout-ms", 2000) as cluster:
        async with remote_at(cluster.url) as remote:
            await until_shared(remote, workers=2)
            async with Mirror(remote.watch(Watch(table="sets"))) as mirror:
                await submit(remote, *map(add, keys))
                await mirror.until(lambda: len(mirror.values) == len(keys))
                await submit(remote, *(add(key, 2) for key in keys))
                cluster.workers[1].kill()
                await mirror.until(lambda: all(mirror.members(key) == [1, 2] for key in keys))
                await submit_until_done(remote, *(add(key, 3) for key in keys))
                await mirror.until(lambda: all(mirror.members(key) == [1, 2, 3] for key in keys))
