"""Who may read a history, and who may deal with dead letters."""

import pytest

from foldbox.http.access import Access, Token
from support.serving import add, serving

TOKENS = {
    "root": Token("root", "admin"),
    "writer": Token("writer", "write"),
    "tenant": Token("tenant", "admin", "a"),
}


@pytest.fixture
async def served(router):
    async with serving(router, Access(TOKENS)) as served:
        yield served


async def test_history_keeps_to_a_tokens_prefix_and_names_the_writers_token(served):
    await served.post([add("a1"), add("b1")], token="writer")
    (entry,) = (await served.get("/v1/history/a1", token="tenant")).body["entries"]
    assert entry["actor"] == "writer"
    assert (await served.get("/v1/history/b1", token="tenant")).status == 403


@pytest.mark.parametrize(("token", "status"), [("writer", 403), ("tenant", 403), ("root", 200)])
async def test_dead_letters_take_an_admin_of_every_key(served, token, status):
    body = b'{"path": "/v1/dead-letters", "fields": {"about": "a1"}}'
    answers = [
        await served.get("/v1/dead-letters", token=token),
        await served.request("POST", "/v1/read", token, data=body),
        await served.post({"op": "dead_letter.drop", "key": "a0-a0-a1-0"}, token=token),
        await served.post({"op": "dead_letter.replay", "key": "a0-a0-a1-0"}, token=token),
    ]
    assert [answer.status for answer in answers] == [status] * 4
