"""Cuts a file of commands into items as it is read, holding little more than one item at a time.

- A file that starts with `[`, or whose first line ends by opening a bracket, is cut at brackets:
  an array, or indented objects one after another. Any other file is cut at line ends.
- A bad line spoils no other. Where brackets or quotes do not pair up, nobody can tell where the
  next command starts, so reading stops there.
"""

import codecs
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Final, NamedTuple

from foldbox.schemas import limits
from foldbox.schemas.errors import Rejected

ITEM_CHARS_MAX: Final = 4 * limits.command_bytes_max  # leaves room for indentation

_STRING: Final = r'"(?:[^"\\\n]++|\\.)*+"'
_GAP: Final = re.compile(r"[\s,]*+")
_UP_TO_BRACKET: Final = re.compile(rf'(?:[^"\[\]{{}}]++|{_STRING})*+([\[\]{{}}])')
_SCALAR: Final = re.compile(rf'(?:{_STRING}|[^"\n][^,\]\n]*+)(?=[\s,\]])')


class Item(NamedTuple):
    line: int
    content: str | Rejected
    """What should be JSON, or the reason why there is none."""


def items(blocks: Iterable[bytes]) -> Iterator[list[Item]]:
    """For each block, the items that it completes."""
    texts, head = _decode(blocks), ""
    for text in texts:
        head += text
        if "\n" in head.lstrip() or len(head) > ITEM_CHARS_MAX:
            break
    first_line = head.lstrip().partition("\n")[0].rstrip()
    if "\0" in first_line[:8]:
        cause = "this file is not UTF-8 text; if it is UTF-16, save it as UTF-8"
        return iter([[Item(1, Rejected("bad_request", cause))]])
    bracketed = first_line.startswith("[") or first_line.endswith(("{", "["))
    return (_cut_at_brackets if bracketed else _cut_at_lines)(itertools.chain([head], texts))


def _decode(blocks: Iterable[bytes]) -> Iterator[str]:
    """Bytes that are not UTF-8 stay in the text, to spoil only the command that holds them."""
    utf8 = codecs.getincrementaldecoder("utf-8-sig")("surrogateescape")
    decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
    yield from map(decoder.decode, blocks)
    yield decoder.decode(b"", final=True) + "\n"


def _cut_at_lines(texts: Iterable[str]) -> Iterator[list[Item]]:
    number, rest = 1, ""
    for text in texts:
        *lines, rest = (rest + text).split("\n")
        rest = rest[: ITEM_CHARS_MAX + 1]
        yield [
            Item(place, line if len(line) <= ITEM_CHARS_MAX else _too_large())
            for place, line in enumerate(lines, number)
            if line.strip() or len(line) > ITEM_CHARS_MAX
        ]
        number += len(lines)


def _too_large() -> Rejected:
    return Rejected("too_large", f"a command may have at most {limits.command_bytes_max:,} bytes")


def _cut_at_brackets(texts: Iterable[str]) -> Iterator[list[Item]]:
    line, text, array_line = 1, "", None
    for more in texts:
        text, start, found = text + more, 0, []
        while True:
            gap = _GAP.match(text, start)
            assert gap
            line, start = line + gap[0].count("\n"), gap.end()
            if text.startswith("]" if array_line else "[", start):
                array_line, start = None if array_line else line, start + 1
            elif end := _end_of_value(text, start):
                found.append(Item(line, text[start:end]))
                line, start = line + text.count("\n", start, end), end
            else:
                break
        yield found
        if len(text := text[start:]) > ITEM_CHARS_MAX:
            break
    if text:
        cause = "this command has a quote or bracket that is never closed, or is far too large"
        yield [Item(line, Rejected("bad_request", f"{cause}; nothing after it was read"))]
    elif array_line:
        cause = "this array is never closed, so the file may have been cut short"
        yield [Item(array_line, Rejected("bad_request", cause))]


def _end_of_value(text: str, start: int) -> int | None:
    """None if the value does not end within `text`."""
    if not text.startswith(("{", "["), start):
        scalar = _SCALAR.match(text, start)
        return scalar.end() if scalar else None
    closers: list[str] = []
    while found := _UP_TO_BRACKET.match(text, start):
        bracket, start = found[1], found.end()
        if bracket in "{[":
            closers.append("}" if bracket == "{" else "]")
        elif bracket != closers.pop():
            return None
        elif not closers:
            return start
    return None
