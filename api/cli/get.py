"""`foldbox get`: what keys hold."""

from typing import Annotated, Any

import typer

from foldbox.cli.kit import options, output


def get(
    table: options.TableName,
    keys: Annotated[list[str], typer.Argument(metavar="KEY...", help="The keys to read.")],
    source: options.From,
    token: options.Token = None,
    app: options.App = None,
    retry_seconds: options.Retry = options.RETRY_SECONDS,
    json: options.AsJson = False,
) -> None:
    """Show what keys hold in a table.

    In a pipe: one JSON line for each key, with all pages joined, or null if it holds nothing.
    """
    with options.open_client(source, token, app, retry_seconds) as db:
        for key in keys:
            state = db.get(table, key)
            if output.wants_json(json):
                output.write_json(state)
            else:
                _draw(key, state)


def _draw(key: str, state: dict[str, Any] | None) -> None:
    fields = {name: value for name, value in (state or {}).items() if name != "next"}
    match fields:
        case {"members": members}:
            output.table(["member"], ([output.as_json(member)] for member in members), key)
        case {"entities": entities}:
            output.table(["entity", "attributes"], entities.items(), key)
        case _ if fields:
            output.table(["field", "value"], fields.items(), key)
        case _:
            print(output.printable(key), "holds nothing")
