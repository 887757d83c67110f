import pytest

from foldbox import Statebox
from foldbox.schemas import limits
from support.boxes import Box


def test_a_replica_is_merged_once_including_what_its_queue_has_lost(box):
    replica = Statebox.new({"owner": "sam"}, at=0)
    for _ in range(3):
        replica = replica.modify(["update", "tea", [["inc", 1]]], at=1).truncate(0)
    assert [box.merge(replica), box.merge(replica)] == ["applied", "no_change"]
    box.merge(replica.modify(["update", "tea", [["inc", 1]]], at=2).truncate(0))
    assert box.value == {"owner": "sam", "tea": 4}


@pytest.mark.parametrize("partial", [False, True])
def test_the_box_may_forget_what_a_replica_read_from_it(box, partial):
    box.modify(["union", ["x", "y"]], at=1)
    replica = box.replica().modify(["add", "z"], at=9)
    box.modify(["del", "x"], at=2)
    box.send("truncate", n=0)
    assert box.merge(replica, partial=partial) == "applied"
    assert box.value == replica.merge(box.replica()).value == ["y", "z"]


def test_one_edit_from_before_the_horizon_refuses_the_whole_replica(box):
    box.modify(["del", "x"], at=5)
    box.send("truncate", n=0)
    replica = Statebox.new([], at=0).modify(["add", "x"], at=1).modify(["add", "y"], at=9)
    assert box.merge(replica) == "too_late"
    assert box.value == []


def test_an_empty_start_is_never_too_late(box):
    box.modify(["add", "x"], at=5)
    box.send("truncate", n=0)
    assert box.merge(Statebox.new([], at=0).modify(["add", "y"], at=9)) == "applied"


def test_a_truncated_box_can_be_copied_to_a_new_key_but_not_into_a_used_one(box):
    for at in 1, 2, 3:
        box.modify(["inc", at], at=at)
    box.send("truncate", n=1)
    replica, copy, used = box.replica(), Box(box.bench, "copy"), Box(box.bench, "used")
    assert copy.merge(replica, partial=True) == "unknown_origin"
    assert [copy.merge(replica), copy.merge(replica), copy.value] == ["applied", "no_change", 6]
    assert copy.modify(["inc", 2], at=2) == "too_late"
    used.modify(["inc", 1], at=1)
    assert used.merge(replica) == "too_late"


def test_a_replica_that_has_rolled_up_its_increments_says_so(box):
    box.modify(["inc", 1], at=0)
    replica = box.replica()
    for at in range(limits.box_replica_history_max + 1):
        replica = replica.modify(["inc", 1], at=at + 1)
    result = box.send("merge", box=replica.truncate(0).to_dict())
    assert result["code"] == "too_late"
    assert "merge before truncating" in result["message"]


def test_delete_pair_is_refused_where_a_replica_has_forgotten_the_value(box):
    replica = Statebox.new(at=0).modify(["store", "k", 1], at=1).modify(["store", "k", 2], at=5)
    box.merge(replica.truncate(0))
    assert box.modify(["delete_pair", "k", 1], at=3) == "too_late"
    other = Box(box.bench, "other")
    other.modify(["delete_pair", "k", 1], at=3)
    assert other.merge(replica.truncate(0)) == "too_late"
    assert other.merge(replica) == "applied"


def test_a_device_needs_only_a_format_and_a_queue(box):
    queue = [{"at": 2, "ops": [["inc", 1]], "id": "phone-2"}, {"at": 1, "ops": [["inc", 5]]}]
    assert box.verdict("merge", box={"format": 1, "queue": queue}) == "applied"
    assert box.read() == {"value": 6, "last_modified": 2}


@pytest.mark.parametrize(
    "form",
    [
        {"format": 2},
        {"format": 1, "value": [1]},
        {"format": 1, "queue": [{"at": 1, "ops": [["inc", 1]], "Id": "a"}]},
        {"format": 1, "queue": [{"at": 1, "ops": [], "seq": 2**63 - 1}]},
        {"format": 1, "thinned": "yesterday"},
        {"format": 1, "base": {"value": 1, "through": "", "digest": "0" * 32}},
        {"format": 1, "marks": [{"at": 1, "ops": [["add", 1]], "stamp": "a2   ", "parts": [0]}]},
        {"format": 1, "marks": [{"at": 1, "ops": [["add", 1]], "stamp": "a1   ", "parts": []}]},
        {"format": 1, "marks": [{"at": 1, "ops": [["add", 1]], "parts": [0]}]},
    ],
)
def test_a_damaged_form_is_rejected(box, form):
    assert box.verdict("merge", box=form) == "bad_request"
    assert box.read() is None


@pytest.mark.parametrize("partial", [False, True])
def test_a_replica_does_not_bring_back_what_was_erased(box, partial):
    box.modify(["add", "secret"], at=1)
    stale = box.replica().modify(["add", "more"], at=2)
    box.bench.send("erase", box.key)
    assert (box.merge(stale, partial=partial), box.read()) == ("erased", None)

    box.modify(["add", "new"], at=3)
    assert box.merge(stale, partial=partial) == "erased"
    assert box.merge(box.replica().modify(["add", "newer"], at=4), partial=partial) == "applied"
    assert box.value == ["new", "newer"]


def test_an_erased_key_takes_a_replica_of_another_key(box):
    other = Box(box.bench, "other")
    other.modify(["add", "tea"], at=1)
    box.bench.send("erase", box.key)
    assert (box.merge(other.replica()), box.value) == ("applied", ["tea"])


def test_a_replica_of_a_long_queue_can_be_truncated_and_still_merged_back(box, monkeypatch):
    monkeypatch.setattr(limits, "box_replica_history_max", 10)
    for at in range(30):
        box.modify(["inc", 1], at=at)
    replica = box.replica().truncate(2).modify(["inc", 1], at=30)
    assert (box.merge(replica, partial=True), box.value) == ("applied", 31)
