from foldbox.schemas import codec, limits
from foldbox.schemas.sets import SetAdd, SetMembers
from support.bench import Bench

WINDOW = limits.id_window_ms_default


def add(bench, element="tea", key="k", id="1", **fields):
    return bench.send("set.add", key, element=element, id=id, **fields)


def memos(bench):
    return bench.rows("y!memo ")


def test_a_retry_gets_the_first_result_and_is_not_folded(bench):
    first = add(bench)
    bench.send("set.remove", "k", element="tea")
    bench.advance(1000)
    bench.checkpoint()
    bench.restart()
    assert add(bench) == first | {"outcome": "duplicate"}
    assert bench.read(SetMembers(key="k"))["members"] == []


def test_a_refusal_is_repeated_even_once_its_cause_has_gone(bench):
    at = bench.now + 2 * limits.future_ms_max
    first = add(bench, at=at)
    bench.advance(2 * limits.future_ms_max)
    assert first["code"] == "future_time"
    assert add(bench, at=at) == first


def test_other_content_under_an_id_is_refused_and_the_first_result_stays(bench):
    add(bench)
    assert add(bench, "coffee")["code"] == "key_reused"
    assert add(bench)["outcome"] == "duplicate"


def test_neither_the_sender_nor_the_order_of_fields_is_content(bench):
    add(bench, {"a": 1, "b": 2}, actor="one")
    assert add(bench, {"b": 2, "a": 1}, actor="another")["outcome"] == "duplicate"


def test_an_id_belongs_to_its_key(bench):
    add(bench, key="a", id="b request c")
    assert add(bench, key="a request b", id="c")["outcome"] == "applied"
    assert add(bench, key="b", id="b request c")["outcome"] == "applied"


def test_an_id_serves_for_the_window_and_no_longer(bench):
    add(bench)
    bench.advance(WINDOW - 1)
    assert add(bench)["outcome"] == "duplicate"
    bench.advance(1)
    assert add(bench)["outcome"] == "applied"


def test_a_retry_from_before_an_erasure_does_not_bring_the_data_back(bench):
    add(bench, "secret")
    bench.send("erase", "k", id="2")
    assert add(bench, "secret")["code"] == "erased"
    add(bench, "new", id="3")
    assert bench.send("erase", "k", id="2")["outcome"] == "duplicate"
    assert bench.read(SetMembers(key="k"))["members"] == ["new"]


def test_old_ids_are_swept_and_then_the_partition_falls_silent(bench):
    count = 3 * limits.sweep_rows_max
    bench.append(codec.encode([SetAdd(1, key="k", id=str(n)) for n in range(count)]))
    bench.advance(WINDOW // 2)
    add(bench, id="young")
    bench.advance(WINDOW // 2)
    assert list(memos(bench)) == ["y!memo k request young"]
    bench.advance(WINDOW)
    assert list(bench.rows("y")) == ["y!checkpoint"]
    assert bench.partitions[0].next_due() is None


def test_the_window_is_a_setting_of_every_partition(store):
    bench, keys = Bench(store, partitions=3), "abcdefgh"
    for key in keys:
        add(bench, key=key)
    bench.send("store.configure", "store", id_window_ms=5000)
    bench.advance(4999)
    assert {add(bench, key=key)["outcome"] for key in keys} == {"duplicate"}
    bench.advance(5000)
    assert not memos(bench)
    assert {add(bench, key=key)["outcome"] for key in keys} == {"applied"}
