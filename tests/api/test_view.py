import pytest
from aiokafka import AIOKafkaProducer

import foldbox
from foldbox import draft
from foldbox.schemas import limits
from foldbox.schemas.keys import Erase
from foldbox.schemas.machines import MachineInspect
from foldbox.schemas.sets import SetMembers
from foldbox.streams.kafka import mirror
from foldbox.streams.kafka.reader import Reader
from support.hosts import Cluster
from support.kafka import add, running

GRAPH = "state shut [start] { @open -> ajar } state ajar { @shut -> shut }"
COMMANDS = [
    {"op": "box.modify", "ops": [["add", 1.5]]},
    {"op": "set.add", "element": {"tea": [1, None]}},
    {"op": "record.transact", "ops": [{"op": "put", "id": "e", "set": {"n": 1}}]},
    {"op": "log.alloc", "tag": "chat"},
    {"op": "machine.launch", "graph": "door"},
    {"op": "machine.trigger", "trigger": "open"},
]


@pytest.fixture
async def host(tmp_path, cluster):
    async with running(tmp_path, cluster) as host:
        yield host


@pytest.fixture
async def publisher(host, cluster):
    async with foldbox.AsyncPublisher(cluster.brokers, cluster.namespace) as publisher:
        yield publisher


@pytest.fixture
async def view(host, cluster):
    async with foldbox.AsyncView(cluster.brokers, cluster.namespace, tables="sets") as view:
        yield view


async def members(view, key):
    return (await view.get("sets", key) or {}).get("members")


@pytest.mark.parametrize("format", ["json", "avro"])
def test_a_view_answers_as_a_worker_does_in_every_table(tmp_path, brokers, format):
    with (
        Cluster(tmp_path, brokers, "--topic-format", format, workers=1, partitions=2) as workers,
        foldbox.connect(workers.url) as db,
        foldbox.Publisher(brokers, workers.namespace) as publisher,
    ):
        publisher.apply({"op": "graph.define", "key": "door", "source": GRAPH}).check()
        for key in "a", "d", "! odd":
            for result in publisher.batch({"key": key, **each} for each in COMMANDS):
                result.check()
        with foldbox.View(brokers, workers.namespace) as view:
            for table in "boxes", "sets", "records", "logs", "machines":
                assert list(view.keys(table)) == list(db.keys(table)) == ["! odd", "a", "d"]
                assert [view.get(table, key) for key in ("a", "! odd", "none")] == [
                    db.get(table, key) for key in ("a", "! odd", "none")
                ]
            assert view.read(MachineInspect(key="a")) == db.read(MachineInspect(key="a"))


async def test_changes_begin_with_what_is_there_and_go_on_live(view, publisher):
    await publisher.set("cart 7").add("tea", at=1)
    await publisher.set("other").add("jam")
    await view.catch_up()
    changes = view.changes(prefix="cart")
    *place, added, previous = await anext(changes)
    assert (place, previous) == (["sets", "cart 7", "element", "~tea"], None)
    assert added.items() >= {"element": "tea", "at": 1, "present": True}.items()

    await publisher.set("cart 7").remove("tea", at=2)
    change = await anext(changes)
    assert (change.row["present"], change.previous) == (False, added)
    await view.close()
    assert [change async for change in changes] == []


async def test_a_watch_gives_each_changed_keys_value(view, publisher):
    await publisher.set("k").add("tea")
    watch = view.watch("sets", "k")
    assert (await anext(watch)).value["members"] == ["tea"]
    await publisher.apply({"op": "erase", "key": "k"})
    assert (await anext(watch)).value is None


async def test_a_watch_looks_at_its_own_rows_alone(view, publisher, monkeypatch):
    await publisher.batch(draft.set(key).add(1) for key in ("j", "k", "k 2", "k2", "l"))
    await view.catch_up()
    made, edit = [], mirror.Edit
    monkeypatch.setattr(mirror, "Edit", lambda *fields: made.append(fields[0]) or edit(*fields))
    assert {change.key async for change in view.changes(key="k", idle_seconds=0)} == {"k"}
    assert {mirror.parse(address)[1] for address in made} == {"k"}


async def test_an_erased_key_is_gone_at_once_and_its_next_generation_shows(view, publisher):
    count = 20 * limits.sweep_rows_max
    await publisher.publish(draft.set("k").add(number, at=1) for number in range(count))
    await publisher.set("k").add("kept", at=1)
    await view.catch_up()
    changes = view.changes(idle_seconds=60)
    copy = {(await anext(changes)).name for _ in range(count + 1)}

    erase = {"op": "erase", "key": "k"}
    await publisher.atomic("k", [erase, draft.set("k").add("kept", at=2)])
    await view.catch_up()
    assert await members(view, "k") == ["kept"]
    for _ in range(count + 1):
        if (change := await anext(changes)).row is None:
            copy.remove(change.name)
    assert copy == {"~kept"}
    assert [change.row["at"] async for change in view.changes(idle_seconds=0)] == [2]


async def test_rows_of_an_aborted_transaction_never_show(cluster, view, publisher):
    options = cluster.client_options() | {"transactional_id": f"{cluster.namespace}.test"}
    async with AIOKafkaProducer(**options) as producer:
        await producer.begin_transaction()
        row = b'{"element":"ghost","at":1,"present":true}'
        await producer.send_and_wait(cluster.topic("sets"), row, key=b"k 0 element ~ghost")
        await producer.abort_transaction()
    await publisher.set("k").add("tea")
    await view.catch_up()
    assert await members(view, "k") == ["tea"]


async def test_a_checkpoint_that_lands_during_a_pass_is_not_shown_in_part(cluster, host):
    class Overtaken(Reader):
        """The key is erased and written again between the system topic and the tables."""

        async def ends(self, places, stable=True):
            if cluster.topic("sets") in dict(places) and not overtaken:
                overtaken.append(await host.owners[0].submit([Erase(key="k")]))
                await add(host, "k", "new")
                await host.owners[0].tenure.checkpoint()
            return await super().ends(places, stable)

    overtaken, system = [], (cluster.topic("system"), 0)
    await add(host, "k", "old")
    await host.owners[0].tenure.checkpoint()
    async with Overtaken(cluster) as reader:
        copy = mirror.Mirror(reader, cluster, 0, ["sets"])
        for expected in ["old"], ["new"]:
            await copy.advance((await reader.ends([system], stable=False))[system], 1)
            assert copy.read(SetMembers(key="k")).members == expected


async def test_a_view_that_may_have_missed_a_tombstone_loads_again_and_gives_only_the_difference(
    view, publisher, monkeypatch
):
    monkeypatch.setattr(mirror, "_GAP_SECONDS_MAX", 0)
    await publisher.set("k").add("tea", at=1)
    changes = view.changes()
    await anext(changes)
    await publisher.set("k").add("jam", at=1)
    assert (await anext(changes)).name == "~jam"
    assert await members(view, "k") == ["jam", "tea"]


async def test_a_view_refuses_writes_and_tables_that_it_lacks(view, publisher):
    with pytest.raises(foldbox.Rejected, match="only reads"):
        await view.set("k").add("tea")
    with pytest.raises(foldbox.Rejected, match="no copy of boxes"):
        await view.get("boxes", "k")
    with pytest.raises(foldbox.Rejected, match="no copy of logs"):
        await anext(view.changes("logs"))
    with pytest.raises(foldbox.Rejected, match="only writes"):
        await publisher.set("k").contains("tea")
    with pytest.raises(ValueError, match="boxes, sets"):
        foldbox.View("unused", tables=["set"])
