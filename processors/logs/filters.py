"""Which entries a read's filters let through."""

import base64
from collections.abc import Callable

from foldbox.schemas.errors import Rejected
from foldbox.schemas.logs import EntryRead, LogEntry
from foldbox.schemas.values import INT_MAX, INT_MIN


def matcher(query: EntryRead) -> Callable[[LogEntry], bool]:
    since = INT_MIN if query.since is None else query.since
    until = INT_MAX if query.until is None else query.until
    patterns = [_pattern(query, name) for name in ("prefix", "suffix", "contains")]
    prefix, suffix, contains = patterns
    any_body = not any(patterns)

    def matches(entry: LogEntry) -> bool:
        if not since <= entry.received < until or query.tag not in (None, entry.tag):
            return False
        if any_body:
            return True
        body = entry.body_b64 or (entry.body or "").encode()
        return body.startswith(prefix) and body.endswith(suffix) and contains in body

    return matches


def _pattern(query: EntryRead, name: str) -> bytes:
    text: str = getattr(query, name)
    try:
        return base64.b64decode(text, validate=True) if query.base64 else text.encode()
    except ValueError as error:
        raise Rejected("bad_request", f"`{name}` cannot be turned to bytes: {error}") from None
