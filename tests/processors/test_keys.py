import pytest

from foldbox.schemas import codec, limits
from foldbox.schemas.keys import Keys
from foldbox.schemas.sets import SetAdd, SetMembers


def add(element, **fields):
    return {"op": "set.add", "element": element, **fields}


def members(bench, key="k"):
    page = bench.read(SetMembers(key=key))
    return page and page["members"]


def fill(bench, count):
    bench.append(codec.encode([SetAdd(n, 1, key="k") for n in range(count)]))


def test_each_command_of_an_atomic_sees_those_before_it(bench):
    result = bench.send("atomic", "k", commands=[add(1, at=5), add(1, at=4), add(2)])
    assert [each["outcome"] for each in result["results"]] == ["applied", "no_change", "applied"]
    assert (result["outcome"], members(bench)) == ("applied", [1, 2])


@pytest.mark.parametrize("id", [None, "a"])
def test_a_refusal_calls_off_the_whole_atomic_an_erasure_included(bench, id):
    fill(bench, 2)
    commands = [{"op": "erase"}, add("new"), add("late", at=bench.now * 9), add("unseen")]
    result = bench.send("atomic", "k", commands=commands, id=id)
    assert (result["code"], len(result["results"])) == ("future_time", 3)
    bench.send("set.add", "k", element=2)
    assert members(bench) == [0, 1, 2]


@pytest.mark.parametrize(
    ("inner", "code"),
    [
        (add(1, key="other"), "cross_scope"),
        (add(1, id="inner"), "bad_request"),
        ({"op": "engine.tick"}, "unknown_op"),
        ({"op": "store.configure", "id_window_ms": 1000}, "bad_request"),
    ],
)
def test_what_cannot_be_atomic_is_refused(bench, inner, code):
    assert bench.send("atomic", "k", commands=[add(0), inner])["code"] == code
    assert members(bench) is None


def test_an_erased_key_is_empty_at_once_and_its_rows_go_in_steps(bench):
    fill(bench, 10 * limits.sweep_rows_max)
    bench.send("set.add", "k2", element="neighbour", at=1)
    bench.send("erase", "k")
    assert members(bench) is None
    assert len(bench.rows("s")) > limits.sweep_rows_max
    bench.send("set.add", "k", element="new", at=1)
    bench.advance()
    assert [row["element"] for row in bench.rows("s").values()] == ["new", "neighbour"]


def test_a_second_erasure_finishes_the_work_of_the_first(bench):
    for _ in range(2):
        fill(bench, 10 * limits.sweep_rows_max)
        bench.send("erase", "k")
    bench.advance()
    assert bench.rows("s") == {}


def test_sweeps_keep_ahead_of_writers_with_no_tick(bench):
    fill(bench, 10 * limits.sweep_rows_max)
    bench.send("erase", "k")
    fill(bench, 2 * limits.sweep_rows_max)
    assert len(bench.rows("s")) == 2 * limits.sweep_rows_max


def test_keys_are_listed_in_order_by_prefix_and_a_page_at_a_time(bench):
    keys = sorted(["a", "a b", "a!", "ab", " ", "!timer", "é", "\U0010ffff" * 3])
    for key in [*keys, "gone"]:
        bench.send("set.add", key, element=1)
    bench.send("erase", "gone")

    def listed(**fields):
        page = bench.read(Keys(table="sets", **fields))
        return [key for _, key in page["items"]], page["next"]

    first, after = listed(limit=3)
    assert first + listed(after=after)[0] == keys
    assert listed(prefix="a") == (["a", "a b", "a!", "ab"], None)
