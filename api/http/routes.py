"""The table of routes.

Paths are matched as they were sent, before any unescaping, so a key may hold a slash. Where two
routes fit, the one whose fixed segments come first wins.
"""

from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from difflib import SequenceMatcher
from typing import Final, NamedTuple
from urllib.parse import unquote

from aiohttp import web

from foldbox.http.access import Caller, Right
from foldbox.schemas.errors import Rejected

_QUOTED_CHARS_MAX: Final = 200
_LIKENESS_MIN: Final = 0.75


class Call(NamedTuple):
    """A request that has been let in."""

    request: web.BaseRequest
    caller: Caller
    segments: dict[str, str]
    """The named parts of the path, unescaped."""
    body: bytes

    @property
    def query_string(self) -> str:
        return self.request.raw_path.partition("?")[2]


Handler = Callable[[Call], Awaitable[web.StreamResponse]]


class Route(NamedTuple):
    method: str
    path: str
    handle: Handler
    right: Right
    counted: bool = True
    """Whether it is refused under overload and while stopping. Probes must still get through."""
    choices: Mapping[str, Collection[str]] = {}
    """The only values that some named segments may have."""


class Routes:
    def __init__(self) -> None:
        self._fixed: dict[str, Route] = {}
        self._patterns: list[tuple[list[str], Route]] = []

    def __iter__(self) -> Iterator[Route]:
        yield from self._fixed.values()
        yield from (route for _, route in self._patterns)

    def add(self, *routes: Route) -> None:
        for route in routes:
            if "{" in route.path:
                self._patterns.append((route.path.split("/"), route))
            else:
                self._fixed[route.path] = route
        self._patterns.sort(key=lambda pattern: [part.startswith("{") for part in pattern[0]])

    def find(self, raw_path: str) -> tuple[Route, dict[str, str]]:
        path = raw_path.partition("?")[0]
        if route := self._fixed.get(path):
            return route, {}
        given = [unquote(part, errors="surrogateescape") for part in path.split("/")]
        for parts, route in self._patterns:
            if len(parts) == len(given) and (named := _match(parts, given, route)) is not None:
                return route, named
        hint = "/openapi.json lists the routes, and a slash in a key is written %2F"
        if len(path) <= _QUOTED_CHARS_MAX and (meant := self._nearest(path)):
            hint = f"did you mean {meant}?"
        raise Rejected("no_route", f"there is nothing at {path[:_QUOTED_CHARS_MAX]}; {hint}")

    def _nearest(self, path: str) -> str | None:
        """The path with its spelling, its `/v1` and its slashes put right, if that is enough."""
        given = [part for part in path.split("/") if part]
        guesses = [
            guess
            for route in self
            if route.right is not Right.WORKER
            for segments in (given, ["v1", *given])
            if (guess := _corrected(route, segments))
        ]
        return max(guesses)[1] if guesses else None


def _corrected(route: Route, given: list[str]) -> tuple[float, str] | None:
    """How alike the least alike fixed segment is, and the path on this route."""
    parts = route.path.split("/")[1:]
    if len(parts) != len(given):
        return None
    nearest = []
    for part, text in zip(parts, given, strict=True):
        words = route.choices.get(part[1:-1]) if part.startswith("{") else [part]
        scored = ((SequenceMatcher(None, text.lower(), word).ratio(), word) for word in words or ())
        nearest.append(max(scored, default=(1.0, text)))
    likeness = min(nearest)[0]
    path = "".join(f"/{word}" for _, word in nearest)
    return (likeness, path) if likeness >= _LIKENESS_MIN else None


def _match(parts: list[str], given: list[str], route: Route) -> dict[str, str] | None:
    named = {}
    for part, text in zip(parts, given, strict=True):
        if part.startswith("{") and text in route.choices.get(part[1:-1], (text,)):
            named[part[1:-1]] = text
        elif part.startswith("{") or part != text:
            return None
    return named


HEADERS: Final = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_JSON_HEADERS: Final = HEADERS | {"Content-Type": "application/json"}


def json_response(body: bytes, status: int = 200) -> web.Response:
    return web.Response(body=body, status=status, headers=_JSON_HEADERS)
