import pytest

import foldbox
from foldbox import Conflict, Rejected, draft
from foldbox.schemas import limits
from foldbox.schemas.records import Jii
from support.records import put


@pytest.fixture
def records(db):
    return db.records(db.key())


def test_each_operation_has_a_method(records):
    records.unique("email")
    records.put("a b/c", {"email": "a@x", "v": 1, "visits": 0, "note": "x"})
    ref = {"email": "a@x"}
    assert records.cas(ref, "v", 1, 2, sha="h").outcome == "applied"
    assert records.cas(ref, "v", 1, 2, sha="h").outcome == "duplicate"
    assert records.sac(ref, "v", 2).outcome == "no_change"
    assert records.counter("members", ref, "number").numbers == [1]
    records.jii(ref, "visits")
    records.unset(ref, "note")
    records.transact([Jii(ref, "visits"), put("z")])

    entity = {"id": "a b/c", "email": "a@x", "v": 2, "visits": 2, "number": 1}
    assert records.get("a b/c") == records.get(ref) == entity
    assert list(records.entities()) == [entity, {"id": "z"}]
    assert records.counters() == {"members": 1}


def test_a_lookup_tells_a_number_from_its_text(records):
    records.unique("code")
    records.transact([put("number", code=7), put("text", code="7")])
    assert [records.get({"code": code})["id"] for code in (7, "7")] == ["number", "text"]
    assert records.get({"code": 8}) is None
    with pytest.raises(Rejected, match="not_unique"):
        records.get({"name": "x"})


def test_entities_are_fetched_across_pages(db, records):
    ids = [f"e{n:04}" for n in range(limits.page_rows_default + 1)]
    db.batch(draft.records(records.key).put(id, {}) for id in ["other", *ids])
    assert [entity["id"] for entity in records.entities("e")] == ids


class TestUpdate:
    def test_it_stores_exactly_what_the_function_returns(self, db, records):
        records.put("a", {"flag": 1, "gone": "x", "items": [1]})

        def change(attributes):
            attributes["items"].append(2)
            return {"flag": True, "items": attributes["items"]}

        assert db.update(records.key, "a", change) == {"flag": True, "items": [1, 2]}
        assert records.get("a")["flag"] is True

    def test_it_runs_again_if_any_attribute_has_changed_meanwhile(self, db, records):
        records.put("a", {"total": 10})
        seen = []

        def withdraw(account):
            seen.append(account)
            records.put("a", {"frozen": True})
            return account if account.get("frozen") else {"total": 0}

        assert db.update(records.key, "a", withdraw) == {"total": 10, "frozen": True}
        assert seen == [{"total": 10}, {"total": 10, "frozen": True}]

    def test_it_gives_up_after_so_many_attempts(self, db, records):
        records.put("a", {"n": 0})

        def always_beaten(_):
            records.jii("a", "n")
            return {"n": -1}

        with pytest.raises(Conflict):
            db.update(records.key, "a", always_beaten, attempts=3)
        assert records.get("a")["n"] == 3

    def test_a_missing_entity_needs_a_default(self, db, records):
        def add(attributes):
            return {"n": attributes["n"] + 1}

        with pytest.raises(Rejected, match="not_found"):
            db.update(records.key, "a", add)
        totals = [db.update(records.key, "a", add, default={"n": 0}) for _ in range(2)]
        assert totals == [{"n": 1}, {"n": 2}]

    @pytest.mark.parametrize(
        ("returned", "error"),
        [(None, TypeError), ({"n": float("nan")}, Rejected), ({"n": "\ud800"}, Rejected)],
    )
    def test_a_faulty_function_changes_nothing(self, db, records, returned, error):
        records.put("a", {"n": 0})
        with pytest.raises(error):
            db.update(records.key, "a", lambda _: returned)
        assert records.get("a") == {"id": "a", "n": 0}

    async def test_it_can_be_awaited(self, tmp_path):
        async with foldbox.connect_async(tmp_path) as db:
            assert await db.update("k", "a", lambda old: old | {"n": 1}, default={}) == {"n": 1}
