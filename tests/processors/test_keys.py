import json

import pytest

from foldbox.schemas import limits
from foldbox.schemas.keys import Keys
from foldbox.schemas.machines import MachineGet
from foldbox.schemas.records import RecordCounters, RecordEntities, ReusedShas
from foldbox.schemas.sets import SetMembers
from support.bench import Bench
from support.machines import define, pending_calls
from support.records import cas, counter, put, sac

TABLES = ["boxes", "sets", "records", "logs", "machines"]
ERASE = {"op": "erase"}
ALARM = """
state waiting [start] {
  -> { startTimer "alarm", 60000, { count: 1 }; }
  @timer.tick.alarm -> rung
  @call { notify ctx.note; }
}
state rung {}
"""


def add(element):
    return {"op": "set.add", "element": element}


def transact(*ops):
    return {"op": "record.transact", "ops": list(ops)}


def everywhere(text):
    """Commands that put `text` in every table."""
    return [
        {"op": "box.modify", "ops": [["add", text]]},
        add(text),
        transact(cas("order", "note", None, text, "h", True), counter("n", "order", "number")),
        {"op": "log.alloc", "tag": text},
        {"op": "machine.launch", "graph": "alarm", "ctx": {"note": text}},
    ]


def atomic(bench, *commands, key="k", **fields):
    return bench.send("atomic", key, commands=list(commands), **fields)


def members(bench, key="k"):
    page = bench.read(SetMembers(key=key, limit=limits.page_rows_max))
    return page and page["members"]


def listed(bench, table, **fields):
    return [key for _, key in bench.read(Keys(table, **fields))["items"]]


def state(bench):
    """Every row but the checkpoint, which any command moves."""
    return {name: row for name, row in bench.rows().items() if name != "y!checkpoint"}


def fill(bench, count, key="k"):
    for start in range(0, count, 500):
        atomic(bench, *(add(f"secret {n}") for n in range(start, start + 500)), key=key)


@pytest.fixture
def bench(bench):
    define(bench, "alarm", ALARM)
    return bench


class TestAtomic:
    def test_it_writes_to_every_table_and_gives_each_result(self, bench):
        result = atomic(bench, *everywhere("x"))
        assert [each["outcome"] for each in [result, *result["results"]]] == ["applied"] * 6
        assert result["results"][2]["numbers"] == [1]
        assert [listed(bench, table) for table in TABLES] == [["k"]] * 5

    def test_each_command_sees_those_before_it(self, bench):
        result = atomic(bench, transact(put("a", v=1)), transact(cas("a", "v", 1, 2)))
        assert result["results"][1]["entities"] == {"a": {"v": 2}}

    @pytest.mark.parametrize(
        ("last", "fields"),
        [
            (cas("a", "v", 7, 8), {"outcome": "conflict", "expected": 2, "given": 7}),
            (cas("z", "v", 1, 2), {"outcome": "rejected", "code": "not_found"}),
            (cas("a", "v", 1, 2, "first"), {"outcome": "duplicate", "entities": {"a": {"v": 2}}}),
            (sac("a", "v", 2), {"outcome": "no_change"}),
        ],
    )
    @pytest.mark.parametrize("nest", [False, True])
    def test_a_command_that_halts_leaves_no_row_timer_or_call(self, bench, last, fields, nest):
        atomic(bench, transact(put("a", v=1)), transact(cas("a", "v", 1, 2, "first")))
        before = state(bench)
        halting = {"op": "atomic", "commands": [transact(last)]} if nest else transact(last)
        call = {"op": "machine.trigger", "trigger": "call"}

        result = atomic(bench, *everywhere("x"), call, halting, add("never"))

        assert {name: result[name] for name in fields} == fields
        assert len(result["results"]) == 7
        assert state(bench) == before

    def test_any_other_lack_of_change_goes_on(self, bench):
        stale = add("a") | {"at": 1}
        atomic(bench, add("a"))
        assert atomic(bench, stale)["outcome"] == "no_change"
        assert atomic(bench, stale, add("b"))["outcome"] == "applied"
        assert members(bench) == ["a", "b"]

    @pytest.mark.parametrize(
        ("inner", "code"),
        [
            (add("b") | {"key": "other"}, "cross_scope"),
            (add("b") | {"id": "own"}, "bad_request"),
            ({"op": "set.add"}, "bad_request"),
            ({"op": "engine.tick"}, "unknown_op"),
            ({"op": "record.reset_health"}, "bad_request"),
        ],
    )
    def test_a_command_that_cannot_be_nested_is_named(self, bench, inner, code):
        result = atomic(bench, add("a"), inner)
        assert (result["code"], result["message"][:11]) == (code, "commands[1]")
        assert members(bench) is None

    def test_a_retry_gets_the_first_results_even_after_a_restart(self, bench):
        first = atomic(bench, *everywhere("x"), id="once")
        bench.restart()
        assert atomic(bench, *everywhere("x"), id="once") == first | {"outcome": "duplicate"}
        assert bench.read(RecordCounters(key="k"))["counters"] == {"n": 1}

    def test_a_retry_of_one_that_was_called_off_stays_off(self, bench):
        commands = add("a"), transact(cas("e", "v", 1, 2))
        first = atomic(bench, *commands, id="once")
        atomic(bench, transact(put("e", v=1)))
        assert atomic(bench, *commands, id="once") == first
        assert members(bench) is None

    def test_results_too_large_to_publish_stop_it_early(self, bench):
        atomic(bench, transact(put("a", bulk="x" * 400_000)))
        result = atomic(bench, add("a"), *[transact(put("a"))] * 999)
        assert result["code"] == "too_large"
        assert "of results" in result["message"]
        assert members(bench) is None

    @pytest.mark.parametrize("limit", ["atomic_writes_max", "atomic_written_bytes_max"])
    def test_it_cannot_write_without_bound(self, bench, monkeypatch, limit):
        monkeypatch.setattr(limits, limit, 200)
        assert atomic(bench, add(0))["outcome"] == "applied"
        assert atomic(bench, *map(add, range(300)))["code"] == "too_large"
        assert members(bench) == [0]


class TestErase:
    def test_nothing_of_the_key_is_left_in_any_row(self, bench):
        atomic(bench, *everywhere("secret"), id="first")
        bench.send("machine.trigger", "k", trigger="call")
        assert pending_calls(bench)

        bench.send("erase", "k")

        assert [listed(bench, table) for table in TABLES] == [[]] * 5
        assert "secret" not in json.dumps(bench.rows())
        assert not pending_calls(bench)

    @pytest.mark.parametrize("key", ["k", "!", "k 0", "\x00", "!erased", "é"])
    def test_keys_with_similar_names_are_left_alone(self, bench, key):
        others = sorted({key + " ", key + " 0", key + "!", key + "0", key[:-1] or "j"})
        for each in [key, *others]:
            atomic(bench, add(each), key=each, id="once")

        bench.send("erase", key)

        assert listed(bench, "sets") == others
        for other in others:
            assert atomic(bench, add(other), key=other, id="once")["outcome"] == "duplicate"

    def test_a_large_key_reads_as_empty_at_once_and_goes_in_bounded_steps(self, bench):
        fill(bench, 10 * limits.sweep_rows_max)
        bench.send("erase", "k")
        assert members(bench) is None
        assert listed(bench, "sets") == []
        assert len(bench.rows("s")) >= 4 * limits.sweep_rows_max

        atomic(bench, add("new"))
        bench.restart()
        bench.advance()

        assert members(bench) == ["new"]
        assert "secret" not in json.dumps(bench.rows())

    def test_a_step_of_the_sweep_is_bounded_in_bytes_too(self, bench):
        for n in range(6):
            atomic(bench, transact(put(str(n), bulk="x" * 500_000)))
        bench.send("erase", "k")
        assert len(bench.rows("r")) == 5
        bench.advance()
        assert bench.rows("r") == {}

    def test_erasing_again_and_again_during_a_sweep_loses_track_of_nothing(self, bench):
        fill(bench, 30 * limits.sweep_rows_max)
        for generation in range(11):  # "10" sorts before "2"
            atomic(bench, add(f"secret {generation}"), ERASE)
        atomic(bench, add("new"))
        bench.advance()
        assert members(bench) == ["new"]
        assert "secret" not in json.dumps(bench.rows())

    @pytest.mark.parametrize("swept", [False, True])
    def test_a_late_retry_brings_nothing_back(self, bench, swept):
        create = transact(cas("order", "note", None, "secret", "h", True))
        bench.send(key="k", id="first", **add("secret"))
        bench.send(key="k", **create)
        fill(bench, 10 * limits.sweep_rows_max)
        bench.send("erase", "k")
        if swept:
            bench.advance()
            bench.checkpoint()
        bench.restart()

        assert bench.send(key="k", id="first", **add("secret"))["code"] == "erased"
        assert bench.send(key="k", **create)["code"] == "erased"
        assert members(bench) is bench.read(RecordEntities(key="k")) is None
        assert bench.read(ReusedShas())["items"] == []

    def test_the_markers_go_with_the_window(self, bench):
        atomic(bench, add("a"), id="first")
        bench.send("erase", "k")
        bench.advance(2 * limits.id_window_ms_default)
        assert bench.rows("y!memo") == {}

    def test_a_late_retry_of_the_erasure_spares_what_was_written_since(self, bench):
        bench.send("erase", "k", id="once")
        atomic(bench, add("new"))
        assert bench.send("erase", "k", id="once")["outcome"] == "duplicate"
        assert members(bench) == ["new"]

    def test_an_old_timer_never_reaches_the_next_machine(self, bench):
        bench.send("machine.launch", "k", graph="alarm")
        bench.advance(30_000)
        bench.send("erase", "k")
        bench.send("machine.launch", "k", graph="alarm")
        bench.advance(59_999)
        assert bench.read(MachineGet(key="k"))["state"] == "waiting"
        bench.advance(1)
        assert bench.read(MachineGet(key="k"))["state"] == "rung"

    def test_an_old_sweep_never_reaches_what_is_written_next(self, bench):
        fill(bench, 10 * limits.sweep_rows_max)
        removal = {"op": "set.remove", "element": "zebra", "at": 5}
        atomic(bench, {"op": "set.expire", "age_ms": 0}, ERASE, removal, add("new"))
        bench.advance(1000)
        assert bench.send("set.add", "k", element="zebra", at=4)["outcome"] == "no_change"


class TestEraseInsideAtomic:
    def test_it_replaces_what_a_key_holds_in_one_step(self, bench):
        atomic(bench, *everywhere("secret"))
        atomic(bench, ERASE, add("new"))
        assert members(bench) == ["new"]
        assert "secret" not in json.dumps(bench.rows())

    def test_it_is_undone_if_the_rest_is_called_off(self, bench):
        atomic(bench, *everywhere("x"))
        fill(bench, 2 * limits.sweep_rows_max)
        before = state(bench)

        atomic(bench, ERASE, add("new"), transact(cas("order", "note", "x", "y")))

        assert state(bench) == before
        assert atomic(bench, transact(cas("order", "note", "x", "y")))["outcome"] == "applied"
        bench.advance(60_000)
        assert bench.read(MachineGet(key="k"))["state"] == "rung"

    @pytest.mark.parametrize("erase", [ERASE, {"op": "atomic", "commands": [ERASE]}])
    def test_its_saved_result_quotes_nothing_that_it_erased(self, bench, erase):
        atomic(bench, transact(put("user", name="secret", state="open")))
        commands = transact(cas("user", "state", "open", "closed")), erase, transact(put("stone"))

        result = atomic(bench, *commands, id="once")

        assert result["results"][0] == {"outcome": "applied"}
        assert result["results"][2]["entities"] == {"stone": {}}
        assert "secret" not in json.dumps(bench.rows())
        assert atomic(bench, *commands, id="once")["outcome"] == "duplicate"


class TestListingKeys:
    def test_pages_give_each_key_once_in_order(self, bench):
        keys = sorted(["a", "a b", "a!", "ab", " ", "!", "!x", "\n", "é", "😀"])
        for key in keys:
            atomic(bench, add(1), add(2), key=key)
        seen, after = [], None
        while True:
            page = bench.read(Keys("sets", limit=3, after=after))
            seen += [key for _, key in page["items"]]
            if (after := page["next"]) is None:
                break
        assert seen == keys
        assert listed(bench, "sets", prefix="a") == ["a", "a b", "a!", "ab"]
        assert listed(bench, "sets", prefix="a ") == ["a b"]


def test_a_replay_gives_the_same_rows_wherever_the_checkpoints_fell(store, tmp_path):
    def play(bench, between):
        define(bench, "alarm", ALARM)
        for key in ("a", "b", "c"):
            atomic(bench, *everywhere(key), key=key, id="first")
            fill(bench, 3 * limits.sweep_rows_max, key)
            between(bench)
            atomic(bench, ERASE, transact(sac("missing", "v", 1)), key=key)
            atomic(bench, ERASE, add("new"), key=key, id="second")
            between(bench)
        return bench.rows()

    def checkpoint_and_restart(bench):
        bench.checkpoint()
        bench.restart()

    other = type(store)(tmp_path / "other")
    try:
        assert play(Bench(store, 2), Bench.restart) == play(Bench(other, 2), checkpoint_and_restart)
    finally:
        other.close()


def test_an_atomic_that_scans_too_much_is_refused(store, monkeypatch):
    bench = Bench(store)
    bench.send("atomic", "k", commands=[add(number) for number in range(100)])
    monkeypatch.setattr(limits, "atomic_scanned_bytes_max", 100_000)
    expire = {"op": "set.expire", "age_ms": 0}
    assert bench.send("atomic", "k", commands=[expire] * 2)["outcome"] == "no_change"
    assert bench.send("atomic", "k", commands=[expire] * 100)["code"] == "too_large"
