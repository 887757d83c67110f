"""`foldbox watch`: keys' states as they change."""

from typing import Annotated

import typer

from foldbox.cli.kit import options, output
from foldbox.cli.kit.exits import fail


def watch(
    table: options.TableName,
    source: options.From,
    key: Annotated[str | None, typer.Argument(metavar="[KEY]", help="By default, all.")] = None,
    prefix: Annotated[str, typer.Option(help="Only the keys that start with this.")] = "",
    initial: Annotated[bool, typer.Option(help="Begin with what the keys hold now.")] = True,
    after: Annotated[
        str | None, typer.Option(metavar="CURSOR", help="Resume from an earlier change's cursor.")
    ] = None,
    token: options.Token = None,
    app: options.App = None,
    retry_seconds: options.Retry = options.RETRY_SECONDS,
    json: options.AsJson = False,
) -> None:
    """Follow a key, or keys with a prefix, until Ctrl-C.

    In a pipe: one JSON line for each change, with its table, key, value and cursor.
    """
    if key is not None and prefix:
        fail("give either a KEY or --prefix, not both")
    with options.open_client(source, token, app, retry_seconds) as db:
        for change in db.watch(table, key, prefix=prefix, initial=initial, after=after):
            if output.wants_json(json):
                output.write_json(change)
            else:
                print(output.cell(change.key), output.cell(change.value), sep="  ", flush=True)
