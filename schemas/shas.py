"""The sha of a request. Callers store these, so the form must never change."""

import hashlib
import json

from foldbox.schemas import values
from foldbox.schemas.errors import Rejected


def sha(value: values.Json) -> str:
    """64 hex digits that name a JSON value, whatever the order of its objects' keys.

    Use it for the `sha` of a `cas`, and include the entity's id and the old value in `value`.
    It is the SHA-256 of the UTF-8 of the JSON with keys sorted, no spaces, and `1.0` as `1`.
    """
    values.check(value)
    try:
        text = json.dumps(
            values.normal(value), sort_keys=True, separators=(",", ":"), ensure_ascii=False
        )
        return hashlib.sha256(text.encode()).hexdigest()
    except (TypeError, UnicodeError) as error:
        raise Rejected("bad_request", f"only a JSON value has a sha: {error}") from None
