import hypothesis
import pytest
from hypothesis import strategies as st

from foldbox.schemas import limits
from foldbox.schemas.errors import Rejected
from foldbox.schemas.keys import Keys
from foldbox.schemas.names import partition_of
from foldbox.schemas.records import (
    RecordCounters,
    RecordEntities,
    RecordEntity,
    RecordLookup,
    RecordUniques,
    ReusedShas,
)
from support.bench import Bench
from support.records import cas, counter, jii, put, sac, unset

MANY = 3 * limits.sweep_rows_max


def transact(bench, *ops, key="k", **fields):
    return bench.send("record.transact", key, ops=list(ops), **fields)


def entities(bench, key="k"):
    page = bench.read(RecordEntities(key=key, limit=limits.page_rows_max))
    return page and page["entities"]


def lookup(bench, value, key="k"):
    return bench.read(RecordLookup("email", value, key=key))


def declare(bench, key="k", **fields):
    return bench.send("record.unique", key, attr="email", **fields)


def status(bench):
    return bench.read(RecordUniques(key="k"))["unique"]["email"]["status"]


def fill(bench, count=MANY):
    for start in range(0, count, 500):
        transact(bench, *(put(f"{n:05}", email=f"{n}@x") for n in range(start, start + 500)))


class TestTransactions:
    def test_the_reply_has_each_entity_named_and_each_number_drawn(self, bench):
        transact(bench, put("a", v=1, note="x"), put("idle", v=1))
        result = transact(bench, jii("a", "v"), counter("n", "b", "no"))
        assert result["entities"] == {"a": {"v": 2, "note": "x"}, "b": {"no": 1}}
        assert result["numbers"] == [1]

    def test_a_conflict_names_the_entity_and_both_values(self, bench):
        transact(bench, put("a", v=1))
        result = transact(bench, cas("a", "v", 7, 8))
        assert (result["entity"], result["expected"], result["given"]) == ("a", 1, 7)

    def test_null_drops_an_attribute_and_is_never_stored(self, bench):
        transact(bench, put("a", v=1, w=2))
        transact(bench, put("a", v=None, never=None))
        assert entities(bench) == {"a": {"w": 2}}

    @pytest.mark.parametrize(
        ("stored", "old", "outcome"),
        [
            (1, 1.0, "applied"),
            (0, False, "conflict"),
            ([1], [True], "conflict"),
            ({"a": [1], "b": 2}, {"b": 2.0, "a": [1]}, "applied"),
            ({"a": 0}, {"a": False}, "conflict"),
            (2**53 + 1, float(2**53), "conflict"),
        ],
    )
    def test_values_compare_as_json_does(self, bench, stored, old, outcome):
        transact(bench, put("a", v=stored))
        assert transact(bench, cas("a", "v", old, "new"))["outcome"] == outcome

    def test_an_entity_that_was_read_can_be_put_back_but_not_renamed(self, bench):
        transact(bench, put("a", v=1))
        read = bench.read(RecordEntity("a", key="k"))
        assert transact(bench, {"op": "put", "id": "a", "set": read})["entities"] == {"a": {"v": 1}}
        assert transact(bench, {"op": "put", "id": "b", "set": read})["code"] == "bad_request"

    def test_a_check_outranks_a_clash_of_writes(self, bench):
        transact(bench, put("a", v=1))
        result = transact(bench, put("a", w=1), put("a", w=2), cas("a", "v", 5, 6))
        assert result["outcome"] == "conflict"

    @pytest.mark.parametrize(
        ("attributes", "differs"),
        [
            ({"v": 1, "w": 2}, None),
            ({"id": "a", "v": 1, "w": 2, "absent": None}, None),
            ({"v": True, "w": 2}, "v"),
            ({"v": 1}, "w"),
            ({"v": 1, "w": 2, "x": 3}, "x"),
            (None, "id"),
        ],
    )
    def test_expect_compares_the_whole_entity(self, bench, attributes, differs):
        transact(bench, put("a", v=1, w=2))
        result = transact(bench, put("b"), {"op": "expect", "ref": "a", "attributes": attributes})
        assert result.get("attr") == differs
        assert ("b" in entities(bench)) == (differs is None)

    def test_expecting_no_entity_makes_none(self, bench):
        declare(bench)
        before = bench.rows("r")
        ops = [{"op": "expect", "ref": ref, "attributes": None} for ref in ("a", {"email": "x"})]
        assert transact(bench, *ops)["outcome"] == "applied"
        assert bench.rows("r") == before

    def test_adding_one_never_leaves_64_bits(self, bench):
        transact(bench, put("a", v=2**63 - 1))
        assert transact(bench, jii("a", "v"))["code"] == "not_integer"

    def test_two_sequences_cannot_give_one_id_to_two_new_entities(self, bench):
        ops = [{"op": "counter_str", "name": name, "set": {name: 1}} for name in "xy"]
        assert transact(bench, *ops)["code"] == "unique_violation"
        assert bench.rows("r") == {}

    @pytest.mark.parametrize(
        "op",
        [
            {"op": "counter_str", "name": "n"},
            {"op": "counter_str", "name": "n", "ref": "a"},
            {"op": "counter_str", "name": "n", "ref": "a", "attr": "v", "set": {}},
            {"op": "put", "id": "", "set": {}},
            {"op": "put", "id": "a", "set": {"v": 2**64}},
            {"op": "jii", "ref": {"a": 1, "b": 2}, "attr": "v"},
            {"op": "jii", "ref": {"id": 7}, "attr": "v"},
            {"op": "cas", "ref": "a", "attr": "v", "new": 1},
        ],
    )
    def test_a_malformed_operation_is_refused(self, bench, op):
        assert transact(bench, put("b", v=1), op)["code"] == "bad_request"
        assert bench.rows("r") == {}

    def test_scope_is_checked_before_a_saved_result_is_given(self, bench):
        transact(bench, put("a", v=1), id="once")
        assert transact(bench, jii("a", "v") | {"scope": "t"}, id="once")["code"] == "cross_scope"

    def test_past_the_window_a_duplicate_gives_the_entity_as_it_is(self, bench):
        transact(bench, put("a", v=1), put("b", v=1))
        transact(bench, cas("a", "v", 1, 2, "h"))
        bench.advance(limits.id_window_ms_default)
        transact(bench, put("a", note="later"), cas("b", "v", 1, 2, "h"))
        bench.advance(limits.id_window_ms_default)
        assert transact(bench, cas("b", "v", 2, 3, "h"))["outcome"] == "applied"
        result = transact(bench, cas("a", "v", 1, 2, "h"))
        assert result["outcome"] == "duplicate"
        assert result["entities"] == {"a": {"v": 2, "note": "later"}}


class TestSizes:
    def test_an_entity_cannot_grow_past_a_row(self, bench):
        transact(bench, put("a", one="x" * 500_000))
        result = transact(bench, counter("n", "b", "no"), put("a", two="x" * 500_000))
        assert result["code"] == "too_large"
        assert list(bench.rows("r")) == ["rk 0 entity a"]

    def test_a_mark_counts_towards_the_row(self, bench):
        transact(bench, put("a", v="x" * 400_000, w="x" * 200_000))
        result = transact(bench, cas("a", "v", "x" * 400_000, "y" * 400_000, "h"))
        assert result["code"] == "too_large"

    @pytest.mark.parametrize("count", [2, 12])
    def test_a_reply_that_no_topic_could_take_changes_nothing(self, bench, count):
        for n in range(count):
            transact(bench, put(str(n), v=1, bulk="x" * 500_000))
        before = bench.rows("r")
        result = transact(bench, *(jii(str(n), "v") for n in range(count)))
        assert result["code"] == "too_large"
        assert bench.rows("r") == before


class TestReads:
    def test_pages_cover_every_id_once_in_order(self, bench):
        ids = sorted(["a", "a b", "a!", "a\n", "ab", "b", "é", "😀", "!"])
        transact(bench, *(put(id) for id in reversed(ids)))
        seen, after = [], None
        while True:
            page = bench.read(RecordEntities(key="k", limit=2, after=after))
            seen += page["entities"]
            if (after := page["next"]) is None:
                break
        assert seen == ids

    def test_a_prefix_picks_ids(self, bench):
        transact(bench, put("order 1"), put("order 2"), put("orders"))
        page = bench.read(RecordEntities(key="k", prefix="order "))
        assert list(page["entities"]) == ["order 1", "order 2"]
        assert bench.read(RecordEntities(key="k", prefix="z")) == {"entities": {}, "next": None}

    def test_a_key_with_no_records_reads_as_nothing(self, bench):
        transact(bench, put("a"), key="other")
        assert bench.read(RecordEntities(key="k")) is None
        assert bench.read(RecordCounters(key="k")) is None
        assert bench.read(RecordEntity("a", key="k")) is None
        assert [key for _, key in bench.read(Keys("records"))["items"]] == ["other"]


class TestUniqueAttributes:
    def test_a_value_is_free_again_once_its_entity_lets_go(self, bench):
        declare(bench)
        transact(bench, put("a", email="x"), put("b", email="y"))
        transact(bench, unset("a", "email"), sac("b", "email", "z"))
        assert transact(bench, put("c", email="x"), put("d", email="y"))["outcome"] == "applied"
        assert [lookup(bench, value)["id"] for value in "xyz"] == ["c", "d", "b"]

    def test_two_entities_can_swap_values(self, bench):
        declare(bench)
        transact(bench, put("a", email="x"), put("b", email="y"))
        transact(bench, put("a", email="y"), put("b", email="x"))
        assert [lookup(bench, value)["id"] for value in "xy"] == ["b", "a"]

    def test_creating_by_unique_value_makes_one_entity_and_its_retry_is_a_duplicate(self, bench):
        declare(bench)
        ops = cas({"email": "x"}, "v", None, 1, "h", True), counter("n", {"email": "x"}, "no")
        ((id, attributes),) = transact(bench, *ops)["entities"].items()
        assert attributes == {"email": "x", "v": 1, "no": 1}
        assert transact(bench, *ops)["outcome"] == "duplicate"
        bench.restart()
        assert lookup(bench, "x")["id"] == id

    def test_an_undeclared_attribute_names_nothing(self, bench):
        transact(bench, put("a", email="x", v=1))
        assert transact(bench, jii({"email": "x"}, "v"))["code"] == "not_unique"

    def test_a_small_key_gets_a_final_verdict_at_once(self, bench):
        transact(bench, put("a", email="x"), put("b", email="x"))
        assert declare(bench)["code"] == "unique_violation"
        transact(bench, put("b", email="y"))
        assert declare(bench)["status"] == "ready"
        assert declare(bench)["outcome"] == "no_change"
        assert lookup(bench, "y")["id"] == "b"

    def test_a_large_key_is_indexed_in_steps_across_writes_and_a_restart(self, bench):
        fill(bench, 20 * limits.sweep_rows_max)
        assert declare(bench)["status"] == "building"
        with pytest.raises(Rejected, match="not_ready"):
            lookup(bench, "0@x")
        transact(bench, put("00000", email="first"), put("09999", email="last"))
        assert transact(bench, put("new", email="1@x"))["code"] == "unique_violation"
        assert status(bench) == "building"
        bench.checkpoint()
        bench.restart()
        bench.advance()
        assert lookup(bench, "0@x") is lookup(bench, "9999@x") is None
        assert lookup(bench, "last")["id"] == "09999"
        assert lookup(bench, "9998@x")["id"] == "09998"

    def test_a_build_that_meets_a_value_twice_fails_and_can_be_tried_again(self, bench):
        fill(bench)
        transact(bench, put("twin", email="3@x"))
        declare(bench)
        bench.advance()
        with pytest.raises(Rejected, match="'00003' and 'twin' cannot share"):
            lookup(bench, "3@x")
        assert bench.rows("rk 0 unique") == {}
        transact(bench, unset("twin", "email"))
        declare(bench)
        bench.advance()
        assert lookup(bench, "3@x")["id"] == "00003"

    def test_a_withdrawn_index_never_counts_again(self, bench):
        fill(bench)
        declare(bench)
        bench.advance()
        moved = {"op": "record.transact", "ops": [put("00999", email="moved")]}
        again = {"op": "record.unique", "attr": "email"}
        bench.send("atomic", "k", commands=[again | {"unique": False}, moved, again])
        bench.advance()
        assert lookup(bench, "999@x") is None
        assert len(bench.rows("rk 0 unique")) == MANY

    def test_the_index_agrees_with_a_plain_model(self, bench):
        keys = (f"k{n}" for n in range(10**6))
        values = st.sampled_from([None, "x", "y", 1, True, "1"])

        @hypothesis.given(st.lists(st.dictionaries(st.sampled_from("abc"), values), max_size=8))
        def check(history):
            key, model = next(keys), {}
            declare(bench, key)
            for writes in history:
                result = transact(bench, *(put(id, email=v) for id, v in writes.items()), key=key)
                held = [repr(v) for v in (model | writes).values() if v is not None]
                assert (result["outcome"] == "applied") == (len(held) == len(set(held)))
                if result["outcome"] == "applied":
                    model |= writes
            holders = {repr(value): id for id, value in model.items()}
            for value in ["x", "y", 1, True, "1"]:
                assert (lookup(bench, value, key) or {}).get("id") == holders.get(repr(value))

        check()


class TestHealth:
    @staticmethod
    def reuse(bench, key):
        transact(bench, cas("a", "v", None, 1, "h", True), key=key)
        return transact(bench, cas("b", "v", None, 1, "h", True), key=key)

    def test_every_partition_keeps_its_own_flag_until_one_command_resets_all(self, store):
        bench = Bench(store, partitions=3)

        def counts():
            listings = [bench.read(ReusedShas(), number) for number in range(3)]
            return [sum(item["count"] for _, item in found["items"]) for found in listings]

        keys = [f"k{n}" for n in range(9)]
        for key in keys:
            assert self.reuse(bench, key)["code"] == "sha_reused"
        bench.checkpoint()
        bench.restart()
        assert counts() == [sum(partition_of(key, 3) == n for key in keys) for n in range(3)]
        bench.send("record.reset_health", "store")
        assert counts() == [0, 0, 0]

    def test_the_flag_drops_although_an_atomic_is_called_off(self, bench):
        transact(bench, cas("a", "v", None, 1, "h", True))
        again = {"op": "record.transact", "ops": [cas("a", "v", 1, 2, "h")]}
        result = bench.send("atomic", "k", commands=[again])
        ((_, reuse),) = bench.read(ReusedShas())["items"]
        assert (reuse["key"], reuse["position"]) == ("k", result["position"])
