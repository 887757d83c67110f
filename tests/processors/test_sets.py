import itertools

import pytest

from foldbox.schemas import codec, limits
from foldbox.schemas.sets import SetAdd, SetContains, SetMembers, SetRemove
from support.bench import Bench
from support.memory import MemoryStore


def write(bench, op, element, at=None):
    return bench.send(f"set.{op}", "s", element=element, at=at)


def members(bench):
    found, after = [], None
    while True:
        page = bench.read(SetMembers(key="s", after=after))
        found += page["members"]
        if (after := page["next"]) is None:
            return found


def fill(bench, commands):
    for group in codec.pack(map(codec.encode, commands)):
        bench.append(codec.join(group))


def test_the_latest_write_wins_in_any_order():
    writes = [("add", "a", 1), ("remove", "a", 2), ("remove", "b", 1), ("add", "b", 2)]
    for order in itertools.permutations(writes):
        bench = Bench(MemoryStore())
        for each in order:
            write(bench, *each)
        assert members(bench) == ["b"]


def test_a_write_that_loses_or_repeats_changes_nothing(bench):
    outcomes = [
        write(bench, op, "a", at)["outcome"] for op, at in [("add", 5)] * 2 + [("remove", 4)]
    ]
    assert outcomes == ["applied", "no_change", "no_change"]
    assert bench.read(SetContains(key="s", element="a")) == {"member": True, "at": 5}


@pytest.mark.parametrize("order", [("add", "remove"), ("remove", "add")])
@pytest.mark.parametrize(("bias", "left"), [(None, ["a"]), ("add", ["a"]), ("remove", [])])
def test_the_bias_settles_a_tie(bench, order, bias, left):
    if bias:
        bench.send("set.create", "s", bias=bias)
    for op in order:
        write(bench, op, "a", 5)
    assert members(bench) == left


def test_the_bias_of_a_set_in_use_cannot_change(bench):
    write(bench, "add", "a", 1)
    assert bench.send("set.create", "s", bias="add")["outcome"] == "no_change"
    assert bench.send("set.create", "s", bias="remove")["code"] == "already_exists"


@pytest.mark.parametrize("bias", ["add", "remove"])
def test_a_write_with_no_time_follows_all_others_within_one_millisecond(bench, bias):
    bench.send("set.create", "s", bias=bias)
    write(bench, "add", "a", bench.now + 60_000)
    for op, left in [("remove", []), ("add", ["a"])] * 2:
        assert write(bench, op, "a")["outcome"] == "applied"
        assert members(bench) == left


def test_a_time_far_ahead_is_refused_with_its_likely_unit(bench):
    assert write(bench, "add", "a", bench.now + limits.future_ms_max)["outcome"] == "applied"
    result = write(bench, "add", "b", bench.now * 1000)
    assert result["code"] == "future_time"
    assert "microseconds" in result["message"]
    assert members(bench) == ["a"]


def test_equal_json_values_are_one_element_and_members_come_in_json_order(bench):
    for element in "1", [1], {"b": 1, "a": 2}, {"a": 2.0, "b": 1}, True, None, False, 1.0, 1, -2.5:
        write(bench, "add", element)
    assert repr(members(bench)) == repr([-2.5, 1, False, None, True, {"a": 2, "b": 1}, [1], "1"])


def test_a_key_that_holds_no_set_reads_as_nothing(bench):
    assert bench.read(SetMembers(key="s")) is None
    assert bench.read(SetContains(key="s", element=1)) == {"member": False, "at": None}


def test_pages_hold_each_member_once_while_the_set_changes(bench):
    fill(bench, [SetAdd(n, 1, key="s") for n in range(6)])
    first = bench.read(SetMembers(key="s", limit=3))
    write(bench, "remove", 0)
    write(bench, "add", -1)
    second = bench.read(SetMembers(key="s", limit=3, after=first["next"]))
    assert (first["members"], second) == ([0, 1, 2], {"members": [3, 4, 5], "next": None})


def test_a_page_of_large_members_is_bounded_in_bytes(bench):
    elements = [f"{'x' * 400_000}{n}" for n in range(5)]
    fill(bench, [SetAdd(element, key="s") for element in elements])
    assert len(bench.read(SetMembers(key="s"))["members"]) == 2
    assert sorted(members(bench)) == elements


def test_expiry_forgets_old_removals_and_refuses_what_might_have_lost_to_them(bench):
    for each in (
        ("add", "old", 1),
        ("remove", "gone", 10),
        ("remove", "recent", 90),
        ("add", 0, 100),
    ):
        write(bench, *each)
    assert bench.send("set.expire", "s", age_ms=10)["outcome"] == "applied"
    assert bench.send("set.expire", "s", age_ms=10)["outcome"] == "no_change"
    assert bench.read(SetContains(key="s", element="gone"))["at"] is None
    assert write(bench, "add", "gone", 10)["code"] == "too_late"
    assert write(bench, "add", "recent", 10)["outcome"] == "no_change"
    assert write(bench, "remove", "old", 2)["outcome"] == "applied"
    assert write(bench, "add", "gone", 11)["outcome"] == "applied"
    assert members(bench) == [0, "gone"]


def test_a_large_set_expires_in_steps(bench):
    size = 4 * limits.sweep_rows_max
    fill(bench, [*(SetRemove(n, n, key="s") for n in range(size)), SetAdd("last", 10**6, key="s")])
    bench.send("set.expire", "s", age_ms=0)
    assert len(bench.rows("s")) > size / 2
    bench.advance()
    assert [row.get("element") for row in bench.rows("s").values()] == ["last", None]
    assert write(bench, "add", size - 1, size - 1)["code"] == "too_late"


def test_a_write_to_a_large_set_reads_and_writes_no_more_than_one_to_a_small_set():
    def cost(size):
        bench = Bench(MemoryStore())
        fill(bench, [SetAdd(n, 1, key="s") for n in range(size)])
        bench.checkpoint()
        bench.restart()
        bench.shelves[0].reads = 0
        write(bench, "add", "new")
        write(bench, "remove", 0, 2)
        return bench.shelves[0].reads, len(bench.partitions[0].cut().rows)

    assert cost(10_000) == cost(2)
