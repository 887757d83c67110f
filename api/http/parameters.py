"""Queries as URLs, and back.

- A field whose type is text is written as it is. Any other is written as JSON: `limit=10`,
  `element="tea"`, `element={"size":2}`.
- A field in the path is one percent-encoded segment. Browsers and proxies rewrite `.`, `..` and
  sometimes `%2F`, so the segment may instead be `-`, with the field given as a parameter.
"""

import functools
from collections.abc import Mapping
from typing import Any, Final, TypeVar, cast
from urllib.parse import parse_qsl, quote, urlencode

import msgspec
from msgspec import Raw, inspect

from foldbox.backend import Watch
from foldbox.schemas import values
from foldbox.schemas.base import Query
from foldbox.schemas.codec import encode
from foldbox.schemas.errors import Rejected

QueryT = TypeVar("QueryT", bound=Query[Any] | Watch)

_ELSEWHERE: Final = "-"
_TEXT_TYPES: Final = (inspect.StrType, inspect.BytesType, inspect.DateTimeType, inspect.NoneType)


@functools.cache
def fields_of(cls: type[Query[Any] | Watch]) -> dict[str, inspect.Field]:
    info = inspect.type_info(cls)
    assert isinstance(info, inspect.StructType)
    return {field.encode_name: field for field in info.fields}


def is_text(kind: inspect.Type) -> bool:
    if isinstance(kind, inspect.Metadata):
        return is_text(kind.type)
    if isinstance(kind, inspect.UnionType):
        return all(map(is_text, kind.types))
    if isinstance(kind, inspect.LiteralType):
        return all(isinstance(value, str) for value in kind.values)
    return isinstance(kind, _TEXT_TYPES)


def to_url(query: Query[Any] | Watch) -> str:
    """The escaped path and parameters."""
    fields, path, parameters = fields_of(type(query)), query.path, {}
    for name, value in msgspec.to_builtins(query).items():
        text = value if is_text(fields[name].type) else encode(value).decode()
        if (slot := f"{{{name}}}") not in path:
            parameters[name] = text
        elif text.strip(".") and "/" not in text:
            path = path.replace(slot, quote(text, safe=""))
        else:
            path, parameters[name] = path.replace(slot, _ELSEWHERE), text
    given = {name: text for name, text in parameters.items() if text is not None}
    return f"{path}?{urlencode(given)}" if given else path


def from_url(cls: type[QueryT], segments: Mapping[str, str], query_string: str) -> QueryT:
    """Raises `Rejected`, naming the parameter at fault."""
    fields = fields_of(cast(type, cls))
    given: dict[str, str] = {}
    for name, text in parse_qsl(query_string, keep_blank_values=True, errors="surrogateescape"):
        if name not in fields:
            known = ", ".join(f"`{each}`" for each in fields if each not in segments) or "none"
            raise Rejected("bad_request", f"there is no parameter `{name}`; this takes {known}")
        if name in given or segments.get(name, _ELSEWHERE) != _ELSEWHERE:
            raise Rejected("bad_request", f"`{name}` is given twice")
        given[name] = text
    try:
        data = {
            name: text if is_text(fields[name].type) else _as_json(name, text)
            for name, text in (dict(segments) | given).items()
        }
        return from_json(cls, encode(data))
    except UnicodeError:
        raise Rejected("bad_request", "the URL is not percent-encoded UTF-8") from None


def from_json(cls: type[QueryT], data: bytes | Raw) -> QueryT:
    try:
        query: QueryT = msgspec.json.decode(data, type=cls)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Rejected("bad_request", str(error)) from None
    for value in msgspec.structs.astuple(query):
        values.check(value)
    return query


def _as_json(name: str, text: str) -> Raw:
    try:
        return msgspec.json.decode(text, type=Raw)
    except (msgspec.DecodeError, RecursionError):
        cause = f'`{name}` must be JSON, such as 12, true, "text in quotes" or [1,2], not {text!r}'
        raise Rejected("bad_request", cause) from None


class Asked(msgspec.Struct, forbid_unknown_fields=True):
    """A query in a request's body: the `path` of its route, braces and all, and its fields."""

    path: str
    fields: Raw


def to_body(query: Query[Any] | Watch) -> bytes:
    return encode(Asked(query.path, Raw(encode(query))))


def from_body(body: bytes, known: Mapping[str, type[QueryT]]) -> QueryT:
    try:
        asked = msgspec.json.decode(body, type=Asked)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Rejected("bad_request", str(error)) from None
    if asked.path not in known:
        raise Rejected("bad_request", f"no read has the path {asked.path!r}")
    return from_json(known[asked.path], asked.fields)
