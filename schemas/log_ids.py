"""The ids of logs and entries. Neither needs escaping in a URL, and neither names a partition.

A log's id is `<key>.<token>`, where the token is 32 hex digits that nobody can guess, and the key
is percent-encoded with `~` for `%`. An entry's is `<token>-<number>`: it leaves the key out so
that a thousand of them fit one result however long the key is.
"""

import re
from typing import Final
from urllib.parse import quote, unquote

TOP: Final = 0
"""The number that stands for the log itself, as the parent of its first entries."""

_TOKEN_CHARS: Final = 32
_LOG_ID: Final = re.compile(r"([\w.~-]+)\.[0-9a-f]{32}", re.ASCII)
_ENTRY_ID: Final = re.compile(r"([0-9a-f]{32})-([1-9][0-9]{0,17})")


def log_id(key: str, token: str) -> str:
    escaped = quote(key, safe="").replace("~", "%7E").replace("%", "~")
    return f"{escaped}.{token}"


def entry_id(token: str, number: int) -> str:
    return f"{token}-{number}"


def token_of(log: str) -> str:
    return log[-_TOKEN_CHARS:]


def key_of(log: str) -> str | None:
    """The key that holds a log, or None if this is no log's id."""
    match = _LOG_ID.fullmatch(log)
    return match and unquote(match[1].replace("~", "%"))


def number_of(entry: str, token: str) -> int | None:
    """An entry's number, or None if this is no id from the log with that token."""
    match = _ENTRY_ID.fullmatch(entry)
    return int(match[2]) if match and match[1] == token else None


def moved(entry: str, log: str) -> str:
    """An entry's id in a log that it has been compacted to, where it has the same number."""
    return token_of(log) + entry[_TOKEN_CHARS:]
