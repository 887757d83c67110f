"""The `tag` and `time` that a caller may put on a log or an entry."""

import re
from datetime import date
from typing import Final

from foldbox.schemas import limits
from foldbox.schemas.errors import Rejected

# RFC 3339, section 5.6. `datetime.fromisoformat` takes much that it forbids, and no leap second.
_HOUR_MINUTE: Final = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_TIME: Final = re.compile(
    rf"([0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}})[Tt ]{_HOUR_MINUTE}:(?:[0-5][0-9]|60)(?:\.[0-9]{{1,30}})?"
    rf"(?:[Zz]|[+-]{_HOUR_MINUTE})"
)


def check(tag: str, time: str | None) -> None:
    if (size := len(tag.encode())) > limits.log_tag_bytes_max:
        cause = f"a tag is {size:,} bytes, and the limit is {limits.log_tag_bytes_max}"
        raise Rejected("bad_request", cause)
    if time is not None and not _is_time(time):
        cause = f"`time` must be RFC 3339 with a zone, as in 2026-01-31T09:30:00Z, not {time!r}"
        raise Rejected("bad_request", cause)


def _is_time(text: str) -> bool:
    match = _TIME.fullmatch(text)
    try:
        return bool(match and date.fromisoformat(match[1]))
    except ValueError:
        return False
