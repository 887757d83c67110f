"""The arguments of an outside call, where the source says more than their values do.

- `secret("NAME")` leaves a gap in its string and a `Splice` beside the arguments. No data can
  pose as a secret, since the two never share a structure.
- In a URL written as a sum, the first term and the string literals give the structure. Every
  other term is a value, and is percent-encoded.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import cast

import msgspec

from foldbox.processors.language import syntax as s
from foldbox.processors.language.actions import IMMEDIATE, NETWORK
from foldbox.processors.language.expressions import Code, argument, expression, percent_encoded
from foldbox.processors.language.run import Run
from foldbox.processors.language.values import (
    ScriptError,
    Value,
    bounded,
    is_absent,
    stored,
    to_text,
)
from foldbox.schemas.calls import Policy, Request, Splice

Path = tuple[int | str, ...]
Builder = Callable[[Run, list[Splice]], Value]

_DOT_SEGMENT = re.compile(r"[^?#]*/\.\.?([/?#]|$)")


def outside_call(statement: s.Evaluate) -> s.Action | None:
    """The call that a statement starts with: all of it, or the root of what it assigns."""
    node = statement.expression
    while isinstance(node, s.Assign):
        node = node.value
    node, _ = s.root_of(node)
    return node if isinstance(node, s.Action) and node.name not in IMMEDIATE else None


def secrets_in(node: s.Node) -> Iterator[s.Node]:
    """The allowed uses of `secret` in an argument: alone or in a sum, also inside literals."""
    pending = [node]
    while pending:
        if isinstance(node := pending.pop(), s.Array | s.Object):
            pending.extend(node.children())
        elif isinstance(node, s.Binary | s.Function):
            yield from (term for term in s.terms_of(node) if s.is_function(term, "secret"))


def request(call: s.Action, options: s.Object | None) -> Callable[[Run], Request]:
    action, settings = call.name, argument(options or s.Object(call.at, [], []))
    builders = [
        _text(node, (0,), url=True) if place == 0 and action in NETWORK else _any(node, (place,))
        for place, node in enumerate(call.arguments)
    ]

    def build(run: Run) -> Request:
        splices: list[Splice] = []
        arguments = [builder(run, splices) for builder in builders]
        if action in NETWORK and len(arguments) < NETWORK[action].least:
            raise ScriptError(f"too few arguments: write {NETWORK[action].usage}")
        try:
            return Request(action, arguments, splices, msgspec.convert(settings(run), Policy))
        except msgspec.ValidationError as error:
            raise ScriptError(f"the options after 'with' are wrong: {error}") from None

    return build


def _any(node: s.Node, path: Path) -> Builder:
    if not any(secrets_in(node)):
        value = argument(node)
        return lambda run, splices: value(run)
    if isinstance(node, s.Array):
        items = [_any(item, (*path, place)) for place, item in enumerate(node.items)]
        return lambda run, splices: [item(run, splices) for item in items]
    if isinstance(node, s.Object):
        latest = dict(zip(node.keys, node.values, strict=True))
        pairs = [(key, _any(value, (*path, key))) for key, value in latest.items()]
        return lambda run, splices: {key: value(run, splices) for key, value in pairs}
    return _text(node, path, url=False)


def _text(node: s.Node, path: Path, *, url: bool) -> Builder:
    terms = s.terms_of(node)
    parts = [_part(term, url=url, first=term is terms[0]) for term in terms]

    def build(run: Run, splices: list[Splice]) -> str:
        text = ""
        for place, part in enumerate(parts):
            if isinstance(part, str):
                splices.append(Splice(part, path, len(text), escaped=url and place > 0))
            else:
                text = bounded(text + part(run))
        if url and len(parts) > 1 and _DOT_SEGMENT.match(text):
            raise ScriptError("a URL built from values cannot have '.' or '..' in its path")
        return text

    return build


def _part(term: s.Node, *, url: bool, first: bool) -> str | Code:
    """A secret's name, or the code for a piece of text."""
    if s.is_function(term, "secret"):
        return s.spelling(cast("s.Function", term).arguments[0]) or ""
    value = expression(term)
    verbatim = first or isinstance(term, s.Literal) or s.is_function(term, "encodeURIComponent")

    def piece(run: Run) -> str:
        found = value(run)
        if url and is_absent(found):
            raise ScriptError(f"the URL, or a value in it, is {to_text(found, run)}")
        text = to_text(found, run)
        return percent_encoded(text) if url and not verbatim else stored(text)

    return piece
