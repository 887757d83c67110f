import pytest

import foldbox
from foldbox import Statebox, ops
from foldbox.schemas.retention import RetentionRules
from support.hosts import Server, run_cli, wait_for

APP = """
import foldbox

@foldbox.box_op("shop.double")
def double(total):
    return total * 2
"""


def test_a_box_is_written_trimmed_and_read(db):
    box = db.box(db.key())
    assert (box.read(), box.value(default=[])) == (None, [])
    box.modify(ops.add("tea"), ops.add("jam"), at=5)
    box.modify(ops.remove("jam"), at=4)
    box.modify(ops.add("bun"), at=9)
    box.expire(4)
    box.truncate(1)
    assert db.get("boxes", box.key) == {"value": ["bun", "jam", "tea"], "last_modified": 9}
    with pytest.raises(foldbox.Rejected, match="too_late"):
        box.modify(ops.remove("tea"), at=5)


def test_a_replica_syncs_again_and_again_while_the_box_is_truncated(db):
    box = db.box(db.key())
    replica = box.replica()
    for turn in 1, 2, 3:
        replica = box.sync(replica.modify(ops.update("n", ops.inc()), at=turn * 10))
        box.modify(ops.update("n", ops.inc(100)), at=turn * 10 + 1)
        box.truncate(0)
    assert (replica.value, box.value()) == ({"n": 203}, {"n": 303})


def test_a_device_that_syncs_does_not_undo_an_erasure(db):
    box = db.box(db.key())
    box.modify(ops.store("address", "1 High Street"))
    phone = box.replica().modify(ops.store("tea", 1))
    db.erase(box.key)
    with pytest.raises(foldbox.Rejected, match=r"\(erased\)"):
        box.sync(phone)
    assert box.value() is None


def test_a_replica_of_one_box_syncs_whole_into_another(db):
    source, copy = db.box(db.key("source")), db.box(db.key("copy"))
    source.merge(Statebox.new(["a"]).modify(ops.add("b")).truncate(0))
    assert copy.sync(source.replica()).value == ["a", "b"]


def test_a_box_takes_part_in_atomic(db):
    key = db.key()
    draft = foldbox.draft.box(key)
    with pytest.raises(foldbox.Rejected, match="wrong_kind"):
        db.atomic(key, [draft.modify(ops.add(1)), draft.modify(ops.inc())]).check()
    assert db.box(key).read() is None


def test_a_retention_rule_runs_by_itself(tmp_path):
    with Server(tmp_path / "data") as server, foldbox.connect(server.url) as db:
        db.box("idle").modify(ops.add(1))
        db.retain("boxes", idle_ms=1000)
        assert db.read(RetentionRules()).boxes.idle_ms == 1000
        wait_for(lambda: db.box("idle").read() is None)


def test_a_server_runs_the_ops_of_its_app_and_a_process_without_them_says_so(tmp_path):
    (tmp_path / "shop.py").write_text(APP)
    folder, env = tmp_path / "data", {"PYTHONPATH": str(tmp_path)}
    with Server(folder, "--app", "shop", env=env) as server, foldbox.connect(server.url) as db:
        db.box("n").modify(ops.inc(3), ["shop.double"])
        assert db.box("n").value() == 6

    command = '{"op": "box.modify", "key": "n", "ops": [["shop.double"]]}'
    lacking = run_cli("apply", "-", "--to", folder, input=command)
    assert lacking.returncode
    assert "`shop.double` is needed" in lacking.stdout + lacking.stderr
    having = run_cli("get", "boxes", "n", "--from", folder, "--app", "shop", env=env)
    assert '"value":12' in having.stdout, having.stderr
