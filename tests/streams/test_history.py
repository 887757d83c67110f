"""History on a folder with a hand-turned clock, where any bytes can be put in the log."""

import json

import pytest
from msgspec import Raw

from foldbox.processors.registry import FOLDS
from foldbox.schemas import codec, limits
from foldbox.schemas.calls import Call, CallAnswer, Failure
from foldbox.schemas.dead_letters import DeadLetters
from foldbox.schemas.history import History
from foldbox.schemas.sets import SetAdd
from foldbox.schemas.system import Deliver, Tick
from foldbox.streams.history import historian
from foldbox.streams.registry import Registry
from support import avro
from support.bench import START
from support.registry import serving_registry
from support.serving import add, opened, submit

ORDER = """
state charging [start] {
  -> { startTimer late, 1000; http "https://pay.example/" + secret("PAY"); trigger charged }
  @charged -> paid
  @call.failed -> paid
  @timer.tick.late -> overdue
}
state paid { @ship -> shipped  @again -> paid  @oops { = ctx.a.b } }
state overdue {}
state shipped [finish] {}
"""


class Folder:
    def __init__(self):
        self.now = START

    @property
    def owner(self):
        return self.router.host.owners[0]

    async def send(self, op, key="k", **fields):
        return (await submit(self.router, {"op": op, "key": key, **fields}))[0]

    async def append(self, value):
        await self.owner.log.append(0, value if isinstance(value, bytes) else codec.encode(value))
        await self.owner.tenure.catch_up()

    async def page(self, key="k", **fields):
        return json.loads(await self.router.read(History(key=key, **fields)))

    async def entries(self, limit=100):
        page = await self.page(limit=limit)
        found = page["entries"]
        while page["next"]:
            page = await self.page(limit=limit, after=page["next"])
            found += page["entries"]
        return found

    async def elements(self, limit=100):
        return [entry["command"].get("element") for entry in await self.entries(limit)]

    async def moves(self, limit=100):
        return [
            (entry["op"], [tuple(move.values()) for move in entry["moves"]])
            for entry in await self.entries(limit)
        ]

    async def launch(self):
        await self.send("graph.define", "order", source=ORDER)
        await self.send("machine.launch", graph="order")

    async def answer(self, *outcome):
        ((name, _),) = self.owner.tenure.partition.step.shared.scan(Call, limit=9)
        await self.append(CallAnswer(name, *outcome, key="k"))


@pytest.fixture
async def folder(tmp_path):
    folder = Folder()
    async with opened(tmp_path / "data", clock=lambda: folder.now) as folder.router:
        yield folder


@pytest.mark.parametrize("limit", [1, 2, 7, 100])
async def test_pages_join_up_whatever_the_records_and_the_passes(folder, limit):
    for first in range(0, 30, 5):
        await folder.append([add(key, n) for n in range(first, first + 5) for key in ("k", "k 2")])
        if first % 2:
            await folder.page()
    assert await folder.elements(limit) == list(reversed(range(30)))


async def test_order_holds_when_timestamps_go_back(folder):
    for number, shift in enumerate([5, -9, 2]):
        folder.now += shift
        await folder.append(add("k", number))
    assert [(each["command"]["element"], each["time"]) for each in await folder.entries()] == [
        (number, START + 5) for number in (2, 1, 0)
    ]


async def test_each_use_of_an_id_shows_the_verdict_that_it_got(folder):
    await folder.append([add("k", id="a"), add("k", id="a")])
    await folder.append([add("k", id="a"), add("k", 2, id="a"), add("k", 3)])
    assert [entry["verdict"] for entry in await folder.entries()] == [
        None,
        {"outcome": "rejected", "code": "key_reused"},
        {"outcome": "duplicate"},
        {"outcome": "duplicate"},
        {"outcome": "applied"},
    ]


async def test_an_id_that_is_used_afresh_lends_its_verdict_to_no_older_command(folder):
    await folder.append(add("k", id="a"))
    folder.now += limits.id_window_ms_default
    await folder.append(add("k", 2, id="a"))
    assert [each["verdict"] for each in await folder.entries()] == [{"outcome": "applied"}, None]


async def test_a_message_shows_once_however_often_it_was_delivered(folder):
    for number in 1, 1, 3, 2, 3, 2:
        await folder.append(Deliver(5, number, Raw(codec.encode(add("k", number)))))
    assert await folder.elements() == [3, 2, 1]


async def test_nothing_shows_from_before_an_erasure_not_even_by_a_late_retry(folder):
    old = add("k", "private", id="old")
    erase = {"op": "atomic", "key": "k", "commands": [add("k", "private"), {"op": "erase"}]}
    await folder.append([old, erase, add("k", "new"), old])
    page = await folder.page()
    assert "private" not in json.dumps(page)
    assert [entry["command"] for entry in page["entries"]] == [{}, {"element": "new"}]
    assert page["erased"] == {"position": page["entries"][0]["position"], "time": START}


@pytest.mark.parametrize("limit", [1, 100])
async def test_a_timers_move_is_an_entry_before_the_command_that_set_it_off(folder, limit):
    await folder.launch()
    folder.now += 1000
    await folder.append(add("k"))
    assert await folder.moves(limit) == [
        ("set.add", []),
        ("machine.tick", [("charging", "overdue", "active", "timer.tick.late")]),
        ("machine.launch", [(None, "charging", "active", None)]),
    ]


async def test_an_answer_has_its_own_moves_and_those_of_the_triggers_that_waited(folder):
    await folder.launch()
    await folder.send("machine.trigger", trigger="ship")
    await folder.answer({})
    assert (await folder.moves())[:2] == [
        (
            "machine.answer",
            [("charging", "paid", "active", "charged"), ("paid", "shipped", "finished", "ship")],
        ),
        ("machine.trigger", []),
    ]


async def test_a_change_of_status_is_a_move(folder):
    await folder.launch()
    await folder.answer({})
    await folder.send("machine.trigger", trigger="oops")
    await folder.send("machine.resume")
    await folder.send("machine.abort")
    assert [moves for _, moves in await folder.moves()][:3] == [
        [("paid", "paid", status, None)] for status in ("aborted", "active", "failed")
    ]


@pytest.mark.parametrize("outcome", [["hunter2"], [None, Failure("hunter2", 401, "hunter2")]])
async def test_a_secret_that_a_service_echoes_does_not_show(folder, outcome):
    await folder.launch()
    await folder.answer(*outcome)
    entries = await folder.entries()
    assert entries[0]["op"] == "machine.answer"
    assert "hunter2" not in json.dumps(entries)


async def test_a_machine_keeps_its_latest_moves_and_takes_them_along_when_removed(folder):
    await folder.launch()
    await folder.answer({})
    kept, again = limits.machine_turns_kept_max, {"op": "machine.trigger", "trigger": "again"}
    await folder.append([again | {"key": "k"}] * (kept + 5))
    assert [len(moves) for _, moves in await folder.moves()] == [1] * kept + [0] * 7
    await folder.send("machine.abort")
    await folder.send("machine.remove")
    assert not any(moves for _, moves in await folder.moves())


async def test_what_was_parked_says_so_and_its_replay_shows(folder, monkeypatch):
    await folder.append(add("k", "private", at="noon"))
    with monkeypatch.context() as patch:
        patch.setitem(FOLDS, SetAdd, lambda *_: {}["oops"])
        await folder.append(add("k", "tea"))
    letter = json.loads(await folder.router.read(DeadLetters()))["letters"][1]
    await folder.send("dead_letter.replay", letter["id"])
    assert [(each["op"], each["command"], each["verdict"]) for each in await folder.entries(1)] == [
        ("set.add", {"element": "tea"}, {"outcome": "applied", "replayed": True}),
        ("set.add", {"element": "tea"}, parked("internal_error")),
        ("unreadable", {}, parked("bad_request")),
    ]
    assert (await folder.page(letter["id"]))["entries"] == []


async def test_a_record_under_a_registrys_schema_is_read_by_the_partitions_copy(tmp_path):
    schema = avro.record("SetAdd", key="string", element="string")
    async with serving_registry() as registry, opened(tmp_path / "data") as router:
        (folder := Folder()).router = router
        folder.owner.tenure.partition.schemas._registry = Registry(registry.url)
        await folder.append(avro.framed(7, schema, {"key": "k", "element": "early"}))
        registry.schemas[7] = schema
        await folder.append(avro.framed(7, schema, {"key": "k", "element": "late"}))
        registry.outage = 503
        (letter,) = json.loads(await router.read(DeadLetters()))["letters"]
        await folder.send("dead_letter.replay", letter["id"])
        assert [
            (each["command"]["element"], each["verdict"]) for each in await folder.entries()
        ] == [
            ("early", {"outcome": "applied", "replayed": True}),
            ("late", None),
            ("early", parked("unknown_schema")),
        ]


def parked(code):
    return {"outcome": "rejected", "code": code, "parked": True}


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize("kept", [0, 1, 8])
async def test_it_says_where_a_trimmed_log_begins(folder, indexed, kept):
    for number in range(10):
        await folder.append(add("k", number))
    if indexed:
        assert (await folder.page())["trimmed"] is None
    folder.owner.log.trim(start := await folder.owner.log.end() - kept)
    assert await folder.elements(3) == list(reversed(range(10)))[:kept]
    assert (await folder.page())["trimmed"] == f"0:{start}"


async def test_a_long_first_pass_reports_its_progress_and_lets_writes_through(folder, monkeypatch):
    monkeypatch.setattr(historian, "INDEXING_SECONDS_MAX", 0)
    for number in range(5):
        await folder.append(add("k", f"{number}" * 300_000))
    done = []
    while indexing := (page := await folder.page())["indexing"]:
        assert page["entries"] == []
        done.append(indexing["done"])
        await folder.append(Tick())
    assert len(done) == len(set(done)) >= 4
    assert [each[0] for each in await folder.elements()] == list("43210")


async def test_only_a_request_reads_the_log_and_only_what_is_new(folder, monkeypatch):
    for _ in range(20):
        await submit(folder.router, add("other"))
    assert list(folder.owner.log.store.shelf(0).range(".history/", ".history0")) == []
    await folder.page()
    position = (await folder.send("set.add", element=1))["position"]
    offsets, read = set(), folder.owner.log.read
    monkeypatch.setattr(
        folder.owner.log, "read", lambda at, *rest: offsets.add(at) or read(at, *rest)
    )
    assert await folder.elements() == [1]
    assert offsets == {int(position.partition(":")[2])}


async def test_of_a_batch_only_the_keys_own_commands_are_decoded(folder, monkeypatch):
    await folder.append([add("k" if number % 50 == 7 else "other", number) for number in range(99)])
    await folder.page("other", limit=1)
    decoded, decode = [], codec.decode_item
    monkeypatch.setattr(codec, "decode_item", lambda data: decoded.append(data) or decode(data))
    assert await folder.elements() == [57, 7]
    assert len(decoded) == 2


async def test_a_repeated_id_is_known_though_its_first_use_is_pages_away(folder):
    between = [add("k", number) for number in range(9)]
    first = {"op": "set.add", "key": "k", "element": "tea", "id": "same"}
    await folder.append([first, *between, first])
    newest, *_, oldest = await folder.entries(limit=1)
    assert (oldest["verdict"]["outcome"], newest["verdict"]["outcome"]) == ("applied", "duplicate")
