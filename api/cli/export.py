"""`foldbox export`: the whole store as one file."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import typer

from foldbox.cli.kit import options, output, stores
from foldbox.cli.kit.exits import fail

if TYPE_CHECKING:
    from foldbox.streams.tools.backup import Summary
    from foldbox.streams.tools.sites import Address


@stores.named
def export(
    store: "Address",
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Or - for standard output.")],
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
    app: options.App = None,
) -> None:
    """Write the whole store to a file, as one consistent cut. Workers may be running.

    It is the backup, and with `foldbox import` the way to move a store.
    """
    piped = str(file) == "-"
    if piped and sys.stdout.isatty():
        fail("standard output is a terminal; name a file, or use a pipe")
    if not piped and file.exists() and not (force and file.is_file()):
        fail(f"{file} exists" + ("; --force replaces it" if file.is_file() else ", and is no file"))
    if not file.parent.is_dir():
        fail(f"there is no folder {file.parent}")
    options.load_app(app)
    with contextlib.nullcontext(sys.stdout.buffer) if piped else _whole_or_not(file) as opened:
        summary = stores.run(_export(store, opened))
        opened.flush()
    for lack in summary.missing:
        output.note(f"missing: {lack}")
    output.note(f"exported {summary.rows:,} rows from {store}")
    if not piped and output.wants_json():
        output.write_json(summary)


async def _export(store: "Address", file: IO[bytes]) -> "Summary":
    from foldbox.streams.tools import backup
    from foldbox.streams.tools.sites import open_site

    async with open_site(store) as site:
        return await backup.export(site, file, output.progress)


@contextlib.contextmanager
def _whole_or_not(path: Path) -> Iterator[IO[bytes]]:
    """A file that only its owner can read, and that gets its name once it is all on the disk."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name[:100]}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
