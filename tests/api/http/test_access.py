import pytest

from foldbox.backend import Watch
from foldbox.http.access import Access, Token, is_loopback, read_tokens
from foldbox.schemas.errors import StoreError
from foldbox.streams.owner import Owner
from support.serving import Mirror, add, remote_at, serving, submit

TOKENS = {
    "viewer": Token("r", "read"),
    "shop": Token("w", "write"),
    "operator": Token("a", "admin"),
    "carts": Token("c", "admin", "cart-"),
}
ERASE = {"op": "erase", "key": "k"}


def atomic(*commands):
    return {"op": "atomic", "key": "k", "commands": commands}


@pytest.fixture
async def guarded(router):
    async with serving(router, Access(TOKENS)) as served:
        await submit(router, add("k"), add("cart-1"), add("cart-2"), add("carts"))
        yield served


@pytest.mark.parametrize("token", [None, "wrong", "é"])
async def test_without_a_known_token_only_the_probes_and_the_document_answer(guarded, token):
    for target in "/v1/sets/k", "/v1/sets", "/v1/watch", "/v1/cluster", "/metrics", "/peer/report":
        answer = await guarded.get(target, token=token)
        assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert (await guarded.post(add("k"), token=token)).status == 401
    for target in "/healthz", "/readyz", "/openapi.json":
        assert (await guarded.get(target, token=token)).status == 200


@pytest.mark.parametrize(
    ("token", "command", "status"),
    [
        ("r", add("k"), 403),
        ("w", add("k"), 201),
        ("w", ERASE, 403),
        ("w", {"op": "log.free", "key": "k", "log": "any"}, 403),
        ("w", {"op": "log.compact", "key": "k", "log": "any", "keep": ["any"]}, 403),
        ("w", atomic(add("k"), ERASE), 403),
        ("w", atomic(atomic(atomic(ERASE))), 403),
        ("w", atomic(add("k"), {"op": "atomic", "commands": 7}), 400),
        ("a", atomic(ERASE), 201),
        ("c", add("carts"), 403),
        ("c", {"op": "erase", "key": "cart-1"}, 201),
        ("c", {"op": "store.configure", "key": "cart-1", "id_window_ms": 5000}, 403),
    ],
)
async def test_a_command_takes_its_rights(guarded, token, command, status):
    assert (await guarded.post(command, token=token)).status == status


async def test_dead_letters_are_for_admins(guarded):
    statuses = [(await guarded.get("/v1/dead-letters", token=each)).status for each in "wca"]
    assert statuses == [403, 403, 200]


async def test_one_forbidden_command_refuses_the_whole_batch(guarded):
    assert (await guarded.post([add("new"), ERASE], token="w")).status == 403
    assert (await guarded.get("/v1/sets/new", token="r")).status == 404


async def test_the_actor_is_the_tokens_name_whatever_the_command_says(guarded):
    log = (await guarded.post({"op": "log.alloc", "key": "k"}, token="w")).body["log"]
    append = {
        "op": "log.append",
        "key": "k",
        "log": log,
        "entries": [{"body": "hello"}],
        "actor": "boss",
    }
    await guarded.post([append, atomic(append)], token="w")
    entries = (await guarded.get(f"/v1/logs/k/{log}/subtree", token="r")).body["entries"]
    assert [entry["actor"] for entry in entries] == ["shop", "shop"]


async def test_a_prefix_bounds_reads_listings_and_surveys(guarded):
    async def keys(parameters):
        return (await guarded.get(f"/v1/sets?{parameters}", token="c")).body["keys"]

    assert (
        await keys("") == await keys("prefix=car") == await keys("after=a") == ["cart-1", "cart-2"]
    )
    assert await keys("prefix=cart-2") == ["cart-2"]
    for target in "sets/k", "sets/-?key=k", "sets?prefix=k", "watch?key=k", "health/reused-shas":
        assert (await guarded.get(f"/v1/{target}", token="c")).status == 403
    asked = {"path": "/v1/sets/{key}", "fields": {"key": "k"}}
    assert (await guarded.request("POST", "/v1/read", token="c", json=asked)).status == 403


@pytest.mark.parametrize("target", ["/metrics", "/v1/cluster"])
async def test_a_prefix_hides_what_everyone_else_is_doing(guarded, target):
    assert [(await guarded.get(target, token=each)).status for each in "cr"] == [403, 200]


async def test_only_a_reader_of_every_key_learns_why_a_partition_is_stalled(guarded, monkeypatch):
    monkeypatch.setattr(Owner, "status", "stalled: cannot fold 'vault'")
    told = [(await guarded.get("/readyz", token=each)).body["waiting"] for each in (None, "c", "r")]
    assert told[0] == told[1] == ["partition 0 is stalled"]
    assert told[2] == ["partition 0 is stalled: cannot fold 'vault'"]


async def test_a_prefix_bounds_a_watch(guarded):
    async with remote_at(guarded.url, "c") as remote, Mirror(remote.watch(Watch())) as mirror:
        await mirror.until(lambda: not mirror.cursor.endswith("-"))
    assert {key for _, key in mirror.changes} == {"cart-1", "cart-2"}


async def test_only_workers_use_the_workers_routes(guarded):
    for token, status in ("a", 403), (Access(TOKENS).worker_secret, 200):
        answer = await guarded.request("POST", "/peer/commands/0", token=token, json=[add("k")])
        assert answer.status == status


@pytest.mark.parametrize("names", [["viewer"], ["carts"], ["viewer", "shop", "carts"]])
async def test_lesser_tokens_do_not_add_up_to_the_workers_secret(router, names):
    held = {name: TOKENS[name] for name in names}
    async with serving(router, Access(held)) as served:
        worked_out = Access(held).worker_secret
        assert (await served.post(ERASE, token=worked_out)).status == 401


async def test_a_worker_refuses_a_partition_that_is_not_its_own(served):
    assert (await served.request("POST", "/peer/commands/1", json=[add("k")])).status == 503


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "shop.example:8080"},
        {"Host": "localhost.shop.example"},
        {"Origin": "https://shop.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"},
    ],
)
async def test_with_no_tokens_another_sites_page_can_neither_read_nor_write(served, headers):
    assert (await served.post(add("k"), headers=headers)).status == 403
    assert (await served.get("/v1/sets", headers=headers)).status == 403
    assert (await served.get("/v1/sets")).body["keys"] == []


async def test_the_servers_own_page_and_a_link_to_it_are_let_in(served):
    assert (await served.post(add("k"), headers={"Origin": served.url})).status == 201
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert (await served.get("/v1/sets", headers=link)).status == 200


def test_what_counts_as_loopback():
    assert all(map(is_loopback, ["LOCALHOST:80", "127.0.0.2", "[::1]:80", "[::1]", "::1"]))
    assert not any(map(is_loopback, ["", "0.0.0.0", "::", "127.0.0.1.example", "192.0.2.1:80"]))


def test_a_file_of_tokens_may_be_saved_as_windows_does(tmp_path):
    (path := tmp_path / "t").write_bytes(b'\xef\xbb\xbf[a]\r\nsecret = "s"\r\nrights = "read"')
    assert read_tokens(path) == {"a": Token("s", "read")}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# none yet", "no tokens"),
        ("[a", "TOML"),
        ('[a]\nsecret = "hush"', "rights"),
        ('[a]\nsecret = "hush"\nrights = "read"\nprefx = "x"', "prefx"),
        ('[a]\nsecret = ""\nrights = "read"', "ASCII"),
        ('a = {secret="hush", rights="read"}\nb = {secret="hush", rights="admin"}', "same secret"),
    ],
)
def test_a_faulty_file_of_tokens_is_named_without_its_secrets(tmp_path, text, cause):
    (path := tmp_path / "t").write_text(text)
    with pytest.raises(StoreError, match=cause) as raised:
        Access(read_tokens(path))
    assert "hush" not in str(raised.value)
