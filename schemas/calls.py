"""Outside calls: the contract between the fold, which asks, and a host's runner, which acts.

- A pending call is a `Call` row of the partition. Its name is a lane, which stands for its
  destination, and a number that counts up. So a runner can read each lane as a queue of its own.
- A runner starts a call only once its row is in a checkpoint, and gives up once the row is gone.
- It logs one `CallAnswer` when the call succeeds or has failed for good. The first answer deletes
  the row, so later ones change nothing. Attempts and pauses between them are the runner's alone.
- The fold does not know which actions a worker has. An unknown one is answered with a failure.
- No row holds a secret's value. `Request.filled` puts them in, in the runner's memory.
"""

import copy
import re
import zlib
from collections.abc import Callable
from typing import Annotated, Any, Final
from urllib.parse import quote

from msgspec import Meta, Struct

from foldbox.schemas import limits
from foldbox.schemas.base import Internal, Row, row
from foldbox.schemas.names import number
from foldbox.schemas.values import Json

SECRET_NAME: Final = "[A-Za-z_][A-Za-z0-9_]{0,63}"
NETWORK_ACTIONS: Final = ("http", "getJSON", "amqp")

_AUTHORITY: Final = re.compile(r"(?:[^/?#]*//)?[^/?#]*")


class Policy(Struct, frozen=True, forbid_unknown_fields=True):
    """The options that a graph writes after `with`. Times are in milliseconds."""

    timeout: Annotated[int, Meta(ge=1, le=limits.call_timeout_ms_max)] = 30_000
    """For each attempt."""
    retries: Annotated[int, Meta(ge=0, le=limits.call_retries_max)] = 5
    """Attempts after the first."""
    backoff: Annotated[int, Meta(ge=1, le=limits.call_timeout_ms_max)] = 1000
    """The pause before the first retry. It doubles for each one after that."""


class Splice(Struct, frozen=True):
    """A place in a call's arguments where a secret's value belongs."""

    secret: str
    path: tuple[int | str, ...]
    """The indexes and keys that lead from the list of arguments to a string."""
    offset: int
    """In that string, by code point."""
    escaped: bool
    """It is part of a URL, so it is percent-encoded."""


class Request(Struct, frozen=True):
    """An action and its arguments as the graph gave them, with undefined turned to null.

    For `http`, `getJSON` and `amqp` the first is a URL whose values are already percent-encoded.
    The others, headers included, are unchecked data.
    """

    action: str
    arguments: list[Json]
    splices: list[Splice]
    policy: Policy

    def filled(self, value_of: Callable[[str], str]) -> list[Json]:
        """The arguments with the secrets in. Check the destination on these, and never log them."""
        arguments = copy.deepcopy(self.arguments)
        for splice in reversed(self.splices):  # from the right, so that offsets stay true
            holder: Any = arguments
            for key in splice.path[:-1]:
                holder = holder[key]
            text, value = holder[splice.path[-1]], value_of(splice.secret)
            value = quote(value, safe="") if splice.escaped else value
            holder[splice.path[-1]] = text[: splice.offset] + value + text[splice.offset :]
        return arguments


def call_name(request: Request, serial: int) -> str:
    """A lane is an action of the user's, or a URL's scheme and host with any secret among them."""
    destination = request.action
    if destination in NETWORK_ACTIONS and (found := _AUTHORITY.match(request.arguments[0])):
        inside = (s.secret for s in request.splices if s.path == (0,) and s.offset <= found.end())
        destination = " ".join([found[0].lower(), *inside])
    return f"{zlib.crc32(destination.encode()):08x} {number(serial)}"


def lane_in(name: str) -> str:
    """What the names of one lane's calls begin with."""
    return name[: name.index(" ") + 1]


@row("system", "call")
class Call(Row):
    """A call that has no answer yet."""

    key: str
    """The machine that made it."""
    request: Request
    idempotency_key: str
    """The same for every attempt, on every worker, and after `machine.resume`."""
    time: int
    at: int
    """The offset of its statement in the graph's source."""
    detached: bool = False
    """It was written with `!`."""


class Failure(Struct, frozen=True, omit_defaults=True):
    """Why a call failed for good, with the last response if there was one."""

    message: str
    status: int | None = None
    body: Json = None


class CallAnswer(Internal, tag="machine.answer"):
    """How the call in the row named `call` ended. Keep it within `limits.payload_bytes_max`."""

    call: str
    result: Json = None
    failure: Failure | None = None
