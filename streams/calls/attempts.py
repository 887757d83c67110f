"""One try at a call, and how it can fail."""

from typing import NamedTuple

from foldbox.schemas.errors import FoldboxError
from foldbox.schemas.values import Json


class Attempt(NamedTuple):
    machine: str
    idempotency_key: str
    attempt: int
    """It counts from 1, and from 1 again on a worker that takes the call over."""
    inherited: bool
    """The call is older than this worker's tenure, so another worker may have sent it."""


class CallFailed(FoldboxError):
    """Raise it in an action to fail the call for good, or with `retry` only this attempt.

    The graph gets `message`, `status` and `body` with `call.failed`. `retry_after` is the least
    pause before the next attempt, in seconds.
    """

    def __init__(
        self,
        message: str,
        *,
        status: int | None = None,
        body: Json = None,
        retry: bool = False,
        retry_after: float = 0,
    ) -> None:
        super().__init__(message)
        self.message, self.status, self.body = str(message), status, body
        self.retry, self.retry_after = retry, float(retry_after)


class NotSetUp(CallFailed):
    """This worker lacks the action, the secret or the permission. Another might have it."""
