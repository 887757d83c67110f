"""A running host on a store that was exported from another number of partitions."""

import asyncio
import contextlib
import io
import json
from functools import partial

from foldbox.schemas.history import History
from foldbox.schemas.machines import MachineGet, MachineWait
from foldbox.streams.calls.runner import make_calls
from foldbox.streams.calls.settings import Calls
from foldbox.streams.tools import backup
from foldbox.streams.tools.sites import Address
from support.bench import Bench
from support.calls import Site
from support.machines import Driven, pending_calls
from support.serving import add, opened, submit
from support.tools import BenchSite, exported

DOOR = "state shut [start] { @open -> ajar } state ajar { @shut -> shut }"
PAYING = """
    state paying [start] {
      -> { startTimer t, 500, { count: 1 }; = ctx.paid = action.getJSON(ctx.url) }
      @timer.tick.t { trigger over }
      @over -> over
    }
    state over [finish] {}
"""


@contextlib.asynccontextmanager
async def moved(old, folder, clock, services=()):
    data, _ = await exported(BenchSite(old))
    await backup.import_(io.BytesIO(data), Address(folder, None))
    async with opened(folder, clock=clock, services=services) as router:
        yield router


async def read(router, query):
    return json.loads(await router.read(query))


async def story(router, key):
    page = await read(router, History(key=key))
    told = [(e["op"], [move["target"] for move in e["moves"]]) for e in page["entries"]]
    return told, page["trimmed"], page["erased"] is not None


async def test_a_pending_call_is_made_under_its_key_and_then_the_timer_fires(store, tmp_path):
    old = Bench(store, 3)
    old.checkpoint()
    with Site() as site:
        for key in "abcdef":
            Driven(old, PAYING, {"url": site.url}, key=key)
        promised = sorted(call.idempotency_key for _, call in pending_calls(old))
        calls = partial(make_calls, Calls(allow=[site.url]))
        async with (
            moved(old, tmp_path / "new", lambda: old.now, [calls]) as new,
            asyncio.timeout(30),
        ):
            for key in "abcdef":
                while "paid" not in (machine := await read(new, MachineGet(key=key)))["ctx"]:  # noqa: ASYNC110
                    await asyncio.sleep(0.005)
                assert machine["state"] == "paying"
            old.now += 500
            await submit(new, add("any"))
            for key in "abcdef":
                assert (await read(new, MachineWait(key=key)))["status"] == "finished"
        assert sorted(request.key for request in site.requests) == promised
        assert len(promised) == 6


async def test_history_keeps_the_moves_and_says_that_older_commands_are_gone(store, tmp_path):
    old = Bench(store, 3)
    old.checkpoint()
    Driven(old, DOOR).trigger("open")
    before = [("machine.move", ["ajar"]), ("machine.move", ["shut"])]
    async with moved(old, tmp_path / "new", lambda: old.now) as new:
        assert await story(new, "m") == (before, "0:0", False)
        await submit(new, {"op": "machine.trigger", "key": "m", "trigger": "shut"})
        assert await story(new, "m") == ([("machine.trigger", ["shut"]), *before], "0:0", False)
        await submit(new, {"op": "erase", "key": "m"})
        assert await story(new, "m") == ([], None, True)


async def test_history_takes_no_position_in_the_old_log_for_one_in_the_new(store, tmp_path):
    old = Bench(store, 1)
    old.checkpoint()
    old.apply(add("k", id="x"))
    old.send("erase", "gone")
    async with moved(old, tmp_path / "new", lambda: old.now) as new:
        await submit(new, add("k", id="x"), add("gone"))
        await submit(new, add("other"))
        (retry,) = (await read(new, History(key="k")))["entries"]
        assert (retry["position"], retry["verdict"]["outcome"]) == ("0:0", "duplicate")
        assert await story(new, "gone") == ([("set.add", [])], "0:0", True)
