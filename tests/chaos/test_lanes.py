"""The checks on the clients' history can fail."""

import pytest

from chaos.lanes import BoxLane, RecordLane, SetLane


def midway(kind):
    """A lane with four writes acknowledged, and a fifth under way."""
    lane = kind("key")
    lane.floor, lane.begun = 4, 5
    return lane


@pytest.mark.parametrize(
    ("value", "found"), [(3, ["stale or lost"]), (4, []), (5, []), (6, ["doubled"])]
)
def test_a_read_must_lie_between_what_was_acknowledged_and_what_was_begun(value, found):
    lane = midway(BoxLane)
    lane.check_read(lane.floor, {"value": value})
    assert [violation.split(": ")[1] for violation in lane.violations] == found


def test_a_read_may_not_go_back_behind_an_earlier_read():
    lane = midway(BoxLane)
    for value in 5, 4:
        lane.check_read(lane.floor, {"value": value})
    assert lane.violations == ["key: stale or lost: read 4 after 5 was known"]


def test_a_key_that_seems_empty_is_a_loss():
    lane = midway(BoxLane)
    lane.check_read(lane.floor, None)
    assert lane.violations


@pytest.mark.parametrize("in_doubt", [False, True])
def test_a_duplicate_needs_an_earlier_attempt_whose_outcome_was_unknown(in_doubt):
    lane = midway(BoxLane)
    lane.check_result({"outcome": "duplicate"}, in_doubt)
    assert bool(lane.violations) != in_doubt


def test_a_gap_in_a_counter_and_a_member_that_came_back_are_noticed():
    records, members = midway(RecordLane), midway(SetLane)
    records.check_result({"outcome": "applied", "numbers": [6]}, in_doubt=False)
    members.check_read(members.floor, {"members": [2, 5]})
    assert records.violations and members.violations
