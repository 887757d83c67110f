"""`foldbox history`: why a key is as it is."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from foldbox.cli.kit import options, output

if TYPE_CHECKING:
    from foldbox.client.clients import Client
    from foldbox.schemas.history import HistoryEntry, Move

_TERMINAL_ENTRIES = 50
_COLUMNS = ("time (UTC)", "position", "actor", "command", "result")
_NOTICES = {
    "erased": "The key was erased at {position}; nothing from before that is shown.",
    "trimmed": "Since a trim or import the log starts at {position}; older commands are gone.",
}


def history(
    key: Annotated[str, typer.Argument(help="The key to explain.")],
    source: options.From,
    limit: Annotated[
        int | None,
        typer.Option(
            min=1, help=f"How many entries. A terminal gets {_TERMINAL_ENTRIES}, a pipe all."
        ),
    ] = None,
    token: options.Token = None,
    app: options.App = None,
    retry_seconds: options.Retry = options.RETRY_SECONDS,
    json: options.AsJson = False,
) -> None:
    """List a key's commands and its machine's moves, newest first.

    In a pipe: one JSON object a line.
    """
    with options.open_client(source, token, app, retry_seconds) as db:
        _wait_for_index(db, key)
        entries = db.history(key)
        if output.wants_json(json):
            output.write_all(islice(entries, limit))
            return
        shown = list(islice(entries, limit or _TERMINAL_ENTRIES))
        _print(shown)
        if next(entries, None):
            output.note("There is more; raise --limit to see it.")


def _wait_for_index(db: Client, key: str) -> None:
    from foldbox.schemas.history import History

    query, done = History(key=key, limit=1), 0
    if indexing := db.read(query).indexing:
        with output.progress("Indexing the log", indexing.total) as advance:
            while indexing:
                advance(indexing.done - done)
                done, indexing = indexing.done, db.read(query).indexing


def _print(entries: list[HistoryEntry]) -> None:
    if rows := [_row(entry) for entry in entries if entry.op not in _NOTICES]:
        output.table(_COLUMNS, rows)
    else:
        output.note("(nothing)")
    for entry in entries:
        if notice := _NOTICES.get(entry.op):
            output.note(notice.format(position=entry.position))


def _row(entry: HistoryEntry) -> tuple[str, ...]:
    verdict = entry.verdict or {}
    words = [str(verdict[name]) for name in ("outcome", "code") if name in verdict]
    words += [name for name in ("parked", "replayed") if verdict.get(name)]
    fields = output.clipped(output.as_json(entry.command)) if entry.command else ""
    result = ", ".join([*words, *map(_move, entry.moves)])
    return (
        output.moment(entry.time),
        entry.position,
        entry.actor or "",
        f"{entry.op} {fields}",
        result,
    )


def _move(move: Move) -> str:
    path = move.target if move.source in (None, move.target) else f"{move.source} -> {move.target}"
    cause = f" on {move.trigger}" if move.trigger else ""
    return path + cause + ("" if move.status == "active" else f" ({move.status})")
