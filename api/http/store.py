"""The routes that write and read: those for callers, and those for other workers."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Final

import msgspec
from aiohttp import web
from msgspec import inspect

from foldbox.http import parameters
from foldbox.http.access import Caller, Right
from foldbox.http.failures import HOLDS_NOTHING, status_of
from foldbox.http.routes import Call, Route, json_response
from foldbox.router import Router, answering
from foldbox.schemas import codec, limits
from foldbox.schemas.base import Command, Query
from foldbox.schemas.catalog import QUERIES
from foldbox.schemas.codec import Unreadable, encode
from foldbox.schemas.errors import Rejected, Unavailable
from foldbox.schemas.results import refused
from foldbox.schemas.splitting import split_array
from foldbox.streams.owner import Owner

COMMANDS_PER_REQUEST_MAX: Final = 50_000
_STATUS_OF_OUTCOME: Final = {"applied": 201, "duplicate": 200, "no_change": 200, "conflict": 409}
# Written out again, with its actor, a command may be a few times longer: 1e15 gains 14 bytes.
_SURELY_SMALL_BYTES: Final = limits.command_bytes_max // 10


def routes(router: Router) -> Iterator[Route]:
    yield Route("POST", "/v1/commands", partial(_submit, router), Right.WRITE)
    yield Route("POST", "/v1/read", partial(_read_body, router), Right.READ)
    for path, cls in QUERIES.items():
        yield Route("GET", path, partial(_read_url, router, cls), Right.READ, choices=_choices(cls))
    yield Route("POST", "/peer/commands/{partition}", partial(_submit_here, router), Right.WORKER)
    yield Route("POST", "/peer/read/{partition}", partial(_read_here, router), Right.WORKER)


def owner_for(router: Router, call: Call) -> Owner:
    """The partition that another worker asks for. Passing the request on could make a loop."""
    number = call.segments["partition"]
    owner = router.host.owners.get(int(number)) if number.isdecimal() and len(number) < 9 else None
    if owner is None:
        raise Unavailable(f"partition {number[:20]} is moving between workers")
    return answering(owner)


async def _submit(router: Router, call: Call) -> web.Response:
    items, is_array = _decode(call.body)
    items = [_admit(item, call.caller, len(call.body)) for item in items]
    commands = [item for item in items if not isinstance(item, Unreadable)]
    results = await router.submit(commands)
    if len(commands) < len(items):
        results = _with_refusals(items, results)
    if is_array:
        return json_response(b"[%b]" % b",".join(results))
    verdict = _decode_verdict(results[0])
    status = _STATUS_OF_OUTCOME.get(verdict.outcome) or status_of(verdict.code)
    return json_response(results[0], status)


async def _submit_here(router: Router, call: Call) -> web.Response:
    items, _ = _decode(call.body)
    commands = [item for item in items if not isinstance(item, Unreadable)]
    results = await owner_for(router, call).submit(commands)
    return json_response(b"[%b]" % b",".join(_with_refusals(items, results)))


async def _read_url(router: Router, cls: type[Query[Any]], call: Call) -> web.Response:
    return await _read(router, call, parameters.from_url(cls, call.segments, call.query_string))


async def _read_body(router: Router, call: Call) -> web.Response:
    return await _read(router, call, parameters.from_body(call.body, QUERIES))


async def _read(router: Router, call: Call, query: Query[Any]) -> web.Response:
    answer = await router.read(call.caller.narrow(query))
    if answer == b"null":
        raise Rejected(HOLDS_NOTHING, _absence(query))
    return json_response(answer)


def _absence(query: Query[Any]) -> str:
    """With more than a key in the query, it may be only that part which is missing."""
    table, key = query.path.split("/")[2], getattr(query, "key", "")
    sought = "nothing" if query.path.endswith("{key}") else "no such thing"
    if version := getattr(query, "version", None):
        sought = f"no version {version}"
    return f"`{table}` holds {sought} under the key {key!r}"


async def _read_here(router: Router, call: Call) -> web.Response:
    query = parameters.from_body(call.body, QUERIES)
    return json_response(encode(await owner_for(router, call).read(query)))


class _Verdict(msgspec.Struct, gc=False):
    outcome: str
    code: str = ""


_decode_verdict = msgspec.json.Decoder(_Verdict).decode
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


def _decode(body: bytes) -> tuple[Sequence[Command | Unreadable], bool]:
    """The commands in a body, and whether they came as an array."""
    body = body.removeprefix(b"\xef\xbb\xbf").lstrip()
    if not body:
        raise Rejected("bad_request", "the body is empty; send a command or an array of them")
    is_array = body.startswith(b"[")
    if is_array and (count := _count(body)) > COMMANDS_PER_REQUEST_MAX:
        cause = f"the array has {count:,} items, and the limit is {COMMANDS_PER_REQUEST_MAX:,}"
        raise Rejected("too_large", cause)
    items = codec.decode_request(body)
    return items, is_array or len(items) != 1


def _count(array: bytes) -> int:
    try:
        return len(_decode_array(array))
    except (msgspec.DecodeError, RecursionError) as error:
        if (items := split_array(array)) is None:
            raise Rejected("bad_request", f"the body is not one whole array: {error}") from None
        return len(items)


def _admit(item: Command | Unreadable, caller: Caller, body_bytes: int) -> Command | Unreadable:
    """A command that the caller has no right to refuses the whole request."""
    if isinstance(item, Unreadable):
        return item
    if caller.name is not None:
        caller.check_command(item)
        item.actor = caller.name
    if body_bytes > _SURELY_SMALL_BYTES and len(data := encode(item)) > limits.command_bytes_max:
        return codec.decode_item(data)
    return item


def _with_refusals(items: Sequence[Command | Unreadable], results: list[bytes]) -> list[bytes]:
    given = iter(results)
    return [
        refused(item.error, item.key, item.id) if isinstance(item, Unreadable) else next(given)
        for item in items
    ]


def _choices(cls: type[Query[Any]]) -> dict[str, list[str]]:
    return {
        name: [str(value) for value in field.type.values]
        for name, field in parameters.fields_of(cls).items()
        if isinstance(field.type, inspect.LiteralType)
    }
