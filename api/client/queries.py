"""Checking a query built in Python, and finding the type of its answer."""

import functools
import typing
from typing import Any, TypeVar

import msgspec

from foldbox.schemas import values
from foldbox.schemas.base import Query
from foldbox.schemas.catalog import QUERIES
from foldbox.schemas.errors import Rejected

QueryT = TypeVar("QueryT", bound=msgspec.Struct)


def checked(query: QueryT) -> QueryT:
    """The query as a worker would decode it, so that a folder refuses the same ones."""
    for value in msgspec.structs.astuple(query):
        values.check(value)
    try:
        copy: QueryT = msgspec.json.decode(msgspec.json.encode(query), type=type(query))
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Rejected("bad_request", str(error)) from None
    return copy


@functools.cache
def answer_type(cls: type) -> Any:
    """The `T` of a `Query[T]`, or None."""
    bases = (base for each in cls.__mro__ for base in vars(each).get("__orig_bases__", ()))
    return next(args[0] for base in bases if (args := typing.get_args(base))) | None


def check_table(table: str) -> None:
    if f"/v1/{table}/{{key}}" not in QUERIES:
        cause = f"there is no table {table!r}; choose boxes, sets, records, logs or machines"
        raise Rejected("bad_request", cause)


def whole_key(table: str, key: str) -> Query[Any]:
    """The query behind `GET /v1/{table}/{key}`."""
    check_table(table)
    cls: Any = QUERIES[f"/v1/{table}/{{key}}"]
    query: Query[Any] = cls(key=key)
    return query
