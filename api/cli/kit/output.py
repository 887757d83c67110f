"""Tables on a terminal, and JSON Lines in a pipe. Users' text is never markup or an escape."""

from __future__ import annotations

import contextlib
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, Final

import msgspec

if TYPE_CHECKING:
    from rich.console import Console

# Control characters, and the marks that make a terminal reorder the text around them.
_UNSAFE: Final = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LINES_PER_WRITE: Final = 100


def printable(text: str) -> str:
    """Text with nothing that a terminal would obey. JSON stays valid, and means the same."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def cell(value: object) -> str:
    """Text as it is, and any other value as JSON."""
    return printable(value if isinstance(value, str) else as_json(value))


def clipped(text: str, chars_max: int = 120) -> str:
    return text if len(text) <= chars_max else f"{text[: chars_max - 3]}..."


def moment(unix_ms: int) -> str:
    """A time in UTC, to the millisecond."""
    return f"{time.strftime('%Y-%m-%d %H:%M:%S', time.gmtime(unix_ms // 1000))}.{unix_ms % 1000:03}"


def as_json(value: object) -> str:
    return printable(msgspec.json.format(msgspec.json.encode(value), indent=0).decode())


def wants_json(asked: bool = False) -> bool:
    return asked or not sys.stdout.isatty()


def note(message: str) -> None:
    """Tell the person, on standard error."""
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr)


def write_lines(lines: Sequence[bytes]) -> None:
    """Write JSON that is already encoded, one value a line."""
    if sys.stdout.isatty():
        print(*(printable(line.decode()) for line in lines), sep="\n", flush=True)
    elif lines:
        rest = b"\n".join(lines) + b"\n"
        while rest:  # under PYTHONUNBUFFERED a write may be partial
            rest = rest[sys.stdout.buffer.write(rest) :]
        sys.stdout.buffer.flush()


def write_json(value: object) -> None:
    write_lines([msgspec.json.encode(value)])


def write_all(values: Iterable[object]) -> None:
    """Many lines to a write, so not for values that come slowly."""
    lines = map(msgspec.json.encode, values)
    while chunk := list(islice(lines, _LINES_PER_WRITE)):
        write_lines(chunk)


def console(*, stderr: bool = False) -> Console:
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    from rich import box
    from rich.table import Table

    if title:
        console().print(printable(title), style="bold")
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, header_style="dim")
    for column in columns:
        grid.add_column(printable(column), overflow="fold")
    for row in rows:
        grid.add_row(*map(cell, row))
    console().print(grid)


def show(
    rows: Iterable[Mapping[str, Any]], columns: Sequence[str] = (), *, json: bool = False
) -> None:
    """Whole rows as JSON Lines, or on a terminal a table of `columns` (by default, all)."""
    if wants_json(json):
        write_all(rows)
    elif found := list(rows):
        columns = columns or list({name: None for row in found for name in row})
        table(columns, ([row.get(name, "") for name in columns] for row in found))
    else:
        note("(nothing)")


@contextlib.contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """A bar on standard error, if that is a terminal. Call what it gives with each amount done."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich import progress as bars

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn() if total else bars.TimeElapsedColumn(),
        console=console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:
        task = bar.add_task(printable(label), total=total)
        yield lambda amount: bar.advance(task, amount)
