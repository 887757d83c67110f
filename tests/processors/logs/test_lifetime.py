import pytest

from foldbox.schemas import limits
from foldbox.schemas.errors import Rejected
from foldbox.schemas.keys import Keys
from foldbox.schemas.logs import LogList
from support.logs import BenchLog


def test_a_log_shows_its_labels(bench):
    time = "2026-01-31T09:30:00Z"
    id = bench.send("log.alloc", "chat", tag="audit", time=time, actor="billing")["log"]

    labels = {"id": id, "tag": "audit", "time": time, "actor": "billing", "received": bench.now}
    assert labels.items() <= BenchLog(bench, id=id).info().items()


def test_a_replay_gives_the_same_ids(bench, log):
    ids = log.add("a", "b")
    bench.restart()

    assert [entry["id"] for entry in log.read()] == ids


def test_a_freed_log_is_gone_at_once_and_its_rows_follow(bench, log):
    neighbour = BenchLog(bench)
    neighbour.fan(3)
    before = {address for address in bench.rows("l") if log.id[-32:] not in address}
    log.fan(1200, below=log.chain(1200)[-1])

    log.send("log.free")

    with pytest.raises(Rejected, match="no_such_log"):
        log.read()
    assert len(bench.rows("l")) > 2 * limits.sweep_rows_max
    bench.restart()
    bench.advance()
    assert set(bench.rows("l")) == before


def test_a_key_is_listed_only_while_it_has_a_log(bench, log):
    log.fan(3)
    assert bench.read(Keys(table="logs"))["items"] == [["chat", "chat"]]

    log.send("log.free")

    assert bench.read(Keys(table="logs"))["items"] == []
    assert bench.read(LogList(key="chat")) is None


def test_an_entry_cannot_be_freed(log):
    (entry,) = log.add("a")

    assert BenchLog(log.bench, id=entry).send("log.free")["outcome"] == "no_change"
    assert log.bodies() == ["a"]


def test_a_freed_log_is_checked_before_a_retry_is_answered(log):
    log.append("a", id="once")
    log.send("log.free")

    assert log.append("a", id="once")["code"] == "no_such_log"
