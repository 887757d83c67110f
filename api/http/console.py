"""The routes that serve the console's files.

The files hold no data, so they take no token. The page asks for one when the API does.
"""

from collections.abc import Iterator
from functools import partial
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import PurePath
from typing import Final

from aiohttp import web

from foldbox.http.access import Right
from foldbox.http.routes import HEADERS, Call, Route

_CONTENT_TYPES: Final = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY: Final = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With these two the browser refuses to turn any string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS: Final = HEADERS | {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
}


def routes() -> Iterator[Route]:
    """One route for each file, so that nothing in a request ever names a path on disk."""
    for file in resources.files("foldbox.console").iterdir():
        if content_type := _CONTENT_TYPES.get(PurePath(file.name).suffix):
            path = "/" if file.name == "index.html" else f"/console/{file.name}"
            yield Route("GET", path, partial(_send, file, content_type), Right.NONE, counted=False)


async def _send(file: Traversable, content_type: str, _: Call) -> web.Response:
    body = file.read_bytes()
    return web.Response(body=body, headers=_HEADERS, content_type=content_type, charset="utf-8")
