"""`foldbox graph`: check, draw and define a graph from its source file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foldbox.cli.kit import options, output
from foldbox.cli.kit.exits import Exit, fail
from foldbox.schemas.limits import source_bytes_max

if TYPE_CHECKING:
    from foldbox.processors.language import Checked

app = typer.Typer(help="Check, draw and define state machine graphs.", no_args_is_help=True)


@app.command()
def check(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Graphs' source files.")],
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
) -> None:
    """Report every error and warning, with its line and column."""
    failed = False
    for file in files:
        program, diagnostics = _check(file, _read(file))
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

    program, _ = _check(file, _read(file))
    if program is None:
        raise typer.Exit(Exit.REFUSED)
    typer.echo(mermaid(outline(program)), nl=False)


@app.command()
def define(
    file: Annotated[Path, typer.Argument(help="A graph's source file.")],
    target: options.To,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="By default the file's, without its suffix."),
    ] = None,
    token: options.Token = None,
    modules: options.App = None,
    retry_seconds: options.Retry = options.RETRY_SECONDS,
    json: options.AsJson = False,
) -> None:
    """Make the file a graph's current version. Running machines keep theirs."""
    source = _read(file)
    program, _ = _check(file, source)
    if program is None:
        raise typer.Exit(Exit.REFUSED)
    with options.open_client(target, token, modules, retry_seconds, create=True) as db:
        result = db.graph(file.stem if name is None else name).define(source)
    output.show([result], ["key", "version", "outcome"], json=json)


def _read(file: Path) -> str:
    """The same text however the file was saved, so that it keeps its version."""
    try:
        with file.open(encoding="utf-8-sig") as text:
            return text.read(source_bytes_max + 1)
    except UnicodeDecodeError:
        fail(f"{file} is not UTF-8 text; save it as that")


def _check(file: Path, source: str) -> Checked:
    """Tell standard error of whatever is found."""
    from foldbox.processors import language

    checked = language.check(source)
    for found in checked.diagnostics:
        place = f"{file}:{found.line}:{found.column}"
        typer.echo(f"{place}: {found.severity}: {found.message}\n{found.excerpt()}", err=True)
    return checked
