"""`foldbox graph`: work on a graph's source file, with no store."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foldbox.cli.kit.exits import Exit, fail
from foldbox.schemas.limits import source_bytes_max

if TYPE_CHECKING:
    from foldbox.processors.language import Checked

app = typer.Typer(help="Check and draw state machine graphs.", no_args_is_help=True)


@app.command()
def check(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Graphs' source files.")],
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
) -> None:
    """Report every error and warning, with its line and column."""
    failed = False
    for file in files:
        program, diagnostics = _load(file)
        if program is None or (strict and diagnostics):
            failed = True
        else:
            count = len(program.states)
            typer.echo(f"{file}: ok, {count} state{'s' * (count != 1)}")
    if failed:
        raise typer.Exit(Exit.REFUSED)


@app.command()
def draw(file: Annotated[Path, typer.Argument(help="A graph's source file.")]) -> None:
    """Print the graph as a Mermaid state diagram."""
    from foldbox.processors.language import mermaid, outline

    program, _ = _load(file)
    if program is None:
        raise typer.Exit(Exit.REFUSED)
    typer.echo(mermaid(outline(program)), nl=False)


def _load(file: Path) -> Checked:
    """Check a file, and tell standard error of whatever is found."""
    from foldbox.processors import language

    try:
        with file.open(encoding="utf-8") as text:
            checked = language.check(text.read(source_bytes_max + 2))
    except UnicodeDecodeError:
        fail(f"{file} is not UTF-8 text; save it as that")
    for found in checked.diagnostics:
        place = f"{file}:{found.line}:{found.column}"
        typer.echo(f"{place}: {found.severity}: {found.message}\n{found.excerpt()}", err=True)
    return checked
