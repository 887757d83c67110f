import itertools
import json

import pytest

from foldbox.processors.registry import FOLDS
from foldbox.schemas import limits
from foldbox.schemas.dead_letters import DeadLetters
from foldbox.schemas.keys import Erase
from foldbox.schemas.names import partition_of
from foldbox.schemas.sets import SetAdd, SetMembers
from foldbox.schemas.system import Skipped
from support.bench import Bench
from support.memory import MemoryStore

PARTITIONS = 3
HERE, THERE = (
    next(key for n in itertools.count() if partition_of(key := f"k{n}", PARTITIONS) == number)
    for number in (0, 1)
)


@pytest.fixture
def bench():
    return Bench(MemoryStore(), PARTITIONS)


@pytest.fixture
def bug(monkeypatch):
    """Adding to a set meets a bug, until this is called."""
    monkeypatch.setitem(FOLDS, SetAdd, lambda *_: {}["oops"])
    return monkeypatch.undo


def add(key, element="tea", **fields):
    return json.dumps({"op": "set.add", "key": key, "element": element, **fields})


def letters(bench, **filters):
    pages = (bench.read(DeadLetters(**filters), number) for number in range(PARTITIONS))
    return [letter for page in pages for _, letter in page["items"]]


def park(bench, text):
    bench.append(text.encode(), 0)
    (letter,) = letters(bench)
    return letter["id"]


def replay(bench, id, **fields):
    return bench.send("dead_letter.replay", id, **fields)


def members(bench, key):
    return (bench.read(SetMembers(key=key)) or {}).get("members", [])


def test_a_letter_is_listed_with_its_text_place_and_cause(bench):
    id = park(bench, text := add(THERE, at="noon"))
    (letter,) = letters(bench, id=id)
    assert (letter["text"], letter["position"], letter["key"]) == (text, "0:0", THERE)
    assert (letter["code"], letter["whole"], letter["data"]) == ("bad_request", True, None)
    assert (letters(bench, about=THERE), letters(bench, about=HERE)) == ([letter], [])


@pytest.mark.parametrize("key", [HERE, THERE])
def test_replaying_twice_applies_once_even_after_a_restart(bench, key):
    id = park(bench, "{not json")
    text = json.dumps({"op": "log.alloc", "key": key})
    result = replay(bench, id, text=text)
    assert (result["outcome"], result["forwarded"]) == ("applied", key == THERE)
    rows = bench.rows("l")
    bench.restart()
    assert replay(bench, id, text=text)["outcome"] == "no_change"
    assert bench.rows("l") == rows != {}
    assert letters(bench) == []


def test_a_command_that_met_a_bug_is_replayed_as_it_was_and_its_id_counts(bench, bug):
    id = park(bench, add(HERE, id="once"))
    bug()
    assert replay(bench, id)["outcome"] == "applied"
    assert members(bench, HERE) == ["tea"]
    assert bench.append(add(HERE, id="once").encode())[0]["outcome"] == "duplicate"


def test_a_replay_does_not_repeat_what_its_sender_has_retried(bench, bug):
    id = park(bench, add(HERE, id="once"))
    bug()
    bench.append(add(HERE, id="once").encode())
    bench.send("set.remove", HERE, element="tea")
    replay(bench, id)
    assert (members(bench, HERE), letters(bench)) == ([], [])


@pytest.mark.parametrize("key", [HERE, THERE])
def test_a_replay_whose_result_is_too_large_leaves_no_trace(bench, key):
    def puts(ids, value):
        return [{"op": "put", "id": id, "set": value} for id in ids]

    for id in "ab":
        bench.send("record.transact", key, ops=puts(id, {"text": "x" * 600_000}))
    before = bench.rows("r")
    command = {"op": "record.transact", "key": key, "id": "once", "ops": puts("ab", {"paid": 1})}
    replay(bench, park(bench, "{not json"), text=json.dumps(command))
    assert bench.rows("r") == before != {}
    assert [result["outcome"] for result in bench.results if result["id"] == "once"] == []
    assert len(letters(bench)) == 1


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (None, "bad_request"),
        ("[]", "bad_request"),
        (add(HERE), "internal_error"),
        (json.dumps({"op": "machine.abort", "key": HERE}), "unknown_machine"),
        (json.dumps({"op": "engine.tick"}), "unknown_op"),
        (json.dumps({"op": "dead_letter.drop", "key": "x"}), "bad_request"),
    ],
)
def test_a_replay_that_fails_leaves_the_letter_as_it_was(bench, bug, text, code):
    id = park(bench, "{not json")
    before = letters(bench)
    assert replay(bench, id, text=text)["code"] == code
    assert letters(bench) == before


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"op": "set.add", "element": 1}, "internal_error"),
        ({"op": "machine.abort"}, "unknown_machine"),
    ],
)
def test_one_that_fails_in_another_partition_is_parked_there_once(bench, bug, fields, code):
    command = fields | {"key": THERE}
    replay(bench, park(bench, "{not json"), text=json.dumps(command))
    (letter,) = letters(bench)
    assert (json.loads(letter["text"]), letter["code"]) == (command, code)
    assert replay(bench, letter["id"])["code"] == code
    assert letters(bench) == [letter]


def test_a_corrected_array_goes_to_each_of_its_keys_as_the_one_who_corrected_it(bench):
    text = f"[{add(HERE, actor='forged')},{add(THERE)}]"
    assert replay(bench, park(bench, "[{"), text=text, actor="admin")["commands"] == 2
    assert members(bench, HERE) == members(bench, THERE) == ["tea"]
    assert [row["command"]["actor"] for row in bench.rows("yk").values()] == ["admin"] * 2


def test_a_letter_that_was_cut_short_says_so_and_needs_corrected_text(bench):
    id = park(bench, add(HERE, "x" * limits.command_bytes_max))
    assert letters(bench)[0]["whole"] is False
    assert replay(bench, id)["code"] == "incomplete"
    assert replay(bench, id, text=add(HERE))["outcome"] == "applied"


def test_a_dropped_letter_is_gone_but_its_place_is_remembered(bench, bug):
    id = park(bench, add(HERE))
    outcomes = [bench.send("dead_letter.drop", id)["outcome"] for _ in range(2)]
    assert (outcomes, letters(bench)) == (["applied", "no_change"], [])
    skipped = bench.partitions[0].step.shared.scan(Skipped, limit=9)
    assert [(name, row.code) for name, row in skipped] == [("a0 a0 a1", "internal_error")]


def test_an_id_names_one_letter_though_partitions_number_them_alike(bench):
    for number in range(PARTITIONS):
        bench.append(b"{", number)
    ids = {letter["id"] for letter in letters(bench)}
    for typo in {f"a0-a0-a1-{count}" for count in range(30)} - ids:
        assert bench.send("dead_letter.drop", typo)["outcome"] == "no_change"
    assert len(ids) == len(letters(bench)) == PARTITIONS


@pytest.mark.parametrize("key", [HERE, THERE])
def test_erasing_a_key_hides_its_letters_at_once_and_sweeps_them_in_steps(bench, key):
    count = 3 * limits.sweep_rows_max
    bench.append(f"[{','.join([add(key, 'private', at='noon')] * count)}]".encode(), 0)
    last = letters(bench, limit=count)[-1]["id"]
    bench.partitions[partition_of(key, PARTITIONS)].dispatcher.run(Erase(key=key))  # one step
    assert 0 < len(bench.rows("y!parked ")) < count
    assert letters(bench, limit=count) == []
    assert replay(bench, last, text=add(key))["outcome"] == "no_change"
    bench.advance()
    assert (bench.rows("y!parked "), members(bench, key)) == ({}, [])


def test_a_letter_from_after_an_erasure_is_kept_and_can_be_replayed(bench):
    bench.send("erase", HERE)
    assert replay(bench, park(bench, add(HERE, at="noon")), text=add(HERE))["outcome"] == "applied"


@pytest.mark.parametrize("key", [HERE, THERE])
def test_no_correction_brings_erased_data_back(bench, key):
    id = park(bench, add(key)[:-1])
    bench.now += 1
    bench.send("erase", key)
    replay(bench, id, text=add(key))
    assert members(bench, key) == []


def test_a_replay_cannot_be_nested(bench):
    inner = [{"op": "dead_letter.drop"}]
    assert bench.send("atomic", park(bench, "{"), commands=inner)["code"] == "bad_request"
