import pytest

from foldbox.schemas import limits
from support.logs import BenchLog


def test_nested_and_flat_entries_make_the_same_tree(bench):
    nested, flat = BenchLog(bench), BenchLog(bench)
    result = nested.append({"body": "a", "children": [{"body": "b"}]}, "c")
    flat.append("a", {"body": "b", "parent": 0}, "c")

    a, b, c = result["ids"]
    leaf = {"id": b, "children": []}
    assert result["nested"] == [{"id": a, "children": [leaf]}, {"id": c, "children": []}]
    assert [entry["parent"] for entry in nested.read()] == [nested.id, a, nested.id]
    assert [entry["parent"] for entry in flat.read()] == [flat.id, flat.same(a), flat.id]


def test_an_entry_shows_its_labels_its_actor_and_when_it_was_received(bench, log):
    given = {"body_b64": "AP8=", "tag": "raw", "time": "2016-12-31T23:59:60.5+01:00"}
    (id,) = log.add(given, actor="billing")

    assert log.read() == [
        {"id": id, "parent": log.id, "received": bench.now, "actor": "billing", **given}
    ]


def test_if_childless_lets_only_the_first_writer_through(log):
    (parent,) = log.add("parent")
    (winner,) = log.add("winner", below=parent, if_childless=True)

    loser = log.append("loser", below=parent, if_childless=True)

    assert (loser["outcome"], loser["child"]) == ("conflict", winner)
    assert log.bodies() == ["parent", "winner"]


def test_a_retry_of_the_winner_is_a_duplicate_and_not_a_conflict(log):
    first, retry = (log.append("a", if_childless=True, id="once") for _ in range(2))

    assert (retry["outcome"], retry["ids"]) == ("duplicate", first["ids"])


@pytest.mark.parametrize(
    ("entry", "code", "cause"),
    [
        ({"tag": "é" * 65}, "bad_request", "130 bytes"),
        ({"time": "2026-02-30T00:00:00Z"}, "bad_request", "RFC 3339"),
        ({"time": "2026-01-31T09:30:00"}, "bad_request", "with a zone"),
        ({"body": "a", "body_b64": "YQ=="}, "bad_request", "both"),
        ({"body_b64": "not base64"}, "bad_request", "base64"),
        ({"parent": 1}, "bad_request", "earlier position"),
        ({"children": [{"parent": 0}]}, "bad_request", "nested"),
        ({"body": "é" * (limits.log_body_bytes_max // 2 + 1)}, "too_large", "524,290 bytes"),
        ({"children": [{}] * 999}, "too_large", "1,000 entries"),
    ],
)
def test_one_bad_entry_refuses_the_append_before_any_write(log, rows, entry, code, cause):
    result = log.append("fine", entry)

    assert (result["code"], rows["written"]) == (code, 0)
    assert cause in result["message"]


@pytest.mark.parametrize("suffix", ["-2", "-0", "-01", "-", "-1 ", "-" + "9" * 5000])
def test_only_an_id_that_was_given_out_is_a_parent(log, suffix):
    log.add("only")

    assert log.append("x", below=log.id[-32:] + suffix)["code"] == "no_such_parent"


def test_the_wrong_key_is_named_as_the_cause(bench, log):
    result = BenchLog(bench, "other", log.id).append("x")

    assert (result["code"], "for the key 'chat'" in result["message"]) == ("no_such_log", True)


def test_the_largest_append_fits_its_result_under_the_longest_key(bench):
    log = BenchLog(bench, "🌳" * limits.key_chars_max)

    assert len(log.fan(limits.log_entries_max)) == len(log.read()) == limits.log_entries_max


@pytest.mark.parametrize("shape", ["chain", "fan"])
def test_an_append_touches_as_many_rows_in_a_large_log_as_in_a_small_one(bench, rows, shape):
    def cost(size):
        log = BenchLog(bench)
        tip = getattr(log, shape)(size)[-1]
        rows.clear()
        log.append("one more", below=tip if shape == "chain" else None)
        return dict(rows)

    assert cost(2) == cost(3000) == {"read": 2, "written": 3}
