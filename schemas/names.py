"""Rows' names: readable text that sorts as the things it names.

A name is parts joined by single spaces. Inside a part, `!`, the space and every character below
it are written as `!` and two hex digits. So a space sorts below anything in a part, and names
sort part by part, each by code point.
"""

import hashlib
import re
import string
import struct

from murmurhash2 import murmurhash2

from foldbox.schemas import limits
from foldbox.schemas.values import Json

_TOP = "\U0010ffff"  # two in a row are the upper bound of a scan, so a part keeps them apart
_UNPRINTABLE = {chr(code): f"!{code:02x}" for code in range(ord(" "))} | {_TOP: f"{_TOP}."}
_ESCAPED = re.compile("!([0-9a-f]{2})")
_CLOSE = "!!"  # below every character and every escape, so that a prefix sorts first
_LENGTHS = " " + string.ascii_lowercase
_KAFKA_SEED = 0x9747B28C


def part(text: str) -> str:
    """Any text as one part of a name."""
    if " " in text or "!" in text:  # `translate` is far slower
        text = text.replace("!", "!21").replace(" ", "!20")
    if not text.isprintable():
        for character, escape in _UNPRINTABLE.items():
            text = text.replace(character, escape)
    return text


def text_of(name_part: str) -> str:
    """The inverse of `part`."""
    return _ESCAPED.sub(lambda escape: chr(int(escape[1], 16)), name_part.replace(f"{_TOP}.", _TOP))


def number(value: int) -> str:
    """A number from 0 up as a part: a letter for its length, then its digits. 42 is `b42`."""
    digits = str(value)
    return _LENGTHS[len(digits)] + digits


def ordered(value: Json) -> str:
    """A JSON value as a part. Equal values, such as `1` and `1.0`, give the same text.

    The order is numbers, false, null, true, objects, arrays, strings. Arrays compare item by item,
    and objects as their sorted pairs.
    """
    return f"~{part(value)}" if type(value) is str else _nested(value)


def clipped(name_part: str) -> str:
    """Bound a part's length. Long parts that begin alike then sort by digest."""
    if len(name_part) <= limits.name_part_chars_max:
        return name_part
    digest = hashlib.blake2b(name_part.encode(), digest_size=16).hexdigest()
    return name_part[: limits.name_part_chars_max] + digest


def partition_of(key: str, partitions: int) -> int:
    """Where a key lives: the same choice as Kafka's Java client makes."""
    if partitions == 1:  # hashing lets go of the interpreter, which is slow among threads
        return 0
    hashed: int = murmurhash2(key.encode(), _KAFKA_SEED)
    return (hashed & 0x7FFFFFFF) % partitions


def _nested(value: Json) -> str:
    if isinstance(value, str):
        return f"~{part(value)}{_CLOSE}"
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return _numeric(value)
    if isinstance(value, dict):
        pairs = "".join(_nested(name) + _nested(value[name]) for name in sorted(value))
        return f"{{{pairs}{_CLOSE}"
    return f"|{''.join(map(_nested, value))}{_CLOSE}"


def _numeric(value: float) -> str:
    """The nearest double's bits in sort order, then how far a large integer lies from it."""
    nearest = float(value) or 0.0  # also turns -0.0 into 0.0
    (bits,) = struct.unpack(">Q", struct.pack(">d", nearest))
    bits ^= 0xFFFF_FFFF_FFFF_FFFF if nearest < 0 else 1 << 63
    rest = value - int(nearest) if isinstance(value, int) else 0
    return f"#{bits:016x}{rest + 0x800:03x}"
