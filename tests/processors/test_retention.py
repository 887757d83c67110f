import pytest

from foldbox.processors.memos import UNPROMPTED
from foldbox.schemas import codec
from foldbox.schemas.retention import RetentionRules
from foldbox.schemas.sets import SetMembers
from support.bench import Bench
from support.boxes import Box
from support.memory import MemoryStore

HOUR = 3_600_000


@pytest.fixture
def bench(store):
    return Bench(store, partitions=3)


def retain(bench, table, **rule):
    return bench.send("store.retain", "store", table=table, **rule)


def members(bench, key):
    answer = bench.read(SetMembers(key=key, limit=10_000))
    return answer and answer["members"]


def test_every_box_in_every_partition_is_kept_to_its_queue_length(bench):
    retain(bench, "boxes", queue_max=2)
    boxes = [Box(bench, f"box-{number}") for number in range(700)]
    for box in boxes:
        for at in range(4):
            box.modify(["inc", 1], at=at)
    bench.advance(60_000)
    assert {(len(box.replica().queue), box.value) for box in boxes} == {(2, 4)}


def test_old_events_and_old_removals_expire(bench):
    box = Box(bench)
    for at in 1, 50, 100:
        box.modify(["add", at], at=at)
        bench.send("set.remove", "set", element=at, at=at)
    retain(bench, "boxes", age_ms=50)
    retain(bench, "sets", age_ms=50)
    bench.advance(10)
    assert [at for at, _ in box.replica().queue] == [50, 100]
    assert bench.send("set.add", "set", element=1, at=0)["code"] == "too_late"
    assert bench.send("set.add", "set", element=50, at=0)["outcome"] == "no_change"


def test_idleness_goes_by_arrival_and_spares_the_other_tables(bench):
    retain(bench, "boxes", idle_ms=HOUR)
    for key in "idle", "busy":
        Box(bench, key).modify(["add", 1], at=1)
        bench.send("set.add", key, element=1, at=1)
    bench.advance(HOUR - 1)
    Box(bench, "busy").modify(["add", 0], at=0)
    bench.advance(HOUR // 2)
    assert (Box(bench, "idle").read(), Box(bench, "busy").value) == (None, [0, 1])
    assert members(bench, "idle") == [1]
    assert not bench.rows("bidle")


def test_a_large_set_is_dropped_only_if_all_of_it_is_idle(bench):
    retain(bench, "sets", idle_ms=HOUR)
    for key in "idle", "busy":
        for number in range(1200):
            bench.send("set.add", key, element=number)
    bench.advance(HOUR - 1)
    bench.send("set.add", "busy", element="last", at=1)
    bench.send("set.create", "new", bias="remove")
    bench.advance(HOUR // 2)
    assert (members(bench, "idle"), len(members(bench, "busy"))) == (None, 1201)
    assert members(bench, "new") == []
    bench.advance(HOUR)
    assert not bench.rows("s")


def test_a_box_written_while_its_rows_are_being_dropped_starts_afresh(store):
    bench = Bench(store)
    box = Box(bench)
    box.modify(["union", list(range(5000))])
    bench.now += HOUR
    retain(bench, "boxes", idle_ms=HOUR)
    bench.now += 1
    box.modify(["inc", 1])
    assert len(bench.rows("b")) > 1000
    bench.advance()
    assert (box.value, len(bench.rows("b"))) == (1, 3)


def test_a_busy_store_stops_growing():
    bench, sizes = Bench(MemoryStore()), []
    retain(bench, "boxes", queue_max=5, idle_ms=60_000)
    retain(bench, "sets", age_ms=1000, idle_ms=60_000)
    for turn in range(30):
        bench.now += 10_000  # with no ticks, so the writes alone must drive the sweeps
        commands = [
            command
            for number in range(turn * 150, turn * 150 + 150)
            for command in (
                {"op": "box.modify", "key": f"box-{number}", "ops": [["inc", 1]]},
                {"op": "box.modify", "key": "hot", "ops": [["inc", 1]]},
                {"op": "set.add", "key": f"set-{number}", "element": 1},
                {"op": "set.remove", "key": "hot", "element": number},
            )
        ]
        bench.append(codec.encode(commands))
        if turn % 10 == 9:
            sizes.append(len(bench.rows("b")) + len(bench.rows("s")))
    assert sizes[-1] < 1.2 * sizes[1]
    assert Box(bench, "hot").value == 4500


def test_a_rule_can_be_read_and_lifted(bench):
    retain(bench, "boxes", idle_ms=HOUR)
    assert bench.read(RetentionRules())["boxes"]["idle_ms"] == HOUR
    Box(bench).modify(["add", 1])
    retain(bench, "boxes")
    bench.advance(2 * HOUR)
    assert Box(bench).value == [1]
    assert [partition.next_due() for partition in bench.partitions] == [None] * 3


def test_sets_have_no_queue(bench):
    assert retain(bench, "sets", queue_max=1)["code"] == "bad_request"


FIRST_WRITES = [
    ("boxes", {"op": "box.modify", "ops": [["add", 1]]}),
    ("boxes", {"op": "box.merge", "box": {"format": 1, "kind": "set"}}),
    ("sets", {"op": "set.add", "element": 1}),
    ("sets", {"op": "set.create", "bias": "remove"}),
]


@pytest.mark.parametrize(("table", "write"), FIRST_WRITES)
def test_a_rule_rests_while_its_table_is_empty_and_a_write_wakes_it(store, table, write):
    bench = Bench(store)
    bench.send("atomic", "k", commands=[write, {"op": "erase"}])
    retain(bench, table, idle_ms=HOUR)
    for _ in range(2):
        bench.advance(2 * HOUR)
        records = len(bench.logs[0])
        bench.advance(24 * HOUR)
        assert (len(bench.logs[0]), bench.rows(table[0])) == (records, {})

        undone = [write, {"op": "erase"}, write, {"op": "log.append", "log": "-", "entries": []}]
        assert bench.send("atomic", "k", commands=undone)["code"] == "no_such_log"
        assert bench.apply(write | {"key": "k"})["outcome"] == "applied"
    bench.advance(2 * HOUR)
    assert not bench.rows(table[0])


@pytest.mark.parametrize(("table", "write"), FIRST_WRITES)
def test_a_dropped_key_is_noted_for_watches_that_resume(store, table, write):
    bench = Bench(store)
    bench.apply(write | {"key": "k"})
    retain(bench, table, idle_ms=HOUR)
    bench.advance(2 * HOUR)
    assert f"y!memo {UNPROMPTED}k" in bench.rows("y")
