"""`foldbox apply`: send a file of commands."""

import contextlib
import io
import os
import secrets
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Final, cast

import typer

from foldbox.cli.kit import options, output
from foldbox.cli.kit.exits import Exit, fail
from foldbox.schemas.errors import FoldboxError

_BLOCK_BYTES: Final = 1 << 18
_RUN_CHARS_MAX: Final = 200


def apply(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="JSON Lines or a JSON array; - is standard input."),
    ],
    target: options.To,
    run: Annotated[
        str | None,
        typer.Option(
            "--run",
            metavar="NAME",
            help="Names this run. Under the same name, the same file applies nothing twice.",
        ),
    ] = None,
    token: options.Token = None,
    app: options.App = None,
    retry_seconds: options.Retry = options.RETRY_SECONDS,
    json: options.AsJson = False,
) -> None:
    """Send a file of commands, and give their results in order.

    A bad command is named by its line, the others still apply, and the exit code is 1.
    """
    from foldbox.cli.kit import applying, command_files
    from foldbox.handles.base import session_of

    run = run or secrets.token_hex(6)
    if len(run) > _RUN_CHARS_MAX or not run.isprintable():
        fail(f"--run takes printable text of at most {_RUN_CHARS_MAX} characters")
    report = applying.Report(output.wants_json(json))
    with (
        _open(file) as stream,
        options.open_client(target, token, app, retry_seconds, create=True) as db,
    ):
        try:
            with output.progress("Applying", os.fstat(stream.fileno()).st_size or None) as advance:
                batches = command_files.items(_blocks(stream, advance))
                applying.send(session_of(db), batches, run, report)
        except (FoldboxError, KeyboardInterrupt, OSError):
            output.note(
                f"Stopped after {report.outcomes.total():,} results. To finish, and apply nothing "
                f"twice, repeat the command with --run {run}"
            )
            raise
    report.finish()
    if report.failures:
        raise typer.Exit(Exit.REFUSED)


def _open(file: Path) -> contextlib.AbstractContextManager[io.BufferedReader]:
    if str(file) == "-":
        return contextlib.nullcontext(cast(io.BufferedReader, sys.stdin.buffer))
    return file.open("rb")


def _blocks(stream: io.BufferedReader, advance: Callable[[int], None]) -> Iterator[bytes]:
    """Takes what is there, so that a slow pipe gets each result without waiting for more."""
    while block := stream.read1(_BLOCK_BYTES):
        yield block
        advance(len(block))
