import asyncio
import contextlib

import pytest

from foldbox.http.remote import Remote
from foldbox.http.server import bind
from foldbox.schemas.errors import OutcomeUnknown, Overloaded, Rejected, Unavailable
from foldbox.schemas.sets import SetMembers
from support.serving import add, remote_at, submit


@contextlib.asynccontextmanager
async def stranger(reply):
    """A server that is not Foldbox, and answers any request with these bytes."""

    async def answer(reader, writer):
        await reader.read(65536)
        writer.write(reply)
        writer.close()

    server = await asyncio.start_server(answer, "127.0.0.1", 0)
    async with (
        server,
        remote_at(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}") as remote,
    ):
        yield remote


@pytest.mark.parametrize(
    ("error", "status"),
    [(Unavailable("why"), 503), (Overloaded("why"), 429), (OutcomeUnknown("why"), 504)],
)
async def test_an_error_keeps_its_class_across_http(served, monkeypatch, error, status):
    async def fail(_):
        raise error

    monkeypatch.setattr(served.router, "submit", fail)
    answer = await served.post(add("k"))
    assert (answer.status, answer.headers["Retry-After"]) == (status, "1")
    async with remote_at(served.url) as remote:
        with pytest.raises(type(error), match="why") as raised:
            await submit(remote, add("k"))
    assert raised.type is type(error)


async def test_a_refused_connection_wrote_nothing():
    with bind("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]
    async with remote_at(f"http://127.0.0.1:{port}") as remote:
        with pytest.raises(Unavailable, match="nothing answers"):
            await submit(remote, add("k"))


@pytest.mark.parametrize("reply", [b"", b"HTTP/1.0 503 Busy\r\n\r\n<html>"])
async def test_a_lost_reply_or_a_proxys_error_leaves_a_write_in_doubt(reply):
    async with stranger(reply) as remote:
        with pytest.raises(OutcomeUnknown):
            await submit(remote, add("k"))
        with pytest.raises(Unavailable):
            await remote.read(SetMembers(key="k"))


@pytest.mark.parametrize("status", [b"404", b"200"])
async def test_a_strangers_answer_is_not_taken_for_a_value(status):
    async with stranger(b"HTTP/1.0 %b X\r\n\r\n<html>" % status) as remote:
        with pytest.raises(Rejected, match="not from Foldbox"):
            await remote.read(SetMembers(key="k"))


@pytest.mark.parametrize(
    "url", ["localhost:8080", "http://", "http://h:x", "http://u:p@h", "http://h?a"]
)
def test_a_malformed_address_is_refused(url):
    with pytest.raises(Rejected, match="address"):
        Remote(url)


def test_a_token_that_no_header_could_carry_is_refused():
    with pytest.raises(Rejected, match="token"):
        Remote("http://localhost", "two\nlines")
