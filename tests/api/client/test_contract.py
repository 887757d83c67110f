"""What a client does on every kind of host."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import foldbox
from foldbox import draft
from foldbox.schemas.sets import SetContains, SetMembers


def test_a_handle_writes_and_reads(db):
    cart = db.set(db.key())
    result = cart.add("tea")
    cart.add({"size": 2})
    cart.remove("tea")

    assert (result.outcome, result.key, result.ok) == ("applied", db.key(), True)
    assert list(cart.members()) == [{"size": 2}]
    assert cart.contains({"size": 2.0})
    assert not cart.contains("tea")


def test_a_key_that_holds_nothing_reads_as_nothing(db):
    assert db.get("sets", db.key()) is None
    assert db.read(SetMembers(key=db.key())) is None
    assert list(db.set(db.key()).members()) == []


def test_a_handle_raises_on_a_rejection(db):
    db.set(db.key()).add("tea", id="first")
    with pytest.raises(foldbox.Rejected) as caught:
        db.set(db.key()).add("jam", id="first")
    assert caught.value.code == "key_reused"


@pytest.mark.parametrize(
    "value", [float("nan"), 2**64, "\ud800", {1: 2}, {"a"}, b"a", {"a": b"a"}, [b"a"]]
)
def test_a_value_that_json_cannot_hold_is_refused(db, value):
    with pytest.raises(foldbox.Rejected):
        db.set(db.key()).add(value)
    with pytest.raises(foldbox.Rejected):
        db.set(db.key()).contains(value)
    assert db.get("sets", db.key()) is None


def test_a_batch_answers_each_command_in_order(db):
    results = db.batch(
        [
            draft.set(db.key("a")).add(1, at=5),
            {"op": "set.add", "key": db.key("b"), "elemnt": 1},
            {"op": "set.remove", "key": db.key("a"), "element": 1, "at": 4},
            draft.set(db.key("b")).add(2),
        ]
    )

    assert [each.outcome for each in results] == ["applied", "rejected", "no_change", "applied"]
    assert results[1].key == db.key("b")
    assert "did you mean `element`" in results[1].message


def test_iterators_and_get_cross_pages(db):
    db.batch(draft.set(db.key()).add(number) for number in range(2500))

    assert list(db.set(db.key()).members()) == list(range(2500))
    assert db.get("sets", db.key()) == {"members": list(range(2500)), "next": None}


def test_keys_are_listed_in_order_whatever_they_contain(db):
    names = sorted(db.key(name) for name in ["a/b", "..", "?x=1#y", "é", "a b", "%2F", "z"])
    db.batch(draft.set(name).add(name) for name in names)

    assert list(db.keys("sets", db.prefix)) == names
    assert [db.get("sets", name)["members"] for name in names] == [[name] for name in names]


def test_atomic_is_all_or_nothing(db):
    cart = draft.set(db.key())
    done = db.atomic(db.key(), [cart.add("tea"), {"op": "set.add", "element": "jam"}])
    with pytest.raises(foldbox.Rejected):
        db.atomic(db.key(), [cart.add("oil"), cart.create("remove")])

    assert [each["outcome"] for each in done.results] == ["applied", "applied"]
    assert list(db.set(db.key()).members()) == ["jam", "tea"]


def test_erase_empties_a_key(db):
    db.set(db.key()).add("tea")
    db.erase(db.key())
    assert db.get("sets", db.key()) is None


def test_a_draft_is_not_changed_by_being_sent(db):
    command = draft.set(db.key()).add("tea")
    assert db.apply(command).id != db.apply(command).id


def test_a_query_gives_its_declared_type(db):
    db.set(db.key()).add("tea", at=7)
    assert db.read(SetContains("tea", key=db.key())).at == 7


def test_threads_share_a_client(db):
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(db.set(db.key()).add, range(100)))
    assert list(db.set(db.key()).members()) == list(range(100))


def test_writes_and_their_ids_outlive_a_restart(db):
    first = db.set(db.key()).add("tea")
    db.restart()
    again = db.set(db.key()).add("tea", id=first.id)

    assert (again.outcome, again.position) == ("duplicate", first.position)


@pytest.mark.parametrize("kind", ["embedded", "http"])
async def test_the_asyncio_client_has_the_same_calls(request, tmp_path, kind):
    target = request.getfixturevalue("http_deployment").target if kind == "http" else tmp_path
    async with foldbox.connect_async(target) as db:
        cart = db.set(tmp_path.name)
        await asyncio.gather(*map(cart.add, range(50)))
        assert [member async for member in cart.members()] == list(range(50))
        assert await cart.contains(3)
