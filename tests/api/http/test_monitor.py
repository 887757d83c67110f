import asyncio

import pytest
from prometheus_client.parser import text_string_to_metric_families

from foldbox.http import server, watches
from foldbox.schemas.errors import StoreError
from support.records import cas
from support.serving import add, opened, serving, until


async def metrics(served, **labels):
    families = text_string_to_metric_families((await served.get("/metrics")).body)
    return {
        sample.name.removeprefix("foldbox_"): sample.value
        for family in families
        for sample in family.samples
        if all(sample.labels.get(name, value) == value for name, value in labels.items())
    }


def hold_appends(router, monkeypatch):
    log, go = router.host.owners[0].log, asyncio.Event()
    append = log.append

    async def held(*arguments):
        await go.wait()
        return await append(*arguments)

    monkeypatch.setattr(log, "append", held)
    return go


async def test_the_metrics_count_what_happened(served):
    before = await metrics(served)
    owner = served.router.host.owners[0]
    await served.post([add("a"), add("b"), add("c", at=2**60)])
    await owner.tenure.catch_up()
    owner.tally.others["calls_failed"] = 4
    after = await metrics(served, route="/v1/commands", status="200")
    assert after["commands_total"] - before["commands_total"] == 3
    assert (after["rejections_total"], after["calls_failed_total"]) == (1, 4)
    assert after["requests_total"] == after["answer_seconds_count"] == after["partition_ready"] == 1
    assert after["lag_records"] == after["dead_letters_total"] == 0
    assert after["checkpoint_seconds_count"] >= 1


async def test_lag_and_late_timers_show(tmp_path, monkeypatch):
    now = [1_700_000_000_000]
    async with opened(tmp_path, clock=lambda: now[0]) as router, serving(router) as served:
        await served.post(add("a", id="sets-a-timer-for-a-week"))
        owner = router.host.owners[0]
        hold_appends(router, monkeypatch)
        now[0] += 7 * 86_400_000 + 5000
        owner.intake.expect(owner.intake.known_end + 3)
        found = await metrics(served)
        assert (found["lag_records"], found["timers_late_seconds"]) == (3, 5)
        assert (await served.get("/v1/cluster")).body["totals"]["lag"] == 3


async def test_a_stalled_partition_is_named_and_heals(served, monkeypatch):
    async def full(_):
        raise StoreError("the disk is full")

    owner = served.router.host.owners[0]
    with monkeypatch.context() as patch:
        patch.setattr(owner.log, "commit", full)
        await served.post(add("a"))
        await until(lambda: owner.trouble)
        ready = await served.get("/readyz")
        assert (ready.status, ready.body["waiting"]) == (
            503,
            ["partition 0 is stalled: the disk is full"],
        )
        assert (await metrics(served))["partition_stalled"] == 1
        assert (await served.get("/healthz")).status == 200
        assert (await served.get("/v1/sets/a")).status == 503
    await until(lambda: owner.tenure)
    assert (await served.get("/readyz")).status == 200
    assert (await served.get("/v1/sets/a")).body["members"] == [1]


async def test_a_reused_sha_shows_until_reset_and_never_fails_the_probe(served):
    swaps = cas("e", "v", None, 1, "same", create=True), cas("e", "v", 1, 2, "same")
    await served.post([{"op": "record.transact", "key": "k", "ops": [op]} for op in swaps])
    health = await served.get("/healthz")
    assert (health.status, health.body) == (200, {"status": "degraded", "reused_shas": 1})
    assert (await metrics(served))["reused_shas"] == 1
    await served.post({"op": "record.reset_health"})
    assert (await served.get("/healthz")).body == {"status": "ok", "reused_shas": 0}


@pytest.mark.parametrize(("limit", "value"), [("REQUESTS_MAX", 2), ("WAITING_BYTES_MAX", 100)])
async def test_overload_is_refused_at_once_and_probes_still_answer(
    served, monkeypatch, limit, value
):
    monkeypatch.setattr(server, limit, value)
    go = hold_appends(served.router, monkeypatch)
    waiting = [asyncio.create_task(served.post(add(key))) for key in "ab"]
    await until(lambda: served.server._requests == 2)
    refused = await served.post(add("c"))
    assert (refused.status, refused.body["code"]) == (429, "overloaded")
    assert (await served.get("/readyz")).status == 200
    go.set()
    assert [answer.status for answer in await asyncio.gather(*waiting)] == [201, 201]
    assert (await served.get("/v1/sets")).body["keys"] == ["a", "b"]


async def test_watches_are_counted_and_bounded(served, monkeypatch):
    monkeypatch.setattr(watches, "WATCHES_MAX", 1)
    async with served.session.get(f"{served.url}/v1/watch"):
        assert (await served.get("/v1/watch")).status == 429
        assert (await metrics(served))["watches"] == 1


async def test_a_stopping_server_finishes_what_it_began_and_takes_no_more(served, monkeypatch):
    go = hold_appends(served.router, monkeypatch)
    begun = asyncio.create_task(served.post(add("a")))
    await until(lambda: served.server._requests)
    draining = asyncio.create_task(served.server.drain())
    assert (await served.post(add("b"))).status == (await served.get("/readyz")).status == 503
    go.set()
    await draining
    assert (await begun).status == 201
