"""What people pass on their first day: it works, or the error says what to do."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

import foldbox
from foldbox import Statebox, draft, ops

NEW_YEAR = datetime(2026, 1, 1, 2, 0, 0, 1999, timezone(timedelta(hours=2)))
NEW_YEAR_MS = 1767225600001


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with foldbox.connect(tmp_path_factory.mktemp("store")) as client:
        yield client


def test_a_time_may_be_a_datetime(store):
    cart = draft.set("k")
    assert cart.add(1, at=NEW_YEAR).at == cart.remove(1, at=NEW_YEAR).at == NEW_YEAR_MS
    store.box("timed").modify(ops.inc(), at=NEW_YEAR)
    assert store.box("timed").read().last_modified == NEW_YEAR_MS

    log = store.logs("timed").new()
    sent = datetime.fromtimestamp(log.append("hi").time / 1000, UTC)
    before, after = sent - timedelta(seconds=1), sent + timedelta(seconds=1)
    assert [entry.body for entry in log.subtree(since=before, until=after)] == ["hi"]
    assert list(log.subtree(since=after)) == []


def test_a_datetime_with_no_zone_is_refused():
    with pytest.raises(foldbox.Rejected, match="needs a time zone"):
        draft.set("k").add(1, at=datetime(2026, 1, 1))


def test_a_set_takes_in_and_for(store):
    cart = store.set("cart")
    cart.add("tea")
    assert ("tea" in cart, "jam" in cart, list(cart)) == (True, False, ["tea"])


async def test_with_asyncio_a_set_takes_async_for_and_never_guesses_at_in(tmp_path):
    async with foldbox.connect_async(tmp_path) as db:
        await (cart := db.set("cart")).add("tea")
        assert [member async for member in cart] == ["tea"]
        with pytest.raises(TypeError, match="await"):
            assert "jam" not in cart
        with pytest.raises(TypeError, match="async for"):
            list(cart)


def test_a_graph_may_be_a_file_however_it_was_saved(store, tmp_path):
    (file := tmp_path / "door.graph").write_bytes(b"\xef\xbb\xbfstate shut [start] {}\r\n")
    store.graph("door").define(file)
    assert store.graph("door").get().source == "state shut [start] {}\n"


def test_a_new_log_is_made_once_under_an_id(db):
    logs = db.logs(db.key())
    log = logs.new("chat", id="first")
    assert logs.new("chat", id="first").id == log.id
    assert [(each.id, each.tag) for each in logs.list()] == [(log.id, "chat")]


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda db: db.atomic("k", [db.set("k").add(1)]), "sent already.*foldbox.draft"),
        (lambda db: db.batch([db.set("k").add(1)]), "sent already.*foldbox.draft"),
        (lambda db: db.atomic("k", draft.set("k").add(1)), "a list of commands"),
        (lambda db: db.batch({"op": "erase", "key": "k"}), "a list of commands"),
        (lambda db: db.apply([{"op": "erase", "key": "k"}]), "`batch` takes several"),
        (lambda db: db.records("k").transact({"op": "put"}), "a list of operations"),
        (lambda db: db.log(db.logs("k").alloc()), "a result's `log`"),
        (lambda db: db.box("k").sync({"tea": 1}), "Statebox.new"),
        (lambda db: db.machine("k").wait(5), "seconds=5"),
        (lambda db: Statebox({"tea": 1}), "Statebox.new"),
        (lambda db: foldbox.Publisher(["127.0.0.1:1"]), "commas between"),
    ],
)
def test_an_argument_of_the_wrong_shape_is_named(store, mistake, advice):
    with pytest.raises(TypeError, match=advice):
        mistake(store)


@pytest.mark.parametrize("call", ["keys", "watch"])
def test_an_unknown_table_is_answered_with_the_five(store, call):
    with pytest.raises(foldbox.Rejected, match="choose boxes, sets"):
        next(getattr(store, call)("set"))


def test_a_conflict_says_what_is_stored(store):
    store.records("shop").put("teapot", {"stock": 0})
    with pytest.raises(foldbox.Conflict, match=r"^'stock' of 'teapot' in 'shop' is 0, not 1$"):
        store.records("shop").cas("teapot", "stock", 1, 0)

    log = store.logs("shop").new()
    (first,) = log.append("mine").ids
    with pytest.raises(foldbox.Conflict, match=f"{first} got there first"):
        log.append("no, mine", if_childless=True)
