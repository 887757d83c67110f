"""`foldbox import`: a new store from an export."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from foldbox.cli.kit import output, stores
from foldbox.cli.kit.exits import fail

if TYPE_CHECKING:
    from foldbox.streams.tools.sites import Address


@stores.named
def import_(
    store: "Address",
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Or - for standard input.")],
    partitions: stores.Partitions = None,
    replicas: stores.Replicas = None,
) -> None:
    """Fill a new folder or namespace from an export. Start its workers afterwards.

    The whole file is checked first. If an import is interrupted, run it again.
    """
    from foldbox.streams.tools import backup
    from foldbox.streams.tools.archive import BadExport

    if not store.cluster and (partitions or 1) > 1:
        fail("a folder is one partition; --partitions needs --brokers")
    piped = str(file) == "-"
    with contextlib.nullcontext(sys.stdin.buffer) if piped else file.open("rb") as opened:
        work = backup.import_(
            opened,
            store,
            size=None if piped else file.stat().st_size or None,
            partitions=partitions,
            replicas=replicas,
            meter=output.progress,
        )
        try:
            summary = stores.run(work)
        except BadExport as error:
            fail(f"{'the input' if piped else file} was refused, and nothing was written: {error}")
    for lack in summary.missing:
        output.note(f"missing from the export: {lack}")
    output.note(f"imported {summary.rows:,} rows into {store}")
    if output.wants_json():
        output.write_json(summary)
