"""Errors as HTTP responses, and back. Every one has the shape of a rejected command's result."""

from typing import Final, Literal

import msgspec

from foldbox.schemas.errors import (
    FoldboxError,
    OutcomeUnknown,
    Overloaded,
    Rejected,
    Unavailable,
)


class Failure(msgspec.Struct):
    """Why a request failed. `code` is stable; `message` names the cause.

    With `rejected` and `unavailable` nothing was written. With `unknown` something may have been.
    """

    outcome: Literal["rejected", "unavailable", "unknown"]
    code: str
    message: str


HOLDS_NOTHING: Final = "holds_nothing"
BUG: Final = Failure("unknown", "internal_error", "a bug in Foldbox; the worker's log has more")

_STATUS_OF_CODE: Final = {
    HOLDS_NOTHING: 404,
    "bad_request": 400,
    "unknown_op": 400,
    "too_deep": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "no_route": 404,
    "no_such_log": 404,
    "no_such_entry": 404,
    "unknown_machine": 404,
    "compacting": 409,
    "method_not_allowed": 405,
    "request_timeout": 408,
    "cursor_expired": 410,
    "too_large": 413,
    "unsupported_media_type": 415,
}


def status_of(code: str) -> int:
    """The status for a rejection. Most were understood, and refused by a table's rules."""
    return _STATUS_OF_CODE.get(code, 422)


def describe(error: FoldboxError) -> tuple[int, Failure]:
    if isinstance(error, Rejected):
        return status_of(error.code), Failure("rejected", error.code, error.message)
    if isinstance(error, Overloaded):
        return 429, Failure("unavailable", "overloaded", str(error))
    if isinstance(error, OutcomeUnknown):
        return 504, Failure("unknown", "outcome_unknown", str(error))
    return 503, Failure("unavailable", "unavailable", str(error))


def to_error(status: int, body: bytes, *, wrote: bool) -> FoldboxError:
    """The error behind a response. `wrote` says whether the request carried commands."""
    try:
        failure = msgspec.json.decode(body, type=Failure)
    except (msgspec.DecodeError, UnicodeError):
        # Something else answered, such as a proxy, and it may have passed the request on first.
        cause = f"the answer is HTTP {status}, and not from Foldbox: {body[:200]!r}"
        if status == 429:
            return Overloaded(cause)
        if status < 500:
            return Rejected("bad_response", cause)
        return OutcomeUnknown(cause) if wrote else Unavailable(cause)
    if failure.outcome == "rejected":
        return Rejected(failure.code, failure.message)
    if failure.outcome == "unknown" and wrote:
        return OutcomeUnknown(failure.message)
    return (Overloaded if status == 429 else Unavailable)(failure.message)
