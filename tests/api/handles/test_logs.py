import pytest

import foldbox
from foldbox import draft


@pytest.fixture
def log(db):
    return db.log(db.logs(db.key("a/b ~ü.%")).alloc("notes").log)


def bodies(entries):
    return [entry.body for entry in entries]


def chain_of(count):
    return [{"body": str(n), "parent": n - 1 if n else None} for n in range(count)]


def test_every_read_follows_the_tree(log):
    a, b, c, d = log.append({"body": "a", "children": ["b", "c"]}, "d").ids

    assert bodies(log.subtree()) == ["a", "b", "c", "d"]
    assert bodies(log.children(a)) == ["b", "c"]
    assert bodies(log.leaves()) == ["b", "c", "d"]
    assert bodies(log.chain(c)) == ["c", "a"]
    assert bodies(log.chain(c, ancestor=a)) == ["c"]
    assert bodies(log.last(5, b)) == ["a", "b"]
    assert bodies(log.entries([d, b])) == ["d", "b"]


def test_bytes_are_stored_and_searched_as_bytes(log):
    log.append(b"\x00\xff", {"body": "blå", "children": [{"body": b"\xff\x00", "tag": "raw"}]})

    assert [entry.data for entry in log.subtree()] == [b"\x00\xff", "blå".encode(), b"\xff\x00"]
    assert [entry.tag for entry in log.subtree(prefix=b"\xff")] == ["raw"]
    assert bodies(log.subtree(suffix="å")) == ["blå"]


def test_the_second_writer_to_a_childless_parent_meets_a_conflict(log):
    (first,) = log.append("first", if_childless=True).ids

    with pytest.raises(foldbox.Conflict) as conflict:
        log.append("second", if_childless=True)
    assert conflict.value.result.child == first


def test_long_reads_join_their_pages(log):
    ids = log.append(*chain_of(1000)).ids
    ids += log.append(*["x" * 400_000] * 2, below=ids[-1]).ids
    ids += log.append("y" * 500_000, below=ids[-1]).ids

    assert [entry.id for entry in log.entries(ids)] == ids
    assert [entry.id for entry in log.last(600)] == [*ids[402:1000], *ids[-2:]]


def test_a_large_compaction_can_be_waited_for(db, log):
    tip = log.append(*chain_of(1000)).ids[-1]
    log.append("dropped")

    new = db.log(log.compact(tip).log)
    new.wait()

    assert bodies(new.last(2, new.copy_of(tip))) == ["998", "999"]
    assert [(each.id, each.count) for each in db.logs(log.key).list("notes")] == [(new.id, 1000)]


def test_a_freed_log_is_an_error_and_never_an_empty_read(log):
    log.free()

    for read in (log.info, log.wait, lambda: list(log.subtree()), lambda: log.last(1)):
        with pytest.raises(foldbox.Rejected, match="no_such_log"):
            read()


def test_an_append_is_undone_with_the_atomic_around_it(db, log):
    appends = [draft.log(log.id).append(body, if_childless=True) for body in "ab"]

    with pytest.raises(foldbox.Conflict):
        db.atomic(log.key, appends)
    assert list(log.subtree()) == []


def test_a_key_given_for_an_id_is_named_as_the_mistake():
    with pytest.raises(foldbox.Rejected, match="not a log's id"):
        draft.log("user-7")
