"""The router's rules, over owners that a test can steer. test_serve.py has real workers."""

import asyncio
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldbox import router as routing
from foldbox.router import Router
from foldbox.schemas.base import Listing
from foldbox.schemas.codec import encode
from foldbox.schemas.errors import OutcomeUnknown, Overloaded, StoreError, Unavailable
from foldbox.schemas.keys import Keys
from foldbox.schemas.names import partition_of
from foldbox.schemas.sets import SetMembers
from support.serving import add, submit, until

KEY_IN = {partition_of(f"k{n}", 3): f"k{n}" for n in range(30)}
CONFIGURE = {"op": "store.configure", "id_window_ms": 5000}


class Echo:
    """An owner whose result for a command is the command."""

    tenure, trouble, status, error = True, None, "restoring", None

    def __init__(self, number, journal):
        self.log, self.journal = SimpleNamespace(partition=number), journal
        self.rows, self.reach, self.rows_read = [], 1000, 0

    async def submit(self, commands):
        if self.error:
            raise self.error
        assert {partition_of(each.key, 3) for each in commands} == {self.log.partition}
        self.journal += [("begun", each.id) for each in commands]
        for _ in range(3 - self.log.partition):
            await asyncio.sleep(0)
        self.journal += [("done", each.id) for each in commands]
        return [*map(encode, commands)]

    async def read(self, query):
        if not isinstance(query, Keys):
            return "here"
        rest = [row for row in self.rows if row[0] > (query.after or "")]
        seen = rest[: min(self.reach, query.limit)]
        self.rows_read += len(seen)
        more = len(seen) < len(rest)
        return Listing([(name, name) for name, live in seen if live], seen[-1][0] if more else None)


class Frozen:
    """Other workers, which take requests and never answer."""

    asked = 0

    async def read(self, *_):
        self.asked += 1
        await asyncio.Event().wait()

    submit = read


def make_host():
    journal = []
    owners = {number: Echo(number, journal) for number in range(3)}
    return SimpleNamespace(partitions=3, owners=owners, addresses={}, journal=journal)


@pytest.fixture
def host():
    return make_host()


async def test_results_come_in_the_order_of_the_batch(host):
    commands = [add(f"k{n % 7}", n) for n in range(50)]
    assert await submit(Router(host), *commands) == commands


async def test_a_broadcast_is_a_barrier(host):
    before = [add(key, id="before") for key in KEY_IN.values()]
    after = [add(key, id="after") for key in KEY_IN.values()]
    await submit(Router(host), *before, CONFIGURE | {"id": "all"}, *after)
    assert [id for _, id in host.journal] == ["before"] * 6 + ["all"] * 2 + ["after"] * 6


async def test_a_batch_is_unavailable_only_if_none_of_it_was_written(host):
    host.owners[0].error = host.owners[1].error = Overloaded("full")
    with pytest.raises(Overloaded):
        await submit(Router(host), add(KEY_IN[0]), add(KEY_IN[1]))
    with pytest.raises(OutcomeUnknown, match="part of the batch"):
        await submit(Router(host), add(KEY_IN[0]), add(KEY_IN[2]))
    host.owners[1].error = OutcomeUnknown("lost")
    with pytest.raises(OutcomeUnknown, match="lost"):
        await submit(Router(host), add(KEY_IN[0]), add(KEY_IN[1]))


async def test_a_failure_after_a_barrier_is_an_unknown_outcome(host):
    other = (partition_of("store", 3) + 1) % 3
    host.owners[other].error = Overloaded("full")
    with pytest.raises(OutcomeUnknown):
        await submit(Router(host), CONFIGURE, add(KEY_IN[other]))


async def test_a_request_waits_out_a_hand_over(host):
    router, owner = Router(host), host.owners.pop(0)
    reading = asyncio.create_task(router.read(SetMembers(key=KEY_IN[0])))
    await until(lambda: router._waiting)
    host.owners[0] = owner
    assert await reading == b'"here"'


async def test_a_partition_with_no_owner_is_unavailable_and_never_empty(host, monkeypatch):
    monkeypatch.setattr(routing, "HAND_OVER_SECONDS_MAX", 0.05)
    del host.owners[0]
    for query in SetMembers(key=KEY_IN[0]), Keys(table="sets"):
        with pytest.raises(Unavailable, match="partition 0 has no owner"):
            await Router(host).read(query)


async def test_only_so_many_requests_wait_and_other_partitions_answer(host, monkeypatch):
    monkeypatch.setattr(routing, "WAITING_MAX", 2)
    monkeypatch.setattr(routing, "HAND_OVER_SECONDS_MAX", 1000)
    router, host.owners[0].tenure = Router(host), None
    reads = [asyncio.create_task(router.read(SetMembers(key=KEY_IN[0]))) for _ in range(3)]
    with pytest.raises(Unavailable, match="restoring"):
        await reads.pop()
    assert await router.read(SetMembers(key=KEY_IN[1])) == b'"here"'
    host.owners[0].tenure = True
    assert await asyncio.gather(*reads) == [b'"here"'] * 2


async def test_a_partition_that_needs_an_operator_is_not_waited_for(host, monkeypatch):
    monkeypatch.setattr(routing, "HAND_OVER_SECONDS_MAX", 1000)
    host.owners[0].tenure, host.owners[0].trouble = None, StoreError("the disk is full")
    with pytest.raises(Unavailable):
        await submit(Router(host), add(KEY_IN[0]))


async def test_a_frozen_worker_is_left_once_its_partition_has_moved(host, monkeypatch):
    monkeypatch.setattr(routing, "_FAREWELL_SECONDS", 0.01)
    peers, owner = Frozen(), host.owners.pop(0)
    router, host.addresses[0] = Router(host, peers), "frozen"
    reading = asyncio.create_task(router.read(SetMembers(key=KEY_IN[0])))
    writing = asyncio.create_task(submit(router, add(KEY_IN[0])))
    await until(lambda: peers.asked == 2)
    host.owners[0], host.addresses[0] = owner, "here"
    assert await reading == b'"here"'
    with pytest.raises(OutcomeUnknown):
        await writing
    assert host.journal == []


@given(
    rows=st.dictionaries(st.text("abc", min_size=1), st.tuples(st.integers(0, 2), st.booleans())),
    reaches=st.tuples(*[st.integers(1, 5)] * 3),
    limit=st.integers(1, 6),
)
def test_pages_of_a_survey_give_each_item_once_however_short_the_shares(rows, reaches, limit):
    host = make_host()
    for number, owner in host.owners.items():
        owner.rows = sorted((name, live) for name, (at, live) in rows.items() if at == number)
        owner.reach = reaches[number]
    found, after = [], None
    while True:
        page = json.loads(
            asyncio.run(Router(host).read(Keys(table="sets", limit=limit, after=after)))
        )
        assert len(page["keys"]) <= limit
        found += page["keys"]
        if (after := page["next"]) is None:
            break
    assert found == sorted(name for name, (_, live) in rows.items() if live)


async def test_a_survey_reads_each_item_little_more_than_once(host):
    keys, found, after = sorted(f"key-{n}" for n in range(6000)), [], None
    for number, owner in host.owners.items():
        owner.rows = [(key, True) for key in keys if partition_of(key, 3) == number]
    while not found or after:
        page = json.loads(await Router(host).read(Keys(table="sets", after=after)))
        found, after = found + page["keys"], page["next"]
    assert found == keys
    assert sum(owner.rows_read for owner in host.owners.values()) < 1.3 * len(keys)


def test_a_folder_needs_neither_aiohttp_nor_faust():
    code = (
        "import sys, foldbox.router, foldbox.serving; print({'aiohttp', 'faust'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
