import itertools

import pytest

from foldbox.schemas import limits
from foldbox.schemas.keys import Keys
from support.bench import START
from support.boxes import Box, same


def in_every_order(bench, events):
    """What a box reads after each order of arrival."""
    for number, order in enumerate(itertools.permutations(events)):
        box = Box(bench, f"box-{number}")
        for at, op in order:
            assert box.modify(op, at=at) == "applied"
        yield box.read()


def test_a_key_with_no_box_reads_as_nothing(box):
    assert box.verdict("truncate", n=0) == box.verdict("expire", age_ms=0) == "no_change"
    assert box.read() is None


def test_a_set_reads_in_json_order_and_tells_true_from_one(box):
    box.modify(["union", ["a", [1], {"k": 1}, True, None, False, 1, 1.0, -0.5]], at=7)
    assert same(box.value, [-0.5, 1, False, None, True, {"k": 1}, [1], "a"])
    assert box.read()["last_modified"] == 7


def test_ops_may_be_bare_or_nested_and_run_left_to_right(box):
    box.send("modify", ops=["add", "a"])
    box.send("modify", ops=[[["del", "b"], [], [["add", "b"]]], ["add", "c"], ["del", "c"]])
    assert box.value == ["a", "b"]


@pytest.mark.parametrize(
    ("one", "other", "value"),
    [
        (["add", "x"], ["del", "x"], []),
        (["union", ["x"]], ["subtract", ["x"]], []),
        (["store", "k", 1], ["erase", "k"], {"k": 1}),
        (["store", "k", 10], ["store", "k", 9], {"k": 10}),
    ],
)
def test_a_tie_is_settled_by_the_ops_alone(bench, one, other, value):
    assert [read["value"] for read in in_every_order(bench, [(5, one), (5, other)])] == [value] * 2


def test_writes_with_no_time_keep_their_order_within_one_millisecond(box):
    box.modify(["del", "x"], at=START + 5)
    for op in ["add", "x"], ["add", "y"], ["del", "y"], ["add", "y"], ["add", "z"], ["del", "z"]:
        box.modify(op)
    assert box.read() == {"value": ["x", "y"], "last_modified": START + 5}


def test_an_increment_is_known_by_its_time_and_id_beyond_the_id_window(box):
    assert box.modify(["inc", 5], at=1, id="a") == box.modify(["inc", 5], at=1, id="b") == "applied"
    box.bench.advance(limits.id_window_ms_default * 2)
    assert box.modify(["inc", 5], at=1, id="a") == "no_change"
    assert box.value == 10


def test_an_increment_with_its_own_id_counts_once_whatever_event_carries_it(box):
    box.modify(["store", "name", "tea"], ["update", "n", [["inc", 2, 10, 100, 7]]], at=100)
    assert box.modify(["update", "n", [["inc", 2, 10, 100, 7]]]) == "no_change"
    assert box.modify(["update", "n", [["inc", 3, 10, 100, 7]]]) == "key_reused"
    assert box.value == {"n": 2, "name": "tea"}


def test_a_counter_does_not_overflow(box):
    box.modify(["inc", 2**63 - 1])
    assert box.modify(["inc", 1]) == "overflow"


def test_the_first_op_decides_the_kind(box):
    box.modify(["add", "x"])
    assert box.modify(["store", "k", 1]) == box.modify(["inc", 1]) == "wrong_kind"
    assert Box(box.bench, "new").modify(["add", "x"], ["inc", 1]) == "wrong_kind"
    assert box.value == ["x"]


def test_a_misfit_inside_a_dict_is_listed_whatever_the_order(bench):
    events = [(1, ["store", "k", 5]), (2, ["field_union", "k", ["a"]]), (3, ["store", "j", 1])]
    for read in in_every_order(bench, events):
        assert read["value"] == {"j": 1, "k": 5}
        (misfit,) = read["conflicts"]
        assert (misfit["path"], misfit["code"]) == (["k"], "wrong_kind")
        assert "holds a number, which is no set" in misfit["message"]


def test_two_kinds_of_op_on_a_new_field_are_listed_whatever_the_order(bench):
    events = [(1, ["field_union", "k", ["a"]]), (2, ["update", "k", [["inc", 1]]])]
    for read in in_every_order(bench, [*events, (3, ["field_union", "k", ["a"]])]):
        assert read["value"] == {"k": ["a"]}
        assert read["conflicts"][0]["path"] == ["k"]


def test_a_misfit_outlasts_truncation_until_its_field_is_stored(box):
    box.modify(["store", "k", 5], ["field_subtract", "k", ["a"]])
    box.send("truncate", n=0)
    assert box.read()["conflicts"]
    box.modify(["store", "k", []])
    assert "conflicts" not in box.read()


@pytest.mark.parametrize(
    ("op", "code", "cause"),
    [
        (["add"], "bad_request", '["add", element]'),
        (["union", "abc"], "bad_request", "takes a list"),
        (["store", 1, 2], "bad_request", "text as a field's name"),
        (["inc", 0.5], "bad_request", "whole numbers"),
        (["inc", True], "bad_request", "whole numbers"),
        (["update", "k", 5], "bad_request", "an op is a list"),
        ({"add": 1}, "bad_request", "an op is a list"),
        (["store", "k" * 3000, 1], "too_large", "a field's name"),
        (["stoer", "k", 1], "unknown_op", "did you mean `store`?"),
        (["union", list(range(limits.box_changes_max + 1))], "too_large", "changes at once"),
    ],
)
def test_a_bad_op_is_rejected_with_its_cause_and_leaves_nothing(box, op, code, cause):
    result = box.send("modify", ops=[op])
    assert result["code"] == code
    assert cause in result["message"]
    assert not box.bench.rows("b")


def test_a_time_in_the_far_future_is_rejected(box):
    assert box.modify(["add", 1], at=START * 1000) == "future_time"
    assert box.modify(["inc", 1, 0, START * 1000, 1]) == "future_time"


def test_truncating_raises_the_horizon_and_keeps_the_value(box):
    for at, op in enumerate([["add", "x"], ["del", "x"], ["add", "y"]], 1):
        box.modify(op, at=at)
    assert box.verdict("truncate", n=1) == "applied"
    assert box.verdict("truncate", n=1) == "no_change"
    assert box.modify(["add", "x"], at=1) == box.modify(["del", "y"], at=2) == "too_late"
    assert box.modify(["add", "y"], at=3) == "no_change"
    assert box.value == ["y"]


def test_a_write_with_no_time_is_never_too_late(box):
    box.modify(["add", 1])
    box.send("truncate", n=0)
    assert box.modify(["del", 1]) == "applied"
    assert box.value == []


def test_expiry_keeps_an_event_exactly_on_the_boundary(box):
    for at in 4, 5, 10:
        box.modify(["add", at], at=at)
    assert box.verdict("expire", age_ms=5) == "applied"
    assert [at for at, _ in box.replica().queue] == [5, 10]
    assert box.verdict("expire", age_ms=5) == "no_change"


def test_nothing_is_forgotten_unasked(box):
    box.modify(["del", "x"], at=2)
    box.bench.advance(365 * 86_400_000)
    assert box.modify(["add", "x"], at=1) == "applied"
    assert box.value == []


def test_a_box_is_listed_until_its_key_is_erased(box):
    box.modify(["add", 1])
    assert box.bench.read(Keys(table="boxes"))["items"] == [["box", "box"]]
    box.bench.send("erase", "box")
    assert box.read() is None
    assert box.modify(["inc", 1]) == "applied"


def test_equal_increments_in_atomic_commands_each_count_once(box):
    increment = {"op": "box.modify", "ops": [["inc", 5]], "at": 7}
    twice = [increment, {"op": "atomic", "commands": [increment]}]
    for id in "a", "b" * limits.id_chars_max, "a":
        box.bench.send("atomic", box.key, id=id, commands=twice)
    assert box.value == box.replica().value == 20
