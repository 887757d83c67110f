"""`foldbox demo`."""

import signal
import tempfile
from pathlib import Path
from typing import Annotated

import typer


def demo(
    serve: Annotated[
        bool, typer.Option("--serve", help="Then keep the worker and its console open.")
    ] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The worker's port; 0 takes a free one.")
    ] = 0,
) -> None:
    """Follow one order through all five tables, and a crash.

    It runs a real worker on a temporary folder, which is deleted at the end.
    """
    from foldbox.cli.story import scenes
    from foldbox.cli.story.worker import Worker
    from foldbox.client.clients import connect

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the worker goes too
    with (
        tempfile.TemporaryDirectory(prefix="foldbox-demo-") as folder,
        Worker(Path(folder), port) as worker,
        connect(worker.url) as db,
    ):
        print(f"One order, {scenes.ORDER}, on a worker at {worker.url}")
        scenes.tell(db, worker)
        if not serve:
            print("\nTo look around in the console afterwards: foldbox demo --serve")
            return
        print(f"\nThe console is at {worker.url}/ until Ctrl-C. From another terminal, try:")
        print(f"  foldbox get machines {scenes.ORDER} --from {worker.url}", flush=True)
        worker.wait()
