"""Cases recorded from mochi/statebox: equal where it was right, and right where it was not."""

import json
import random

import pytest

from foldbox import Rejected, Statebox
from support import vectors
from support.boxes import Event, right_value, same


def build(case):
    """Each named box of the case, as a `Statebox`."""
    boxes = {}
    for step in case["steps"]:
        match step:
            case {"new": name, "at": at, "value": value}:
                boxes[name] = Statebox.new(starting_value(case, value), at=at)
            case {"modify": name, "from": source, "at": at, "ops": ops}:
                boxes[name] = boxes[source].modify(*ops, at=at)
            case {"truncate": name, "from": source, "n": n}:
                boxes[name] = boxes[source].truncate(n)
            case {"expire": name, "from": source, "age": age}:
                boxes[name] = boxes[source].expire(age)
            case {"merge": name, "from": sources}:
                boxes[name] = Statebox.merge(*(boxes[source] for source in sources))
    return boxes


def build_if_knowable(case):
    try:
        return build(case)[case["expect"]["box"]]
    except Rejected as error:
        assert error.code == "too_late"
        return None


def starting_value(case, value):
    return sum(entry[2] for entry in value) if case["kind"] == "counter" else value


def history(case):
    """The starting value and the events behind the expected box."""
    behind, start = {}, None
    for step in case["steps"]:
        name = next(
            step[verb] for verb in ("new", "modify", "truncate", "expire", "merge") if verb in step
        )
        if "new" in step:
            start, behind[name] = starting_value(case, step["value"]), []
        elif "merge" in step:
            behind[name] = [event for source in step["from"] for event in behind[source]]
        else:
            own = [Event(step["at"], step["ops"])] if "modify" in step else []
            behind[name] = behind[step["from"]] + own
    return start, behind[case["expect"]["box"]]


def expected(case):
    if case["exact"]:
        return case["expect"]["total" if case["kind"] == "counter" else "value"]
    start, events = history(case)
    if case["kind"] == "counter":
        return start + sum({(op[3], op[4]): op[1] for e in events for op in e.ops}.values())
    return right_value(events, start)


def succeeds(case):
    return "error" not in case["expect"]


@pytest.mark.vectors("statebox", where=succeeds)
def test_a_statebox_has_the_right_value(case):
    box = build_if_knowable(case)
    if box is None:
        text = json.dumps(case["steps"])
        assert '"delete_pair"' in text and ('"truncate"' in text or '"expire"' in text)
        return
    assert same(box.value, expected(case))
    assert box.last_modified == case["expect"]["last_modified"]
    assert same(Statebox.from_json(box.to_json()).value, expected(case))
    if case["kind"] != "counter":  # there, each increment is queued as an event of its own
        assert {at for at, _ in box.queue} == set(case["expect"]["queue_times"])


def test_the_merges_that_raise_are_those_where_delete_pair_needs_a_truncated_value():
    cases = filter(succeeds, vectors.load(vectors.DEFAULT, "statebox"))
    raising = [case["name"] for case in cases if build_if_knowable(case) is None]
    assert raising == ["dict-pruned-merge-02"]


@pytest.mark.vectors("statebox", where=lambda case: not succeeds(case))
def test_a_statebox_refuses_to_go_back_in_time(case):
    build(case | {"steps": case["steps"][:-1]})
    with pytest.raises(Rejected) as raised:
        build(case)
    assert raised.value.code == case["expect"]["error"]


@pytest.mark.vectors("statebox", where=succeeds)
def test_the_table_has_the_right_value_after_shuffled_and_repeated_events(case, db):
    start, events = history(case)
    first = {"set": "union", "dict": "merge", "counter": "inc"}[case["kind"]]
    events = [Event(min((e.at for e in events), default=0) - 1, [[first, start]]), *events]
    shift, key = vectors.shift_back(event.at for event in events), db.key()
    commands = [
        {"op": "box.modify", "key": key, "ops": shifted(event.ops, shift), "at": event.at - shift}
        for event in events + events[1:]
    ]
    random.Random(json.dumps(case)).shuffle(commands)
    assert all(result.ok for result in db.batch(commands))
    assert same(db.get("boxes", key)["value"], expected(case))


def shifted(ops, shift):
    return [[*op[:3], op[3] - shift, op[4]] if op[0] == "inc" and op[2:] else op for op in ops]
