"""Users' JSON values: which ones can be stored exactly, and when two are the same."""

import math
from typing import Annotated, Any, TypeAlias

from msgspec import UNSET, Meta, Raw, Struct, structs
from msgspec.json import encode

from foldbox.schemas import limits
from foldbox.schemas.errors import Rejected

INT_MIN, INT_MAX = -(2**63), 2**63 - 1

Json: TypeAlias = Any
Int = Annotated[int, Meta(ge=INT_MIN, le=INT_MAX)]
Count = Annotated[int, Meta(ge=0, le=INT_MAX)]
Millis = Annotated[int, Meta(ge=INT_MIN, le=INT_MAX, description="Unix time in milliseconds")]

TOO_DEEP = f"a value is nested more than {limits.value_depth_max} levels deep"
_LEAVES = (str, type(None), Raw, type(UNSET))
_SHAPES = bytes.maketrans(b"123456789{", b"000000000[")
_LONG_NUMBER = b"0" * len(str(INT_MAX))


def check(value: object, depth: int = 0) -> None:
    """Refuse a value that JSON and Avro readers would not all get back exactly."""
    if isinstance(value, int):
        if not INT_MIN <= value <= INT_MAX:
            raise Rejected("bad_request", "an integer needs more than 64 bits; send it as text")
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise Rejected("bad_request", f"JSON has no {value}; send null or text instead")
    elif not isinstance(value, _LEAVES):
        if depth >= limits.value_depth_max:
            raise Rejected("too_deep", TOO_DEEP)
        for item in value if type(value) is list else _items(value):
            if type(item) is str or item is None or (type(item) is bytes and _takes_bytes(value)):
                continue
            check(item, depth + 1)


def check_parsed(value: object) -> None:
    """`check` for what came from JSON, where only a long number or many brackets can be at fault.

    Looking for those in its text takes a third of the time that a walk does.
    """
    shape = encode(value).translate(_SHAPES)
    if shape.find(_LONG_NUMBER) >= 0 or shape.count(b"[") >= limits.value_depth_max:
        check(value)


def _takes_bytes(value: object) -> bool:
    """Bytes are encoded as base64 text, which would be a surprise under any other name."""
    fields = structs.asdict(value) if isinstance(value, Struct) else value
    return isinstance(fields, dict) and all(
        name.endswith("_b64") for name, item in fields.items() if type(item) is bytes
    )


def _items(value: object) -> Any:
    if isinstance(value, Struct):
        return structs.astuple(value)
    if isinstance(value, (list, tuple)):
        return value
    if not isinstance(value, dict):
        raise Rejected("bad_request", f"a {type(value).__name__} is not a JSON value")
    for name in value:
        if not isinstance(name, str):
            raise Rejected("bad_request", f"an object's keys must be text, not {name!r}")
    return value.values()


def normal(value: Json) -> Json:
    """The one spelling of a value: `1.0` becomes `1`, and objects' keys are sorted."""
    kind = type(value)
    if kind is float and value.is_integer() and INT_MIN <= value <= INT_MAX:
        return int(value)
    if kind is list or kind is tuple:
        return [normal(item) for item in value]
    if kind is dict:
        return {name: normal(value[name]) for name in sorted(value)}
    return value


def same(one: Json, other: Json) -> bool:
    """JSON's equality: `1` is `1.0`, and neither is `true`, at any depth."""
    if one != other:
        return False
    if type(one) is str:
        return True
    return encode(one) == encode(other) or encode(normal(one)) == encode(normal(other))
