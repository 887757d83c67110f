"""JavaScript's operators. `&&` and `||` are the compiler's, since they skip an operand."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable

from foldbox.processors.language.values import (
    SAFE,
    Meter,
    Value,
    bounded,
    code_units,
    is_absent,
    is_number,
    is_truthy,
    tidy,
    to_int32,
    to_number,
    to_primitive,
    to_text,
    wrap,
)

Binary = Callable[[Value, Value, Meter], Value]


def add(a: Value, b: Value, meter: Meter) -> Value:
    if type(a) is int and type(b) is int and abs(a) + abs(b) <= SAFE:
        return a + b
    a, b = to_primitive(a, meter), to_primitive(b, meter)
    if type(a) is not str and type(b) is not str:
        return tidy(to_number(a, meter) + to_number(b, meter))
    joined = bounded(to_text(a, meter) + to_text(b, meter))
    if meter.irregular and not joined.isascii():  # two halves of a surrogate pair may have met
        return code_units(joined).decode("utf-16-be", "surrogatepass")
    return joined


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _remainder(a: float, b: float) -> float:
    return math.fmod(a, b) if b and math.isfinite(a) else math.nan


def _arithmetic(compute: Callable[[float, float], float]) -> Binary:
    return lambda a, b, meter: tidy(compute(to_number(a, meter), to_number(b, meter)))


def _bitwise(compute: Callable[[int, int], int]) -> Binary:
    return lambda a, b, meter: wrap(compute(to_int32(a, meter), to_int32(b, meter)))


def _ordering(holds: Callable[[Value, Value], Value]) -> Binary:
    def compare(a: Value, b: Value, meter: Meter) -> Value:
        if type(a) is int and type(b) is int:
            return holds(a, b)
        a, b = to_primitive(a, meter), to_primitive(b, meter)
        if type(a) is str and type(b) is str:
            return holds(code_units(a), code_units(b))
        return holds(to_number(a, meter), to_number(b, meter))

    return compare


def strictly_equal(a: Value, b: Value, meter: Meter) -> bool:
    if type(a) is not type(b):
        return is_number(a) and is_number(b) and float(a) == float(b)
    if type(a) is dict or type(a) is list:
        return a is b
    return bool(to_primitive(a, meter) == b)


def loosely_equal(a: Value, b: Value, meter: Meter) -> bool:
    if type(a) is type(b) or (type(a) in (dict, list) and type(b) in (dict, list)):
        return strictly_equal(a, b, meter)
    if is_absent(a) or is_absent(b):
        return is_absent(a) and is_absent(b)
    a, b = to_primitive(a, meter), to_primitive(b, meter)
    if type(a) is str and type(b) is str:
        return a == b
    return to_number(a, meter) == to_number(b, meter)


BINARY: dict[str, Binary] = {
    "+": add,
    "-": _arithmetic(operator.sub),
    "*": _arithmetic(operator.mul),
    "/": _arithmetic(_divide),
    "%": _arithmetic(_remainder),
    "&": _bitwise(operator.and_),
    "^": _bitwise(operator.xor),
    "|": _bitwise(operator.or_),
    "<<": _bitwise(lambda a, b: a << b % 32),
    ">>": _bitwise(lambda a, b: a >> b % 32),
    "<": _ordering(operator.lt),
    ">": _ordering(operator.gt),
    "<=": _ordering(operator.le),
    ">=": _ordering(operator.ge),
    "===": strictly_equal,
    "==": loosely_equal,
    "!==": lambda a, b, meter: not strictly_equal(a, b, meter),
    "!=": lambda a, b, meter: not loosely_equal(a, b, meter),
}

UNARY: dict[str, Callable[[Value, Meter], Value]] = {
    "+": lambda a, meter: tidy(to_number(a, meter)),
    "-": lambda a, meter: tidy(-to_number(a, meter)),
    "~": lambda a, meter: ~to_int32(a, meter),
    "!": lambda a, meter: not is_truthy(a),
}
