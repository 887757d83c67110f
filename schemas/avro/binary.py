"""Avro's binary encoding, as functions from bytes and an offset to a value and the next offset.

A call to fastavro costs more than all the rest of a small command's decoding, hence these.

Damage raises `LookupError`, and a string that is not UTF-8 raises `UnicodeError`. Every field and
every array item must take at least one byte. No length or count is believed before its bytes are
seen, so the work is bounded by the input.
"""

import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, TypeAlias

from msgspec import UNSET

Decode: TypeAlias = Callable[[bytes, int], tuple[Any, int]]

# What a byte is worth in each place of a long: a look-up beats the arithmetic. The tenth place has
# room for the 64th bit alone, so any other byte there is not found.
_FIRST_PLACE: Final = [(byte & 0x7F) >> 1 for byte in range(256)]
_LATER_PLACES: Final = (
    *([(byte & 0x7F) << shift for byte in range(256)] for shift in range(6, 62, 7)),
    [0, 1 << 62],
)
# The size or the index that a byte spells by itself, if any. Most take only one.
_SMALL: Final = tuple(None if byte & 0x81 else byte >> 1 for byte in range(256))


def null(data: bytes, at: int) -> tuple[None, int]:
    return None, at


def boolean(data: bytes, at: int) -> tuple[bool, int]:
    return data[at] != 0, at + 1


def long(data: bytes, at: int) -> tuple[int, int]:
    """Seven bits a byte, lowest first. The lowest bit of all is the sign."""
    first = data[at]
    number = _FIRST_PLACE[first]
    if first > 0x7F:
        for worth in _LATER_PLACES:
            at += 1
            byte = data[at]
            number += worth[byte]
            if byte < 0x80:
                break
    return ~number if first & 1 else number, at + 1


def sized(data: bytes, at: int) -> tuple[bytes, int]:
    size, at = long(data, at)
    if not at <= (end := at + size) <= len(data):
        raise IndexError
    return data[at:end], end


def string(data: bytes, at: int) -> tuple[str, int]:
    size = _SMALL[data[at]]
    if size is not None and (end := at + 1 + size) <= len(data):
        return data[at + 1 : end].decode(), end
    found, end = sized(data, at)
    return found.decode(), end


def fixed(size: int) -> Decode:
    def decode(data: bytes, at: int) -> tuple[bytes, int]:
        if not at <= (end := at + size) <= len(data):
            raise IndexError
        return data[at:end], end

    return decode


def real(layout: str) -> Decode:
    unpack, size = struct.Struct(layout).unpack_from, struct.calcsize(layout)

    def decode(data: bytes, at: int) -> tuple[float, int]:
        if at + size > len(data):
            raise IndexError
        return unpack(data, at)[0], at + size

    return decode


def enum(symbols: Sequence[str]) -> Decode:
    return then(long, dict(enumerate(symbols)).__getitem__)


class Union:
    def __init__(self, branches: Sequence[Decode]) -> None:
        self._by_index = dict(enumerate(branches))  # a list would take a negative index
        self.by_byte = [None if index is None else self._by_index.get(index) for index in _SMALL]
        """The branch that a first byte names by itself. A caller may go straight to it."""

    def __call__(self, data: bytes, at: int) -> tuple[Any, int]:
        if branch := self.by_byte[data[at]]:
            return branch(data, at + 1)
        index, at = long(data, at)
        return self._by_index[index](data, at)


_NO_SHORTCUTS: Final = Union([]).by_byte


def _shortcuts(decode: Decode) -> Sequence[Decode | None]:
    return decode.by_byte if isinstance(decode, Union) else _NO_SHORTCUTS


def array(item: Decode) -> Decode:
    def decode(data: bytes, at: int) -> tuple[list[Any], int]:
        items: list[Any] = []
        while True:
            count, at = long(data, at)
            if not count:
                return items, at
            if count < 0:  # the block's size in bytes follows, for readers that skip
                count, at = -count, long(data, at)[1]
            while count:
                value, at = item(data, at)
                items.append(value)
                count -= 1

    return decode


def mapping(item: Decode) -> Decode:
    shortcuts = _shortcuts(item)

    def entry(data: bytes, at: int) -> tuple[tuple[str, Any], int]:
        name, at = string(data, at)
        branch = shortcuts[data[at]]  # at least the map's end follows
        value, at = branch(data, at + 1) if branch else item(data, at)
        return (name, value), at

    return then(array(entry), dict)


def record(fields: Mapping[str, Decode], preset: dict[str, Any]) -> Decode:
    """A dict of `preset` and then the fields, less those that are read as `UNSET`."""
    plan = [(name, field, _shortcuts(field)) for name, field in fields.items()]
    all_null = preset | dict.fromkeys(fields)

    def decode(data: bytes, at: int) -> tuple[dict[str, Any], int]:
        found = all_null.copy()
        for name, field, shortcuts in plan:
            branch = shortcuts[data[at]]
            if branch is null:
                at += 1
                continue
            value, at = branch(data, at + 1) if branch else field(data, at)
            if value is UNSET:
                del found[name]
            else:
                found[name] = value
        return found, at

    return decode


def then(first: Decode, convert: Callable[[Any], Any]) -> Decode:
    def decode(data: bytes, at: int) -> tuple[Any, int]:
        found, at = first(data, at)
        return convert(found), at

    return decode
