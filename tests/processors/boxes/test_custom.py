import pytest

import foldbox
from foldbox.processors.boxes import custom
from foldbox.schemas.boxes import BoxDeclare
from support.boxes import Box


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    functions = {name: dict(versions) for name, versions in custom.FUNCTIONS.items()}
    monkeypatch.setattr(custom, "FUNCTIONS", functions)


def test_an_op_sees_the_value_at_its_own_time(box):
    for at in 3, 1, 2, 1:
        box.modify(["append", at], at=at)
    assert box.value == [1, 2, 3]


def test_an_op_that_raises_rejects_its_command(box):
    box.modify(["inc", 5], at=1)
    box.modify(["inc", 50], at=10)
    result = box.send("modify", ops=[["inc", 1], ["withdraw", 9]], at=2)
    assert (result["code"], result["message"]) == (
        "op_failed",
        "`withdraw` failed: ValueError: only 6 left",
    )
    assert box.value == 55


def test_an_op_that_fails_only_after_a_late_event_is_listed(box):
    box.modify(["inc", 5], at=1)
    box.modify(["withdraw", 4], at=9)
    assert box.modify(["withdraw", 3], at=5) == "applied"
    assert box.value == 2
    assert [misfit["code"] for misfit in box.read()["conflicts"]] == ["op_failed"]
    box.modify(["inc", 10], at=2)
    assert box.read() == {"value": 8, "last_modified": 9}


@pytest.mark.parametrize("result", [float("nan"), {1, 2}, 2**70, "\ud800", b"bytes"])
def test_a_result_that_is_not_json_rejects_the_command(box, result):
    foldbox.box_op("odd")(lambda value: result)
    assert box.declare(odd=[1]).modify(["odd"]) == "op_failed"


def test_a_verdict_from_an_op_waits_for_its_checkpoint(box):
    box.modify(["inc", 1])
    assert not box.bench.partitions[0].step.unrepeatable
    box.modify(["withdraw", 9])
    assert box.bench.partitions[0].step.unrepeatable


def test_an_op_that_is_imported_but_not_in_the_log_is_rejected(bench):
    assert Box(bench).modify(["append", 1]) == "unknown_op"


def test_a_new_owner_declares_only_what_the_log_lacks(bench):
    def declarations():
        return [c for c in bench.partitions[0].opening_commands() if isinstance(c, BoxDeclare)]

    (declaration,) = declarations()
    assert declaration.ops["append"] == [1]
    bench.apply(declaration)
    assert not declarations()


def test_a_worker_that_lacks_a_declared_op_stops_rather_than_judge(box):
    box.declare(double=[1]).modify(["inc", 4])
    with pytest.raises(foldbox.StoreError, match=r"version 1 of the op `double`.*--app"):
        box.modify(["double"])
    foldbox.box_op("double")(lambda value: value * 2)
    box.bench.restart()
    assert box.value == 8


def test_an_event_keeps_its_version_in_every_replay(box):
    foldbox.box_op("grow")(lambda value: value * 2)
    foldbox.box_op("grow", version=2)(lambda value: value * 10)
    box.modify(["inc", 1], at=1)
    box.declare(grow=[1]).modify(["grow"], at=5)
    box.declare(grow=[2]).modify(["grow"], at=6)
    box.modify(["inc", 2], at=2)
    assert box.value == box.replica().value == 60


def test_a_name_cannot_be_taken_twice():
    with pytest.raises(ValueError, match="built-in"):
        foldbox.box_op("add")
    with pytest.raises(ValueError, match=r"already support\.boxes\.append"):
        foldbox.box_op("append")(lambda value: value)
