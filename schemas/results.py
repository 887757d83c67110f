"""A result: which command, where in the log, and the fields of its verdict, in one flat object."""

from typing import Any

import msgspec
from msgspec import Struct

from foldbox.schemas import limits
from foldbox.schemas.base import Outcome, Refusal, Verdict
from foldbox.schemas.codec import encode
from foldbox.schemas.errors import Rejected
from foldbox.schemas.keys import CalledOff


class Receipt(Struct, gc=False):
    """The fields that every result has beside its verdict's.

    `position` and `time` are null for a command that was refused before it reached the log.
    """

    id: str | None
    key: str | None
    position: str | None = None
    time: int | None = None


def too_large(verdict: bytes) -> Rejected:
    """For an encoded verdict that is past the limit."""
    cause = f"the result would be {len(verdict):,} bytes; the limit is {limits.result_bytes_max:,}"
    return Rejected("too_large", cause)


def refusal(error: Rejected) -> Refusal:
    return Refusal(outcome="rejected", code=error.code, message=error.message)


def encode_verdict(verdict: Verdict) -> bytes:
    if type(verdict) is CalledOff:
        fields: dict[str, Any] = msgspec.json.decode(encode_verdict(verdict.results[-1]))
        return encode(fields | {"results": verdict.results})
    return encode(verdict)


def encode_result(receipt: Receipt, verdict: bytes) -> bytes:
    return b"%b,%b" % (encode(receipt)[:-1], verdict[1:])


def refused(error: Rejected, key: str | None = None, id: str | None = None) -> bytes:
    """The result for a command that never reached the log."""
    return encode_result(Receipt(id, key), encode(refusal(error)))


def with_outcome(verdict: bytes, old: Outcome, new: Outcome) -> bytes:
    """An encoded verdict with its outcome turned to `new`, if it was `old`."""
    fields = msgspec.json.decode(verdict)
    return encode(fields | {"outcome": new}) if fields["outcome"] == old else verdict
