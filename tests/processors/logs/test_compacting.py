import pytest

from foldbox.schemas.errors import Rejected
from foldbox.schemas.logs import LogLast, LogLeaves


@pytest.fixture
def tree(log):
    """a has the children b and e, b has c and d, and f stands alone."""
    parents = {"a": None, "b": 0, "c": 1, "d": 1, "e": 0, "f": None}
    ids = log.add(
        *({"body": body, "parent": parent} for body, parent in parents.items()), actor="x"
    )
    return dict(zip(parents, ids, strict=True))


@pytest.fixture
def running(log):
    """A compaction that takes many steps: the new log, the tip kept, and an entry left out."""
    tip, (stray,) = log.chain(6000)[-1], log.add("stray")
    return log.compact(tip), tip, stray


def test_a_small_compaction_is_done_at_once(log, tree):
    assert log.send("log.compact", keep=[tree["b"]])["done"] is True
    assert log.append("late")["code"] == "no_such_log"


def test_a_branch_is_kept_from_the_top_to_its_leaves(bench, log, tree):
    received = bench.now
    bench.advance(1000)

    entries = log.compact(tree["b"]).read()

    assert [entry["body"] for entry in entries] == ["a", "b", "c", "d"]
    assert {(entry["received"], entry["actor"]) for entry in entries} == {(received, "x")}


def test_without_ancestors_the_chosen_entries_move_to_the_top(log, tree):
    new = log.compact(tree["e"], tree["c"], tree["b"], ancestors=False)

    tops = [entry["body"] for entry in new.read() if entry["parent"] == new.id]
    assert (tops, new.bodies()) == (["b", "e"], ["b", "c", "d", "e"])


def test_a_dropped_entry_is_no_parent_and_its_number_is_not_given_again(log, tree):
    new = log.compact(tree["c"])

    assert new.bodies(LogLast) == ["a", "b", "c"]
    assert new.append("x", below=new.same(tree["f"]))["code"] == "no_such_parent"
    assert new.add("g")[0] not in map(new.same, tree.values())


def test_an_unknown_entry_to_keep_changes_nothing(log, tree):
    assert log.send("log.compact", keep=[tree["a"], "typo"])["code"] == "no_such_entry"
    assert log.send("log.compact", keep=[])["code"] == "bad_request"
    assert len(log.read()) == 6


def test_a_retry_gets_the_same_new_log(log, tree):
    first, retry = (log.send("log.compact", keep=[tree["a"]], id="once") for _ in range(2))

    assert (retry["outcome"], retry["log"]) == ("duplicate", first["log"])


def test_only_the_old_log_serves_until_the_copy_is_done(log, running):
    new, tip, _ = running

    assert len(log.read()) == 6001
    assert (log.info()["compacting_to"], new.info()["compacting_from"]) == (new.id, log.id)
    assert new.append("early")["code"] == "compacting"
    assert log.send("log.compact", keep=[tip])["code"] == "compacting"
    with pytest.raises(Rejected, match="compacting"):
        new.read()


def test_what_is_appended_meanwhile_is_kept_even_on_a_dropped_branch(bench, log, running):
    new, tip, stray = running
    log.add("on the branch", below=tip)
    log.add("off the branch", below=stray)
    bench.advance()

    assert new.bodies(LogLeaves) == ["on the branch", "off the branch"]


def test_a_compaction_overtakes_a_writer_who_never_stops(log, running):
    new, tip, _ = running
    acknowledged = 0
    while (result := log.append(*["x"] * 50, below=tip))["outcome"] == "applied":
        acknowledged += 50
        assert acknowledged < 5000

    assert (result["code"], new.info()["count"]) == ("no_such_log", 6000 + acknowledged)


def test_freeing_the_old_log_meanwhile_does_not_harm_the_new(bench, log, running):
    new, _, _ = running
    log.send("log.free")

    assert log.append("late")["code"] == "no_such_log"
    bench.advance()
    assert len(new.read()) == 6000
    assert not [address for address in bench.rows("l") if log.id[-32:] in address]


@pytest.mark.parametrize("op", ["log.free", "erase"])
def test_freeing_the_new_log_or_erasing_the_key_meanwhile_leaves_nothing(bench, log, running, op):
    bench.send(op, log.key, **({"log": running[0].id} if op == "log.free" else {}))

    assert log.append("late")["code"] == "no_such_log"
    bench.advance()
    assert bench.rows("l") == {}


def test_a_retried_append_is_a_duplicate_until_the_log_that_holds_it_is_freed(bench, log, running):
    new, tip, _ = running
    first = log.append("landed", below=tip, id="once")
    bench.advance()
    newer = new.compact(new.id)
    bench.advance()

    assert log.append("landed", below=tip, id="once") == first | {"outcome": "duplicate"}
    assert log.append("too late", below=tip, id="other")["code"] == "no_such_log"
    newer.send("log.free")
    assert log.append("landed", below=tip, id="once")["code"] == "no_such_log"


def test_a_retried_append_is_a_duplicate_if_only_the_old_log_was_freed(log, running):
    log.append("landed", id="once")
    log.send("log.free")

    assert log.append("landed", id="once")["outcome"] == "duplicate"


def test_the_largest_appends_are_overtaken_too_yet_each_waits_for_few_steps(log):
    log.chain(10_000)
    new, copied = log.compact(log.id), []
    while new.info()["compacting_from"]:
        before = new.info()["count"]
        log.fan(1000)
        copied.append(new.info()["count"] - before)
        assert len(copied) < 20

    assert max(copied) < 5000
