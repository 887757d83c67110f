"""JavaScript's values and conversions, held in Python's types.

- A number is an `int` or a `float`. Arithmetic is done in doubles, and a whole result within 2^53
  becomes an `int` again, so it is stored without a fraction.
- An integer beyond 2^53 that arrives in JSON keeps every digit while it is only copied, compared
  with another or turned to text: it is more likely an id than a quantity.
- Types are compared exactly, because Python holds `True` to be an `int`.
- Whatever takes time in proportion to a value's size is paid for on a `Meter`.
"""

from __future__ import annotations

import math
import re
from decimal import Decimal
from enum import Enum
from typing import Any, Final

from foldbox.schemas.limits import ctx_bytes_max, ctx_depth_max, script_steps_max

Value = Any
Number = int | float


class Undefined(Enum):
    UNDEFINED = "undefined"


UNDEFINED: Final = Undefined.UNDEFINED
SAFE: Final = 2**53
CHARACTERS_PER_STEP: Final = 32

_SPACE = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)
_DECIMAL = re.compile(r"[+-]?(Infinity|([0-9]++\.?[0-9]*+|\.[0-9]++)([eE][+-]?[0-9]++)?)")
_RADIX = re.compile(r"0([xX][0-9a-fA-F]+|[oO][0-7]+|[bB][01]+)")
_INDEX = re.compile(r"0|[1-9][0-9]{0,14}")


class ScriptError(Exception):
    """A step cannot go on. `at` is the offset of the statement at fault, once that is known."""

    at: int | None = None


class Meter:
    """The work that one command may still do, and whether it has made a value that JSON lacks."""

    __slots__ = ("irregular", "steps")

    def __init__(self) -> None:
        self.steps = script_steps_max
        self.irregular = False

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise ScriptError(f"the machine ran for more than {script_steps_max} steps at a time")


def tidy(number: float) -> Number:
    if number.is_integer() and -SAFE <= number <= SAFE and (number or math.copysign(1, number) > 0):
        return int(number)
    return number


def is_number(value: Value) -> bool:
    return type(value) is int or type(value) is float


def is_absent(value: Value) -> bool:
    return value is None or value is UNDEFINED


def is_truthy(value: Value) -> bool:
    if type(value) is dict or type(value) is list:
        return True
    return value is not UNDEFINED and bool(value) and value == value


def to_primitive(value: Value, meter: Meter) -> Value:
    if type(value) is str:
        meter.spend(len(value) // CHARACTERS_PER_STEP)
    elif type(value) is dict:
        return "[object Object]"
    elif type(value) is list:
        meter.spend(4 * len(value))
        return bounded(",".join("" if is_absent(item) else to_text(item, meter) for item in value))
    return value


def to_text(value: Value, meter: Meter) -> str:
    value = to_primitive(value, meter)
    if type(value) is str:
        return value
    if type(value) is float:
        return _float_text(value)
    if is_absent(value):
        return "null" if value is None else "undefined"
    return str(value).lower()


def to_number(value: Value, meter: Meter) -> float:
    if type(value) is int or type(value) is float:
        return float(value)
    value = to_primitive(value, meter)
    if type(value) is str:
        return _text_number(value.strip(_SPACE))
    return math.nan if value is UNDEFINED else float(bool(value))


def to_int32(value: Value, meter: Meter) -> int:
    number = to_number(value, meter)
    return wrap(int(number)) if math.isfinite(number) else 0


def wrap(integer: int) -> int:
    return (integer + 2**31) % 2**32 - 2**31


def _float_text(number: float) -> str:
    if not math.isfinite(number):
        return str(Decimal(number)) if number == number else "NaN"
    if number == 0:
        return "0"
    shortest = Decimal(repr(number).removesuffix(".0"))
    return format(shortest, "f" if 1e-6 <= abs(number) < 1e21 else "e")


def _text_number(text: str) -> float:
    if _DECIMAL.fullmatch(text):
        return float(text)
    if _RADIX.fullmatch(text):
        try:
            return float(int(text, 0))
        except OverflowError:
            return math.inf
    return math.nan if text else 0.0


def bounded(text: str) -> str:
    if len(text) > ctx_bytes_max:
        raise ScriptError(f"a string grew past {ctx_bytes_max} characters")
    return text


def code_units(text: str) -> bytes:
    """UTF-16, big-endian so that the bytes sort as the code units do."""
    return text.encode("utf-16-be", "surrogatepass")


def member(owner: Value, key: Value, meter: Meter) -> Value:
    name = to_text(key, meter)
    if type(owner) is dict:
        return owner.get(name, UNDEFINED)
    if is_absent(owner):
        raise ScriptError(f"cannot read {name[:60]!r} of {to_text(owner, meter)}")
    if type(owner) is str and not owner.isascii():
        return _member_by_code_unit(owner, name, meter)
    if type(owner) is list or type(owner) is str:
        if name == "length":
            return len(owner)
        if _INDEX.fullmatch(name) and int(name) < len(owner):
            return owner[int(name)]
    return UNDEFINED


def _member_by_code_unit(text: str, name: str, meter: Meter) -> Value:
    units = code_units(to_text(text, meter))
    if name == "length":
        return len(units) // 2
    unit = units[2 * int(name) : 2 * int(name) + 2] if _INDEX.fullmatch(name) else b""
    meter.irregular = True  # it may be half of a surrogate pair
    return unit.decode("utf-16-be", "surrogatepass") or UNDEFINED


def set_member(owner: Value, name: str, value: Value, meter: Meter) -> None:
    if type(owner) is dict:
        owner[name] = value
    elif is_absent(owner):
        raise ScriptError(f"cannot write {name[:60]!r} of {to_text(owner, meter)}")
    elif type(owner) is list and _INDEX.fullmatch(name):
        _extend(owner, int(name), meter)
        owner[int(name) : int(name) + 1] = [value]
    elif type(owner) is list and name == "length":
        if type(value) is not int or value < 0:
            raise ScriptError("an array's length is a whole number, 0 or more")
        _extend(owner, value, meter)
        del owner[value:]


def _extend(array: list[Value], length: int, meter: Meter) -> None:
    if (gap := length - len(array)) > 0:
        meter.spend(gap)
        meter.irregular = True
        array.extend([UNDEFINED] * gap)


def copy(value: Value, depth: int, meter: Meter) -> Value:
    """A copy that shares nothing with `value`, to be placed `depth` levels down."""
    kind = type(value)
    if kind is str:
        meter.spend(len(value) // CHARACTERS_PER_STEP)
    elif kind is dict or kind is list:
        if depth >= ctx_depth_max:
            raise ScriptError(f"a value is nested more than {ctx_depth_max} levels deep")
        meter.spend(len(value))
        if kind is list:
            return [copy(item, depth + 1, meter) for item in value]
        meter.spend(sum(map(len, value)) // CHARACTERS_PER_STEP)
        return {key: copy(item, depth + 1, meter) for key, item in value.items()}
    elif value is UNDEFINED or (kind is float and (value == 0 or not math.isfinite(value))):
        meter.irregular = True
    return value


def stored(value: Value) -> Value:
    """The value as JSON holds it."""
    kind = type(value)
    if kind is dict:
        return {stored(key): stored(item) for key, item in value.items() if item is not UNDEFINED}
    if kind is list:
        return [stored(item) for item in value]
    if kind is float:
        return (value or 0) if math.isfinite(value) else None
    if kind is str and not value.isascii():
        return code_units(value).decode("utf-16-be", "replace")
    return None if value is UNDEFINED else value
