"""Refusing a caller's timestamp, with a word on its likely unit."""

from foldbox.schemas import limits
from foldbox.schemas.errors import Rejected


def check_not_future(at: int, now: int) -> None:
    """A write from the far future would win against every honest one until then."""
    if at > now + limits.future_ms_max:
        cause = f"`at` is {at}, over an hour ahead of the log's clock ({now})"
        raise Rejected("future_time", cause + _unit_hint(at, now))


def too_late(at: int, horizon: int, now: int) -> Rejected:
    cause = f"`at` is {at}, and what happened up to {horizon} has been forgotten"
    return Rejected("too_late", cause + _unit_hint(at, now))


def _unit_hint(at: int, now: int) -> str:
    for unit, per_ms in ("seconds", 0.001), ("microseconds", 1000), ("nanoseconds", 1_000_000):
        if now / 2 < at / per_ms < now * 2:
            return f"; it looks like {unit}, but times are Unix milliseconds"
    return ""
