import contextlib
import itertools
import pickle
import random
from datetime import UTC, datetime

import pytest

import support.boxes  # noqa: F401 (registers `append` and `withdraw`)
from foldbox import Rejected, Statebox, ops
from foldbox.processors.boxes.draft import Draft
from foldbox.schemas import limits


def code_of(call, *arguments, **options):
    with pytest.raises(Rejected) as raised:
        call(*arguments, **options)
    return raised.value.code


def test_a_box_never_changes():
    tags = ["a"]
    root = Statebox.new({"n": 0}).modify(ops.store("tags", tags))
    left, right = root.modify(ops.field_union("tags", ["l"])), root.modify(ops.erase("n"))
    tags.append("x")
    root.value["tags"].append("y")
    root.queue[0][1][0][2].append("z")
    assert root.value == {"n": 0, "tags": ["a"]}
    assert (left.value, right.value) == ({"n": 0, "tags": ["a", "l"]}, {"tags": ["a"]})
    assert [len(box.queue) for box in (root, left, right)] == [1, 2, 2]


def test_with_no_time_each_event_comes_after_the_last():
    box = Statebox.new([], at=2**50).modify(ops.remove("x")).modify(ops.add("x"))
    assert (box.value, box.last_modified) == (["x"], 2**50 + 2)


def test_the_starting_value_comes_before_every_event():
    edited = Statebox.new({"k": "start"}, at=0).modify(ops.store("k", "edit"), at=1)
    assert edited.merge(Statebox.new({"k": "start"}, at=9)).value == {"k": "edit"}
    assert Statebox.new(10).modify(ops.inc()).merge(Statebox.new(10)).value == 11


def test_equal_increments_on_two_replicas_both_count_unless_they_share_an_id():
    zero = Statebox.new(0, at=0)
    assert zero.modify(ops.inc(), at=1).merge(zero.modify(ops.inc(), at=1)).value == 2
    once = ops.inc_once(5, at=1, id="payment-1")
    assert zero.modify(once, at=1).merge(zero.modify(once, at=2)).modify(once).value == 5
    assert code_of(zero.modify(once).modify, ops.inc_once(6, at=1, id="payment-1")) == "key_reused"


def test_a_truncated_counter_stays_small_and_merges_or_raises():
    start = box = Statebox.new(0, at=0)
    for at in range(3 * limits.box_replica_history_max):
        box = box.modify(ops.inc(), at=at + 1)
    short = box.truncate(1)
    assert len(short.to_json()) < len(box.to_json()) / 4
    assert short.merge(box).value == short.merge(short, start).value == at + 1
    assert short.merge(start.modify(ops.inc(), at=at)).value == at + 2
    assert code_of(short.merge, start.modify(ops.inc(), at=1)) == "too_late"


def test_truncation_drops_what_has_been_overwritten():
    box = Statebox.new({})
    for number in range(500):
        box = box.modify(ops.store("k", number)).truncate(2)
    assert len(box.to_json()) < 600


@pytest.mark.parametrize("at", [5, 6])
def test_an_op_that_does_not_fit_is_refused(at):
    box = (
        Statebox.new({}, at=0)
        .modify(ops.store("n", 1), at=4)
        .modify(ops.update("z", ops.inc()), at=5)
    )
    assert code_of(box.modify, ops.add("x"), at=at) == "wrong_kind"
    assert code_of(box.modify, ops.store("j", 1), ops.field_union("n", [1]), at=at) == "wrong_kind"
    assert code_of(box.modify, ops.update("n", ["withdraw", 2]), at=at) == "op_failed"
    assert code_of(box.modify, ["nothing"], at=at) == "unknown_op"
    assert box.value == {"n": 1, "z": 1}


def test_a_misfit_that_only_a_merge_brings_about_is_listed():
    root = Statebox.new({}, at=0)
    merged = root.modify(ops.store("k", 5), at=1).merge(
        root.modify(ops.field_union("k", [1]), at=2)
    )
    assert merged.value == {"k": 5}
    assert [misfit.path for misfit in merged.conflicts] == [["k"]]
    assert code_of(root.merge, Statebox.new([])) == "wrong_kind"


@pytest.mark.parametrize("value", [float("nan"), 2**64, {1: 2}, object(), "\ud800", b"bytes"])
def test_what_json_cannot_hold_is_refused(value):
    assert code_of(Statebox.new([]).modify, ops.add(value)) == "bad_request"


def test_a_box_survives_json_and_pickle():
    box = Statebox.new().modify(["append", 1]).modify(["append", 2]).truncate(1)
    text = box.to_json()
    copies = [Statebox.from_json(form) for form in (text, text.encode("utf-8-sig"), box.to_dict())]
    assert {*copies, pickle.loads(pickle.dumps(box))} == {box}
    assert copies[0].value == [1, 2]
    assert (
        code_of(Statebox.from_json, "[1]") == code_of(Statebox.from_json, b"\xff") == "bad_request"
    )


def test_expire_and_truncate_check_their_arguments():
    box = Statebox.new([], at=0).modify(ops.add(1), at=5)
    assert (len(box.expire(0).queue), box.expire(-1).queue) == (1, [])
    assert code_of(box.truncate, -1) == code_of(box.modify, ops.add(1), at=5.5) == "bad_request"


def test_bare_dicts_are_stamped_now_and_so_win():
    old = Statebox.new({}, at=0).modify(ops.merge([("a", 0), ("b", 0), ("b", 1)]), at=1)
    assert Statebox.from_values([{"a": 2}, old]).value == {"a": 2, "b": 1}
    assert Statebox.from_values([]).is_empty


def test_an_op_applies_to_a_bare_value():
    assert Statebox.apply_op(
        [ops.subtract(["a", "z"]), ops.union("x" for _ in "12")], ["a", "b"]
    ) == ["b", "x"]
    assert Statebox.apply_op(ops.delete_pair("k", True), {"k": 1}) == {"k": 1}
    assert Statebox.apply_op(ops.field_subtract("k", [1]), {}) == {"k": []}
    with pytest.raises(TypeError, match="not one string"):
        ops.union("tea")


def test_the_clock_rounds_down_to_milliseconds():
    assert Statebox.timestamp(datetime(2026, 1, 1, microsecond=1999, tzinfo=UTC)) == 1767225600001


@pytest.mark.parametrize("start", [{}, {"a": 1}, {"a": [1]}, {"a": {"b": 1}}])
def test_an_event_takes_its_place_before_another_of_the_same_millisecond(start):
    inner = [["add", 1], ["del", 1], ["inc", 1], ["store", "b", 2], ["erase", "b"]]
    choices = [["update", "a", each] for each in inner]
    choices += [["store", "a", 1], ["store", "a", {}], ["erase", "a"], ["delete_pair", "a", 1]]
    for first, second in itertools.product(choices, repeat=2):
        try:  # the leading op settles which comes first
            box = Statebox.new(start, at=0).modify(["erase", "z"], second, at=0)
            box = box.modify(["erase", "y"], first, at=0)
        except Rejected:
            continue
        afresh = Statebox.from_json(box.to_json())
        assert (box.value, box.conflicts) == (afresh.value, afresh.conflicts), (first, second)


@pytest.mark.parametrize("seed", range(20))
def test_events_in_one_millisecond_give_what_folding_afresh_gives(seed):
    draw, box = random.Random(seed), Statebox.new({}, at=0)
    for _ in range(40):
        field, number = draw.choice("abc"), draw.randrange(3)
        inner = [["add", number], ["del", number], ["inc", 1], ["store", field, number]]
        inner += [["erase", field], ["update", field, draw.choice(inner)]]
        op = draw.choice(
            [
                ["store", field, draw.choice([number, [], {}])],
                ["erase", field],
                ["delete_pair", field, number],
                *(["update", field, each] for each in inner),
            ]
        )
        with contextlib.suppress(Rejected):
            box = box.modify(op, at=box.last_modified + (draw.random() < 0.1), id=draw.choice("xy"))
        box = box.truncate(3) if draw.random() < 0.1 else box
        afresh = Statebox.from_json(box.to_json())
        assert (box, box.value, box.conflicts) == (afresh, afresh.value, afresh.conflicts)
        assert box.is_empty == (not afresh.value)


@pytest.mark.parametrize("op", [ops.add, ops.inc, lambda number: ops.store(str(number), 1)])
def test_events_in_one_millisecond_do_not_replay_the_past(op, monkeypatch):
    applied, apply, box = [], Draft.apply, Statebox.new(at=0)
    monkeypatch.setattr(Draft, "apply", lambda *given: applied.append(1) or apply(*given))
    for number in range(100):
        box = box.modify(op(100 - number), at=0)
    assert len(applied) == 100
