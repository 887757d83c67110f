"""`foldbox trim`: drop old commands."""

from typing import TYPE_CHECKING, Annotated

import typer

from foldbox.cli.kit import options, output, stores
from foldbox.cli.kit.exits import Exit, fail

if TYPE_CHECKING:
    from foldbox.streams.tools.sites import Address


@stores.named
def trim(
    store: "Address",
    keep: Annotated[
        int,
        typer.Option(
            parser=stores.milliseconds,
            metavar="AGE",
            help="Keep the commands that are newer than this, such as 30d, 12h or 0.",
        ),
    ],
    app: options.App = None,
    json: options.AsJson = False,
) -> None:
    """Drop old commands from the log for good. The tables stay as they are.

    On Kafka, workers may be running. A folder in use is trimmed by `serve --keep-commands`.
    """
    from foldbox.streams.tools.trim import trim_store

    options.load_app(app)
    done = stores.run(trim_store(store, keep, output.progress))
    rows = [{"partition": it.partition, "dropped": it.dropped, "start": it.start} for it in done]
    output.show(rows, json=json)
    if held := [each for each in done if each.erasing]:
        fail(
            f"partition {held[0].partition} was left alone, as the key {held[0].erasing[0]!r} is "
            "still being erased. A running worker soon finishes that; then trim again.",
            Exit.REFUSED,
        )
