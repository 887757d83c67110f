import json
from urllib.parse import quote

import pytest

from foldbox.http import store
from foldbox.http.server import BODY_BYTES_MAX
from foldbox.schemas.catalog import QUERIES
from foldbox.schemas.errors import Rejected
from foldbox.schemas.logs import LogInfo
from foldbox.schemas.sets import SetContains, SetMembers
from support.serving import add, remote_at, submit

AWKWARD_KEYS = [
    "a/b",
    ".",
    "..",
    "-",
    "%2F",
    "a b+c",
    "?x=1#y",
    "{key}",
    "contains",
    "\0\n",
    "😀" * 512,
]


async def test_the_status_of_one_command_tells_its_outcome(served):
    log = (await served.post({"op": "log.alloc", "key": "k"})).body["log"]
    first = {
        "op": "log.append",
        "key": "k",
        "log": log,
        "entries": [{"body": "hello"}],
        "if_childless": True,
    }
    commands = [
        (add("k", at=5, id="x"), 201, "applied"),
        (add("k", at=5, id="x"), 200, "duplicate"),
        (add("k", at=4), 200, "no_change"),
        (first, 201, "applied"),
        (first, 409, "conflict"),
        (add("k", at=2**60), 422, "rejected"),
        (add("k", elemnt=1), 400, "rejected"),
        (add("k", "x" * 900_000), 413, "rejected"),
    ]
    for command, status, outcome in commands:
        answer = await served.post(command)
        assert (answer.status, answer.body["outcome"]) == (status, outcome), answer.body


async def test_a_bad_item_spoils_no_other(served):
    good = json.dumps(add("k")).encode()
    answer = await served.post(
        b'\xef\xbb\xbf [%b, NaN, {"op":"engine.tick"}, %b]\r\n' % (good, good)
    )
    assert answer.status == 200
    assert [each.get("code") for each in answer.body] == [None, "bad_request", "unknown_op", None]


@pytest.mark.parametrize("commands", [[], [add("k")]])
async def test_an_array_is_answered_with_an_array(served, commands):
    answer = await served.post(commands)
    assert (answer.status, len(answer.body)) == (200, len(commands))


async def test_a_command_that_grows_when_written_out_is_refused_before_the_log(served):
    answer = await served.post(b'{"op":"set.add","key":"k","element":[%b1]}' % (b"1e15," * 100_000))
    assert (answer.status, answer.body["position"]) == (413, None)


async def test_a_body_may_come_in_chunks_or_after_a_go_ahead(served):
    async def pieces():
        yield b'{"op":"set.add",'
        yield b'"key":"k","element":1}'

    assert (await served.request("POST", "/v1/commands", data=pieces())).status == 201
    assert (await served.post(add("j"), expect100=True)).status == 201


@pytest.mark.parametrize(
    ("method", "target", "body", "status", "cause"),
    [
        ("POST", "/v1/commands", b"", 400, "empty"),
        ("POST", "/v1/commands", b"\xff\xfe", 400, "not JSON"),
        ("POST", "/v1/commands", b"[{},", 400, "whole array"),
        ("POST", "/v1/commands", b"[" * 100_000, 400, "whole array"),
        (
            "POST",
            "/v1/commands",
            b"[%b0]" % (b"0," * store.COMMANDS_PER_REQUEST_MAX),
            413,
            "50,001",
        ),
        ("POST", "/v1/read", b'{"path":"/x","fields":{}}', 400, "no read"),
        ("GET", "/v1/commands", None, 405, "takes POST"),
        ("GET", "/v1/nowhere", None, 404, "openapi"),
        ("GET", "/v1/sets/a/b", None, 404, "%2F"),
        ("GET", "/v1/sets/k", None, 404, "holds no"),
        ("GET", "/v1/sets/%FF", None, 400, "UTF-8"),
        ("GET", "/v1/sets/k?limit=0", None, 400, "limit"),
        ("GET", "/v1/sets/k?limt=1", None, 400, "`limt`; this takes `after`, `limit`"),
        ("GET", "/v1/sets/k?key=j", None, 400, "twice"),
        ("GET", "/v1/sets/k/contains", None, 400, "`element`"),
        ("GET", "/v1/sets/k/contains?element=tea", None, 400, "quotes"),
        ("GET", "/v1/sets/k/contains?element=%FF", None, 400, "UTF-8"),
        ("GET", f"/v1/sets/k/contains?element={2**64}", None, 400, "64 bits"),
        ("GET", "/v1/watch?key=a&prefix=b", None, 400, "not both"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_every_error_has_one_shape(served, method, target, body, status, cause):
    answer = await served.request(method, target, data=body)
    assert (answer.status, answer.body["outcome"]) == (status, "rejected")
    assert answer.body["code"]
    assert cause in answer.body["message"]


async def test_an_oversized_body_is_refused_unread(served):
    headers = {"Content-Length": str(BODY_BYTES_MAX + 1)}
    answer = await served.post(b"{}", headers=headers)
    assert (answer.status, answer.body["code"]) == (413, "too_large")


async def test_a_bug_is_a_500_that_gives_nothing_away(served, monkeypatch):
    monkeypatch.setattr(served.router, "submit", lambda _: {}["secret"])
    answer = await served.post(add("k"))
    assert (answer.status, answer.body["outcome"]) == (500, "unknown")
    assert "secret" not in answer.body["message"]


@pytest.mark.parametrize("path", QUERIES)
async def test_every_declared_read_has_its_own_route(served, path):
    route, _ = served.server.routes.find(path.replace("{table}", "sets").replace("{", "_"))
    assert route.path == path


@pytest.mark.parametrize("key", AWKWARD_KEYS, ids=range(len(AWKWARD_KEYS)))
async def test_any_key_can_be_read(served, key):
    await served.post(add(key, key))
    for target in f"/v1/sets/{quote(key, safe='')}", f"/v1/sets/-?key={quote(key, safe='')}":
        assert (await served.get(target)).body["members"] == [key]
    async with remote_at(served.url) as remote:
        assert json.loads(await remote.read(SetMembers(key=key)))["members"] == [key]


@pytest.mark.parametrize(
    "element",
    [1, "1", None, "null", "", {"a": [1.5, "&= +"]}, "x" * 99_999],
    ids=lambda value: repr(value)[:20],
)
async def test_a_json_parameter_keeps_its_type(served, element):
    await served.post(add("k", element))
    async with remote_at(served.url) as remote:
        for each in element, [element]:
            answer = json.loads(await remote.read(SetContains(each, key="k")))
            assert answer["member"] == (each is element)


async def test_remote_tells_an_empty_key_from_a_refusal(served):
    async with remote_at(served.url) as remote:
        assert await remote.read(SetMembers(key="k")) == b"null"
        with pytest.raises(Rejected, match="no_such_log"):
            await remote.read(LogInfo(key="k", log="k:00"))


async def test_remote_sends_a_batch_beyond_the_size_of_one_request(served):
    async with remote_at(served.url) as remote:
        results = await submit(remote, *(add(f"k{n}", "x" * 500_000) for n in range(20)))
    assert [each["key"] for each in results] == [f"k{n}" for n in range(20)]


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("/v1/set/x", "did you mean /v1/sets/x?"),
        ("/sets/x", "did you mean /v1/sets/x?"),
        ("/box/a%2Fb", "did you mean /v1/boxes/a%2Fb?"),
        ("/v1/sets/x/", "did you mean /v1/sets/x?"),
        ("/v1/Machine", "did you mean /v1/machines?"),
        ("/v1/command", "did you mean /v1/commands?"),
        ("/health", "did you mean /healthz?"),
        ("/v1/sets/a/b", "%2F"),
        ("/v1/tables/x", "/openapi.json"),
    ],
)
async def test_a_mistyped_route_is_told_what_it_may_have_meant(served, typed, hint):
    answer = await served.get(typed)
    assert (answer.status, answer.body["code"]) == (404, "no_route")
    assert hint in answer.body["message"]


async def test_a_404_names_the_table_and_the_key(served):
    answer = await served.get("/v1/boxes/nope")
    assert answer.body["message"] == "`boxes` holds nothing under the key 'nope'"
