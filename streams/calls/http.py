"""The actions `http` and `getJSON`.

Redirects are followed here, so that each is checked like the first URL. No cookie is kept, and no
proxy or login is taken from the environment.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Final
from urllib.parse import urljoin

import aiohttp
import msgspec
from yarl import URL

from foldbox.schemas import limits
from foldbox.schemas.codec import encode
from foldbox.schemas.values import Json
from foldbox.streams.calls.attempts import Attempt, CallFailed
from foldbox.streams.calls.destinations import origin_of, parse_url

REDIRECTS_MAX: Final = 5

_TOKEN: Final = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_CONTROL: Final = re.compile(r"[\0-\x08\n-\x1f\x7f]")
_METHODS: Final = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_FRAMING: Final = ("host", "content-length", "transfer-encoding", "connection", "upgrade")
_KEPT_ACROSS_ORIGINS: Final = ("accept", "content-type", "idempotency-key", "user-agent")
_REDIRECTS: Final = (301, 302, 303, 307, 308)
_PASSING: Final = (408, 425, 429)


@dataclass(frozen=True, repr=False)
class _Request:
    url: URL
    method: str
    headers: dict[str, str]
    body: bytes | None


class Http:
    def __init__(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),  # the runner has the limits and the time-outs
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(
        self,
        url: URL,
        arguments: list[Json],
        attempt: Attempt,
        permit: Callable[[URL], None],
        *,
        as_json: bool,
    ) -> Json:
        """`arguments` are those after the URL. `permit` raises for a URL that is off limits."""
        request = _compose(url, arguments, attempt, as_json=as_json)
        for _ in range(REDIRECTS_MAX + 1):
            response, body = await self._exchange(request)
            if response.status not in _REDIRECTS or "Location" not in response.headers:
                return _conclude(response, body, attempt, as_json=as_json)
            try:
                request = _redirect(request, response)
                permit(request.url)
            except CallFailed as error:
                raise CallFailed(f"after a redirect, {error}", status=response.status) from None
        raise CallFailed(f"there were more than {REDIRECTS_MAX} redirects", status=response.status)

    async def _exchange(self, request: _Request) -> tuple[aiohttp.ClientResponse, bytes | None]:
        try:
            async with self._session.request(
                request.method,
                request.url,
                headers=request.headers,
                data=request.body,
                allow_redirects=False,
            ) as response:
                return response, await _read(response)
        except (aiohttp.ClientError, OSError) as error:
            # The library's own messages may quote the URL, or a part of what the server sent.
            cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else None
            message = f"no answer from {origin_of(request.url)}: {cause or type(error).__name__}"
            raise CallFailed(message, retry=True) from None


def _compose(url: URL, arguments: list[Json], attempt: Attempt, *, as_json: bool) -> _Request:
    method, body, given = [*arguments, None, None, None][:3]
    method = "GET" if method is None else str(method).upper()
    if (method := "DELETE" if method == "DEL" else method) not in _METHODS:
        raise CallFailed(f"the method must be one of {', '.join(_METHODS)}")
    headers = {"idempotency-key": attempt.idempotency_key, "user-agent": "foldbox"}
    if as_json:
        headers["accept"] = "application/json"
    if isinstance(body, str):
        headers["content-type"], body = "application/x-www-form-urlencoded", body.encode()
    elif body is not None:
        headers["content-type"], body = "application/json", encode(body)
    headers |= _headers(given)
    if "authorization" in headers and "@" in url.raw_authority:
        raise CallFailed("give a login in the URL or an Authorization header, but not both")
    return _Request(url, method, {name.title(): text for name, text in headers.items()}, body)


def _headers(given: Json) -> dict[str, str]:
    if not isinstance(given, dict | None):
        raise CallFailed("the headers must be an object")
    headers = {}
    for name, value in (given or {}).items():
        if not _TOKEN.fullmatch(name) or name.lower() in _FRAMING:
            raise CallFailed(f"a graph cannot set the header {name[:60]!r}")
        text = value if isinstance(value, str) else encode(value).decode()
        if _CONTROL.search(text):
            raise CallFailed(f"the header {name[:60]} holds a line break or a control character")
        if value is not None:
            headers[name.lower()] = text
    return headers


def _redirect(request: _Request, response: aiohttp.ClientResponse) -> _Request:
    try:
        url = parse_url(urljoin(str(request.url), response.headers["Location"]))
    except ValueError:
        raise CallFailed("the URL is not valid") from None
    headers = request.headers
    if origin_of(url) != origin_of(request.url):
        headers = {name: headers[name] for name in headers if name.lower() in _KEPT_ACROSS_ORIGINS}
    if response.status == 303 or (response.status == 302 and request.method == "POST"):
        headers = {name: headers[name] for name in headers if name != "Content-Type"}
        return _Request(url, "GET", headers, None)
    return replace(request, url=url, headers=headers)


async def _read(response: aiohttp.ClientResponse) -> bytes | None:
    """None if it is too large, after any decompression."""
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > limits.payload_bytes_max:
            return None
    return bytes(body)


def _conclude(
    response: aiohttp.ClientResponse, body: bytes | None, attempt: Attempt, *, as_json: bool
) -> Json:
    status, text = response.status, None if body is None else _text(body, response.charset)
    if not 200 <= status < 300:
        raise _refusal(response, _parsed_if_json(text) if as_json else text, attempt)
    if text is None:
        message = f"the response is larger than {limits.payload_bytes_max:,} bytes"
        raise CallFailed(message, status=status)
    try:
        return msgspec.json.decode(text or "null") if as_json else text
    except (ValueError, RecursionError) as error:
        raise CallFailed(f"the response is not JSON: {error}", status=status, body=text) from None


def _refusal(response: aiohttp.ClientResponse, body: Json, attempt: Attempt) -> CallFailed:
    status, wait = response.status, response.headers.get("Retry-After", "")
    # To a repeated idempotency key, 409 says that the earlier request is still being worked on.
    in_progress = status == 409 and (attempt.attempt > 1 or attempt.inherited)
    return CallFailed(
        f"HTTP {status}",
        status=status,
        body=body,
        retry=status >= 500 or status in _PASSING or in_progress,
        retry_after=float(wait) if wait.isdecimal() else 0,
    )


def _text(body: bytes, charset: str | None) -> str:
    try:
        return body.decode(charset or "utf-8", "replace").removeprefix("\ufeff")
    except (LookupError, ValueError):
        return _text(body, None)


def _parsed_if_json(text: str | None) -> Json:
    try:
        return text and msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text
