"""A server in the test's own event loop, and plain requests to it."""

import asyncio
import contextlib
import json
from typing import NamedTuple

import aiohttp
from yarl import URL

from foldbox.backend import Change, Mark
from foldbox.http.remote import Remote
from foldbox.http.server import Server
from foldbox.router import Router
from foldbox.schemas.codec import to_command
from foldbox.schemas.errors import OutcomeUnknown, Unavailable
from foldbox.streams.embedded import EmbeddedHost


class Answer(NamedTuple):
    status: int
    body: object
    headers: object


class Served(NamedTuple):
    url: str
    router: Router
    server: Server
    session: aiohttp.ClientSession

    async def request(self, method, target, token=None, headers=(), **options):
        headers = dict(headers) | ({"Authorization": f"Bearer {token}"} if token else {})
        url = URL(self.url + target, encoded=True)
        async with self.session.request(method, url, headers=headers, **options) as response:
            text = await response.text()
            is_json = response.content_type == "application/json"
            return Answer(response.status, json.loads(text) if is_json else text, response.headers)

    def get(self, target, **options):
        return self.request("GET", target, **options)

    def post(self, body, **options):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        return self.request("POST", "/v1/commands", data=data, **options)


@contextlib.asynccontextmanager
async def opened(folder, **options):
    router = Router(EmbeddedHost(folder, **options))
    await router.host.start()
    try:
        yield router
    finally:
        await router.close()


@contextlib.asynccontextmanager
async def serving(router, access=None, *sockets):
    server = Server(router, access)
    async with server.listening(*sockets) as url, aiohttp.ClientSession() as session:
        yield Served(url, router, server, session)


@contextlib.asynccontextmanager
async def remote_at(url, *arguments):
    remote = Remote(url, *arguments)
    try:
        yield remote
    finally:
        await remote.close()


async def until_shared(remote, workers):
    """The cluster's report, once that many workers answer for partitions."""
    async with asyncio.timeout(60):
        while True:
            report = json.loads(await remote.get("/v1/cluster"))
            ready = [each["worker"] for each in report["partitions"] if each["status"] == "ready"]
            if len(ready) == len(report["partitions"]) and len(set(ready)) == workers:
                return report
            await asyncio.sleep(0.05)


async def submit_until_done(backend, *commands):
    async with asyncio.timeout(60):
        while True:
            with contextlib.suppress(Unavailable, OutcomeUnknown):
                return await submit(backend, *commands)
            await asyncio.sleep(0.05)


def add(key, element=1, **fields):
    return {"op": "set.add", "key": key, "element": element, **fields}


async def submit(backend, *commands):
    return [json.loads(each) for each in await backend.submit([*map(to_command, commands)])]


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)


class Mirror:
    """What the reader of a watch knows. It reads only when told to."""

    def __init__(self, stream):
        self.stream, self.values, self.changes, self.cursor = stream, {}, [], None

    async def __aenter__(self):
        await self.until(lambda: self.cursor)
        return self

    async def __aexit__(self, *_):
        await self.stream.aclose()

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                match await anext(self.stream):
                    case Mark(cursor):
                        self.cursor = cursor
                    case Change(table, key, value):
                        self.changes.append((table, key))
                        self.values[table, key] = json.loads(bytes(value))

    def members(self, key):
        value = self.values.get(("sets", key), "unseen")
        return value["members"] if isinstance(value, dict) else value
