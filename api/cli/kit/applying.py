"""Sending a file's items, and telling what became of them."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Final

import msgspec

from foldbox.cli.kit import output
from foldbox.cli.kit.command_files import Item
from foldbox.client.session import Session
from foldbox.handles.base import finish
from foldbox.schemas import codec, limits, results
from foldbox.schemas.base import Command
from foldbox.schemas.codec import Unreadable
from foldbox.schemas.errors import Rejected

_SHOWN_MAX: Final = 40


class _Gist(msgspec.Struct, gc=False):
    outcome: str


_gist = msgspec.json.Decoder(_Gist).decode


class Report:
    """Every result as a JSON line, or on a terminal a table of the first ones and a count."""

    def __init__(self, as_json: bool) -> None:
        self.outcomes: Counter[str] = Counter()
        self.failures = 0
        self._as_json = as_json
        self._shown: list[dict[str, Any]] = []

    def add(self, lines: Sequence[int], answers: list[bytes]) -> None:
        outcomes = [_gist(answer).outcome for answer in answers]
        self.outcomes.update(outcomes)
        for index, outcome in enumerate(outcomes):
            if outcome in ("rejected", "conflict"):
                answers[index] = self._failed(lines[index], answers[index])
        if self._as_json:
            output.write_lines(answers)
        else:
            for line, answer in zip(lines[: _SHOWN_MAX - len(self._shown)], answers, strict=False):
                self._shown.append(msgspec.json.decode(answer) | {"line": line})

    def finish(self) -> None:
        if self._shown:
            output.table(["line", "key", "outcome", "details"], map(_row, self._shown))
        if self.outcomes.total() > len(self._shown) > 0:
            output.note(f"These are the first {_SHOWN_MAX}; --json or a pipe gives every result.")
        if self.failures or not self._as_json:
            counts = (f"{count:,} {outcome}" for outcome, count in self.outcomes.most_common())
            output.note(", ".join(counts) or "There were no commands.")

    def _failed(self, line: int, answer: bytes) -> bytes:
        result = msgspec.json.decode(answer) | {"line": line}
        if "message" in result:
            result["message"] = f"line {line}: {result['message']}"
        self.failures += 1
        if self.failures <= _SHOWN_MAX:
            output.note(output.printable(result.get("message", f"line {line}: conflict")))
        return codec.encode(result)


def _row(result: dict[str, Any]) -> list[object]:
    usual = ("line", "key", "outcome", "id", "position", "time", "message")
    details = {name: value for name, value in result.items() if name not in usual}
    return [result["line"], result["key"] or "", result["outcome"], details or ""]


def send(session: Session, batches: Iterable[list[Item]], run: str, report: Report) -> None:
    """A command with no `id` gets one from `run` and its place, the same at each attempt."""
    for batch in batches:
        lines: list[int] = []
        read: list[Command | Unreadable] = []
        for line, content in batch:
            read += (found := _read(content))
            lines += [line] * len(found)
        for place, each in enumerate(read, report.outcomes.total() + 1):
            if isinstance(each, Command) and each.id is None:
                each.id = f"{run}-{place}"
        commands = [each for each in read if isinstance(each, Command)]
        answers = iter(finish(session.submit(commands)) if commands else ())
        report.add(
            lines, [_refuse(e) if isinstance(e, Unreadable) else next(answers) for e in read]
        )


def _read(content: str | Rejected) -> Sequence[Command | Unreadable]:
    if isinstance(content, Rejected):
        return [Unreadable(b"", content)]
    try:
        data = content.encode()
    except UnicodeError:
        return _read(Rejected("bad_request", "this is not UTF-8 text; save the file as UTF-8"))
    if len(data) > limits.command_bytes_max:  # indentation does not count
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            data = msgspec.json.format(data, indent=-1)
    return codec.decode_request(data)


def _refuse(item: Unreadable) -> bytes:
    return results.refused(item.error, item.key, item.id)
