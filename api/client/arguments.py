"""What callers pass, as the wire has it. A mistake that the wire would obscure is named here."""

import inspect
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, Final

from foldbox.client.result import Result
from foldbox.schemas.base import Command
from foldbox.schemas.errors import Rejected

AnyCommand = Command | Mapping[str, Any]
Moment = int | datetime
"""Unix milliseconds, or a `datetime` with a time zone."""

_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)


def millis(moment: Moment | None) -> int | None:
    if not isinstance(moment, datetime):
        return moment
    if moment.utcoffset() is None:
        raise Rejected("bad_request", "a datetime needs a time zone, as in datetime.now(UTC)")
    return (moment - _EPOCH) // timedelta(milliseconds=1)


def one_command(source: AnyCommand) -> AnyCommand:
    if isinstance(source, Result):
        raise TypeError(
            "this is the result of a command that a handle has sent already, on its own; "
            "build commands with `foldbox.draft` in place of the client"
        )
    if isinstance(source, Command | Mapping):
        return source
    hint = "; `batch` takes several" if isinstance(source, list) else ""
    if inspect.iscoroutine(source):
        hint = "; build commands with `foldbox.draft` in place of the client"
    raise TypeError(f"a command is a dict or a draft, not a {type(source).__name__}{hint}")


def many_commands(sources: Iterable[AnyCommand]) -> Iterable[AnyCommand]:
    if isinstance(sources, Command | Mapping | str):
        raise TypeError(f"this takes a list of commands, not one {type(sources).__name__}")
    return map(one_command, sources)
