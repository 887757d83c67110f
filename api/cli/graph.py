"""`foldbox graph`: work on a graph's source file, with no store."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from foldbox.processors import language
from foldbox.schemas.limits import source_bytes_max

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
    raise typer.Exit(int(failed))


@app.command()
def draw(file: Annotated[Path, typer.Argument(help="A graph's source file.")]) -> None:
    """Print the graph as a Mermaid state diagram."""
    program, _ = _load(file)
    if program is None:
        raise typer.Exit(1)
    typer.echo(language.mermaid(language.outline(program)), nl=False)


def _load(file: Path) -> language.Checked:
    """Check a file, and tell standard error of whatever is found."""
    try:
        with file.open(encoding="utf-8") as text:
            checked = language.check(text.read(source_bytes_max + 2))
    except (OSError, UnicodeDecodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "save this file as UTF-8"
        typer.echo(f"{file}: error: {reason}", err=True)
        return language.Checked(None, [])
    for found in checked.diagnostics:
        place = f"{file}:{found.line}:{found.column}"
        typer.echo(f"{place}: {found.severity}: {found.message}\n{found.excerpt()}", err=True)
    return checked
