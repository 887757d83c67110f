"""The machine language: source text in, a `Program` of closures out. Nothing reaches `eval`."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from foldbox.processors.language.checker import Finding, findings
from foldbox.processors.language.drawing import mermaid, outline
from foldbox.processors.language.program import Program
from foldbox.processors.language.syntax import Malformed, State
from foldbox.schemas.language import Diagnostic
from foldbox.schemas.limits import diagnostics_max, source_bytes_max

__all__ = ["Checked", "Program", "check", "mermaid", "normalised", "outline", "position"]

_EXCERPT_CHARACTERS = 160
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Checked(NamedTuple):
    """There is a program unless one of the diagnostics is an error."""

    program: Program | None
    diagnostics: list[Diagnostic]


@lru_cache(maxsize=512)
def check(source: str) -> Checked:
    """Parse, check and compile. The result is shared between callers."""
    source = normalised(source)
    try:
        states = _parse(source)
    except Malformed as error:
        return Checked(None, [_locate(source, Finding("error", error.at, str(error)))])
    found = sorted(islice(findings(states), diagnostics_max))
    refused = any(finding.severity == "error" for finding in found)
    program = None if refused else Program(source, states)
    return Checked(program, [_locate(source, finding) for finding in found])


def normalised(source: str) -> str:
    """The same text whichever editor saved it."""
    return source.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def position(source: str, at: int) -> tuple[int, int]:
    """The line and column of an offset."""
    return source.count("\n", 0, at) + 1, at - source.rfind("\n", 0, at)


def _locate(source: str, finding: Finding) -> Diagnostic:
    line, column = position(source, finding.at)
    margin = max(0, column - _EXCERPT_CHARACTERS * 3 // 4)
    start = finding.at - (column - 1) + margin
    excerpt = source[start : start + _EXCERPT_CHARACTERS].partition("\n")[0]
    excerpt = _CONTROL.sub("\ufffd", excerpt)  # it will be printed to a terminal
    return Diagnostic(finding.severity, finding.message[:300], line, column, excerpt, margin)


def _parse(source: str) -> list[State]:
    # Imported here: lark is slow to load, and most processes never see a graph.
    from foldbox.processors.language.parser import parse

    if len(source.encode(errors="replace")) > source_bytes_max:
        raise Malformed(0, f"the graph is larger than {source_bytes_max} bytes")
    return parse(source)
