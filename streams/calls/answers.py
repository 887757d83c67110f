"""Making an attempt's outcome fit for the log.

An answer that the fold could not read would be parked, and its machine would wait for ever.
"""

import traceback
from typing import Final

import msgspec

from foldbox.schemas import limits, values
from foldbox.schemas.codec import encode
from foldbox.schemas.errors import Rejected
from foldbox.schemas.values import Json
from foldbox.streams.calls.attempts import CallFailed, NotSetUp
from foldbox.streams.calls.redaction import Redactor

BODY_BYTES_MAX: Final = 16_384

_LEVELS_AROUND: Final = limits.value_depth_max - limits.ctx_depth_max + 1


def checked(result: object) -> Json:
    """The result as plain JSON, with dataclasses, dates and the like converted."""
    try:
        plain = msgspec.to_builtins(result, str_keys=True)
        values.check(plain, _LEVELS_AROUND)
        size = len(encode(plain))
    except Rejected as error:
        raise CallFailed(f"the result cannot be stored: {error.message}") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise CallFailed(f"the result cannot be stored: {error}") from None
    if size > limits.payload_bytes_max:
        raise CallFailed(f"the result is larger than {limits.payload_bytes_max:,} bytes")
    return plain


def redacted(result: object, redactor: Redactor) -> Json:
    """What stands in for a secret may be longer than it, so the size is checked again."""
    clean = redactor.value(plain := checked(result))
    return clean if clean == plain else checked(clean)


def failure_from(error: BaseException) -> CallFailed:
    return CallFailed("".join(traceback.format_exception_only(error)).strip(), retry=True)


def cleaned(failure: CallFailed, redactor: Redactor) -> CallFailed:
    """Secrets go before anything is cut short, which could leave half of one."""
    try:
        body = redactor.value(checked(failure.body))
    except CallFailed:
        body = None
    data = body.encode() if isinstance(body, str) else encode(body)
    message = redactor.text(failure.message)[: limits.message_chars_max]
    status = failure.status
    return (NotSetUp if isinstance(failure, NotSetUp) else CallFailed)(
        message.encode(errors="replace").decode(),
        status=int(status) if isinstance(status, int) and abs(status) <= values.INT_MAX else None,
        body=body if len(data) <= BODY_BYTES_MAX else data[:BODY_BYTES_MAX].decode(errors="ignore"),
        retry=failure.retry,
        retry_after=failure.retry_after,
    )
