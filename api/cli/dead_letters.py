"""`foldbox dead-letters`: the commands that could not be read, or that met a bug."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foldbox.cli.kit import options, output
from foldbox.cli.kit.exits import Exit, fail
from foldbox.schemas.limits import parked_bytes_max

if TYPE_CHECKING:
    from foldbox.client.result import Result

app = typer.Typer(
    help="List, show, replay and drop the commands that were parked.", no_args_is_help=True
)

Ids = Annotated[list[str], typer.Argument(metavar="ID...", help="Letters' ids, from `list`.")]


@app.command("list")
def list_(
    source: options.From,
    key: Annotated[str | None, typer.Option(help="Only the letters that name this key.")] = None,
    token: options.Token = None,
    modules: options.App = None,
    retry_seconds: options.Retry = options.RETRY_SECONDS,
    json: options.AsJson = False,
) -> None:
    """List the dead letters. In a pipe: one JSON object a line, with the letter's content."""
    with options.open_client(source, token, modules, retry_seconds) as db:
        if output.wants_json(json):
            for letter in db.dead_letters(key):
                output.write_json(letter)
            return
        output.show(
            {
                "id": letter.id,
                "time (UTC)": output.moment(letter.time),
                "key": letter.key or "",
                "bytes": f"{letter.size:,}{'' if letter.whole else ' (cut)'}",
                "cause": output.clipped(letter.message),
            }
            for letter in db.dead_letters(key)
        )


@app.command()
def show(
    id: Annotated[str, typer.Argument(help="A letter's id, from `list`.")],
    source: options.From,
    token: options.Token = None,
    modules: options.App = None,
    retry_seconds: options.Retry = options.RETRY_SECONDS,
) -> None:
    """Print a letter's bytes, ready to be corrected, and on standard error why it was parked."""
    with options.open_client(source, token, modules, retry_seconds) as db:
        letter = db.dead_letter(id)
    if letter is None:
        fail(f"there is no dead letter {id}; `foldbox dead-letters list` shows them", Exit.REFUSED)
    data = letter.data or (letter.text or "").encode()
    when = output.moment(letter.time)
    output.note(f"Parked at {letter.position}, {when} UTC: {letter.message} ({letter.code})")
    if not letter.whole:
        output.note(f"Only the first {len(data):,} of its {letter.size:,} bytes were kept.")
    if sys.stdout.isatty():
        print(*map(output.printable, data.decode(errors="backslashreplace").split("\n")), sep="\n")
    else:
        sys.stdout.buffer.write(data)


@app.command()
def replay(
    ids: Ids,
    target: options.To,
    corrected: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="JSON to fold in the letter's place; - is standard input."
        ),
    ] = None,
    token: options.Token = None,
    modules: options.App = None,
    retry_seconds: options.Retry = options.RETRY_SECONDS,
    json: options.AsJson = False,
) -> None:
    """Fold letters again. Each applies once, and one that fails stays parked."""
    from foldbox.schemas.dead_letters import DeadLetterReplay

    if corrected and len(ids) > 1:
        fail("--corrected takes the place of one letter, so give one id")
    text = _read(corrected) if corrected else None
    with options.open_client(target, token, modules, retry_seconds) as db:
        _report(db.batch(DeadLetterReplay(text, key=id) for id in ids), "replayed", json)


@app.command()
def drop(
    ids: Ids,
    target: options.To,
    token: options.Token = None,
    modules: options.App = None,
    retry_seconds: options.Retry = options.RETRY_SECONDS,
    json: options.AsJson = False,
) -> None:
    """Forget letters for good."""
    from foldbox.schemas.dead_letters import DeadLetterDrop

    with options.open_client(target, token, modules, retry_seconds) as db:
        _report(db.batch(DeadLetterDrop(key=id) for id in ids), "dropped", json)


def _read(path: Path) -> str:
    with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
        data = file.read(parked_bytes_max + 1)
    if not data.strip():
        fail(f"{path} is empty; to be rid of a letter, drop it")
    if len(data) > parked_bytes_max:
        fail(f"{path} is over {parked_bytes_max:,} bytes; use `foldbox apply`, and drop the letter")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        fail(f"{path} is not UTF-8 text; save it as that")


def _report(results: list[Result], done: str, json: bool) -> None:
    for result in results:
        if output.wants_json(json):
            output.write_json(result)
        else:
            print(output.printable(f"{result.key}: {_outcome(result, done)}"))
    if not all(result.ok for result in results):
        raise typer.Exit(Exit.REFUSED)


def _outcome(result: Result, done: str) -> str:
    if not result.ok:
        return f"still parked: {result.message} ({result.code})"
    if result.outcome == "no_change":
        return "not parked, so nothing was done"
    if result.get("forwarded"):
        return "sent on to its key; if it fails there, it is listed again"
    return done
