"""`foldbox keys`: which keys hold something."""

from typing import Annotated

import typer

from foldbox.cli.kit import options, output


def keys(
    table: options.TableName,
    source: options.From,
    prefix: Annotated[str, typer.Option(help="Only the keys that start with this.")] = "",
    token: options.Token = None,
    app: options.App = None,
    retry_seconds: options.Retry = options.RETRY_SECONDS,
    json: options.AsJson = False,
) -> None:
    """List the keys that hold something in a table.

    In a pipe: one JSON string a line.
    """
    with options.open_client(source, token, app, retry_seconds) as db:
        found = db.keys(table, prefix)
        if output.wants_json(json):
            output.write_all(found)
        else:
            for key in found:
                print(output.printable(key))
