"""One error class for each thing a caller can do about it."""

from collections.abc import Sequence

from foldbox.schemas import limits
from foldbox.schemas.base import Command


class FoldboxError(Exception):
    """The base of every error that Foldbox raises on purpose."""


class Rejected(FoldboxError):
    """The request is at fault and changed nothing. `code` is stable; `message` names the cause."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        # A message may quote the request, and the request may be huge or not valid text.
        self.message = message[: limits.message_chars_max].encode(errors="replace").decode()

    def __str__(self) -> str:
        return f"{self.message} ({self.code})"


class Unavailable(FoldboxError):
    """The store cannot answer just now. Nothing was written, so any retry is safe."""


class Overloaded(Unavailable):
    """Too much is waiting already. Nothing was written; retry after a pause."""


class OutcomeUnknown(FoldboxError):
    """The command may or may not have reached the log. Retry it with the same `id`."""

    commands: Sequence[Command] = ()
    """From a client: what it sent, with the ids that it made. Sending these again is safe."""


class StoreError(FoldboxError):
    """The folder, the topics or this worker need an operator; the message says how.

    Raised inside a fold it is never a verdict: the partition stops there and tries again.
    """
