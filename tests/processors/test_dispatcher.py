import json

import pytest

from foldbox.processors.registry import FOLDS
from foldbox.schemas import limits
from foldbox.schemas.errors import Rejected, StoreError
from foldbox.schemas.sets import SetAdd, SetMembers, SetRemove, SetSweep


def add(element, **fields):
    return json.dumps({"op": "set.add", "key": "k", "element": element, **fields}).encode()


def members(bench):
    return bench.read(SetMembers(key="k"))["members"]


@pytest.fixture
def failing_remove(monkeypatch):
    """Makes `set.remove` do some of everything that a fold can, and then raise."""

    def plant(error):
        def fold(step, command):
            step.apply(SetAdd("half", key=step.key))
            step.schedule(step.now + 1, SetSweep(0, key=step.key))
            step.later(SetSweep(0, key=step.key))
            step.send(SetAdd("sent", key="other"))
            raise error

        monkeypatch.setitem(FOLDS, SetRemove, fold)

    return plant


def test_only_commands_with_an_id_and_rejected_ones_get_a_result_record(bench):
    for command in add(1), add(2, id="a"), add(1, at=0), add(3, at=bench.now * 9):
        bench.append(command)
    bench.checkpoint()
    assert [(result["position"], result["outcome"]) for result in bench.results] == [
        ("0:1", "applied"),
        ("0:3", "rejected"),
    ]


@pytest.mark.parametrize(
    "junk",
    [
        b"\xff\xfe\x00",
        b"null",
        b"{",
        b'{"op": "set.ad", "key": "k"}',
        b'{"op": "set.add", "element": 1}',
        add(2**64),
        add(float("nan")),
        add("\ud800"),
        b'{"op": "set.add", "key": "k", "element": %b}' % (b"[" * 5000 + b"]" * 5000),
    ],
    ids=lambda junk: repr(junk[-12:]),
)
def test_what_cannot_be_read_is_parked_with_its_bytes_and_place(bench, junk):
    for record in add("before"), junk, add("after"):
        bench.append(record)
    bench.checkpoint()
    (letter,) = bench.dead_letters
    assert (letter.offset, letter.data) == (1, junk)
    assert [(each["outcome"], each["code"]) for each in bench.results] == [
        ("rejected", letter.code)
    ]
    assert members(bench) == ["after", "before"]


def test_one_bad_item_spoils_no_other_in_its_array(bench):
    results = bench.append(b"[%b, %b, %b]" % (add(1), add(2, id="x", when=5), add(3)))
    bench.checkpoint()
    assert [result["outcome"] for result in results] == ["applied", "rejected", "applied"]
    assert (results[1]["id"], bench.dead_letters[0].item) == ("x", 1)
    assert members(bench) == [1, 3]


def test_a_record_with_no_value_is_parked(bench):
    assert bench.append(None)[0]["message"] == "the record has no value"


def test_a_dead_letter_keeps_as_much_of_a_huge_record_as_a_topic_can_take(bench):
    huge = add("x" * 2 * limits.record_bytes_max)
    assert bench.append(huge)[0]["code"] == "too_large"
    checkpoint = bench.partitions[0].cut()
    (letter,) = checkpoint.dead_letters
    assert (letter.size, letter.data) == (len(huge), huge[: limits.parked_bytes_max])
    assert max(map(len, checkpoint.rows.values())) < limits.record_bytes_max


def test_a_refusal_undoes_rows_timers_sweeps_and_messages(bench, failing_remove):
    failing_remove(Rejected("no", "not today"))
    assert bench.send("set.remove", "k", element=1)["code"] == "no"
    assert list(bench.rows()) == ["y!checkpoint"]
    assert bench.partitions[0].next_due() is None


def test_a_bug_undoes_its_command_and_parks_it_and_the_id_can_be_tried_again(
    bench, failing_remove, monkeypatch
):
    bench.append(add(1))
    failing_remove(KeyError("oops"))
    result = bench.send("set.remove", "k", element=1, id="a")
    assert (result["id"], result["code"]) == ("a", "internal_error")
    assert "KeyError: 'oops'" in result["message"]
    assert bench.partitions[0].step.unrepeatable
    kinds = [address.split()[0] for address in bench.rows("y")]
    assert kinds == ["y!checkpoint", "y!parked", "y!skipped", "yk"]
    assert members(bench) == [1]
    monkeypatch.undo()
    assert bench.append(bench.dead_letters[0].data)[0]["outcome"] == "applied"
    assert members(bench) == []


@pytest.mark.parametrize("trouble", [StoreError("the disk is full"), MemoryError()])
def test_trouble_with_the_worker_is_never_a_verdict(bench, failing_remove, monkeypatch, trouble):
    bench.append(add(1))
    failing_remove(trouble)
    with pytest.raises(type(trouble)):
        bench.send("set.remove", "k", element=1)
    monkeypatch.undo()
    bench.restart()
    bench.checkpoint()
    assert (members(bench), bench.results, bench.dead_letters) == ([], [], [])
