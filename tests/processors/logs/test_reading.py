import pytest

from foldbox.schemas import limits
from foldbox.schemas.codec import encode
from foldbox.schemas.errors import Rejected
from foldbox.schemas.logs import (
    LogChain,
    LogChildren,
    LogEntries,
    LogLast,
    LogLeaves,
    LogList,
    LogSubtree,
)
from support.bench import START
from support.logs import BenchLog


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"since": START + 1}, ["teapot", "green tea"]),
        ({"until": START + 1}, ["tea"]),
        ({"since": START + 1, "until": START + 2}, ["teapot"]),
        ({"tag": "drink"}, ["tea", "green tea"]),
        ({"tag": ""}, ["teapot"]),
        ({"prefix": "tea"}, ["tea", "teapot"]),
        ({"suffix": "tea"}, ["tea", "green tea"]),
        ({"contains": "n t"}, ["green tea"]),
        ({"contains": "cG90", "base64": True}, ["teapot"]),
        ({"prefix": "tea", "tag": "drink"}, ["tea"]),
    ],
)
def test_filters_narrow_every_read(bench, log, filters, expected):
    ids = []
    for body, tag in [("tea", "drink"), ("teapot", ""), ("green tea", "drink")]:
        ids += log.add({"body": body, "tag": tag}, below=ids[-1] if ids else None)
        bench.advance(1)

    assert log.bodies(**filters) == log.bodies(LogLast, **filters) == expected
    assert log.bodies(LogEntries, ids=ids, limit=1, **filters) == expected
    assert log.bodies(LogChain, **filters) == expected[::-1]
    assert log.bodies(LogChildren, **filters) == [body for body in expected if body == "tea"]
    assert log.bodies(LogLeaves, **filters) == [body for body in expected if body == "green tea"]


def test_the_last_fifty_of_a_branch_cost_fifty_rows_and_the_header(log, rows):
    tip = log.chain(3000)[-1]
    rows.clear()

    page = log.page(LogLast, entry=tip, limit=50)

    assert [entry["body"] for entry in page["entries"]] == [str(n) for n in range(2950, 3000)]
    assert rows["read"] == 51


def test_a_page_that_finds_nothing_still_ends_soon(log, rows):
    log.chain(6000)
    rows.clear()

    page = log.page(contains="nowhere")

    assert (page["entries"], page["next"] is None) == ([], False)
    assert rows["read"] <= limits.log_page_effort_max + 10


def test_a_page_fits_one_record(log):
    ids = [log.add("\n" * 200_000)[0] for _ in range(5)]

    pages = list(log.pages())

    assert [entry["id"] for page in pages for entry in page] == ids
    assert max(len(encode(page)) for page in pages) < limits.page_bytes_max


def test_leaves_are_those_of_the_first_page_s_moment(log):
    _, second = log.add("a", "b")
    first_page = log.page(LogLeaves, limit=1)
    log.add("c", below=second)

    assert log.bodies(LogLeaves, after=first_page["next"]) == ["b"]


def test_another_log_s_entries_are_never_shown(bench, log):
    log.add("mine")
    (foreign,) = BenchLog(bench).add("theirs")

    assert log.read(LogEntries, ids=[foreign]) == log.read(LogChain, entry=foreign) == []


@pytest.mark.parametrize("query", [LogSubtree, LogChain])
@pytest.mark.parametrize("cursor", ["", "soon", "7", "9-7-up", "9" * 5000])
def test_a_cursor_that_no_page_gave_is_refused(log, query, cursor):
    log.add("a")

    with pytest.raises(Rejected, match="`after` must be"):
        log.page(query, after=cursor)


def test_a_key_s_logs_are_paged_and_filtered_by_tag(bench):
    ids = [bench.send("log.alloc", "chat", tag=tag)["log"] for tag in "abab"]

    first = bench.read(LogList(key="chat", limit=3))
    rest = bench.read(LogList(key="chat", after=first["next"]))

    assert [log["id"] for log in first["logs"] + rest["logs"]] == sorted(ids)
    assert {log["id"] for log in bench.read(LogList("a", key="chat"))["logs"]} == set(ids[::2])
