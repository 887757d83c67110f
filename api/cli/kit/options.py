"""The options that several commands take, and opening the store that they name."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Final, Literal

import typer

from foldbox.cli.kit.exits import fail
from foldbox.schemas.errors import StoreError

if TYPE_CHECKING:
    from foldbox.client.clients import Client

RETRY_SECONDS: Final = 10.0


def _target(flag: str) -> object:
    return typer.Option(
        f"--{flag}",
        metavar="TARGET",
        envvar=[f"FOLDBOX_{flag.upper()}", "FOLDBOX_TARGET"],
        show_envvar=False,
        help="A folder, or the http(s):// address of any worker.  [env var: FOLDBOX_TARGET]",
    )


To = Annotated[str, _target("to")]
From = Annotated[str, _target("from")]
TableName = Annotated[
    Literal["boxes", "sets", "records", "logs", "machines"],
    typer.Argument(metavar="TABLE", help="boxes, sets, records, logs or machines."),
]
Token = Annotated[
    str | None,
    typer.Option("--token", metavar="TOKEN", envvar="FOLDBOX_TOKEN", help="The worker's token."),
]
App = Annotated[
    list[str] | None,
    typer.Option(
        "--app",
        metavar="MODULE",
        envvar="FOLDBOX_APP",
        help="A module that registers your own ops and actions. May be repeated.",
    ),
]
Retry = Annotated[
    float,
    typer.Option(
        "--retry-seconds",
        metavar="SECONDS",
        min=0,
        envvar="FOLDBOX_RETRY_SECONDS",
        help="How long to keep trying a worker that does not answer.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON Lines, even on a terminal.")]


def load_app(modules: Iterable[str] | None) -> None:
    """Import users' modules, from the current folder too, as `python -m` would."""
    for module in modules or ():
        if module.endswith(".py") or not all(map(str.isidentifier, module.split("."))):
            fail(f"--app takes a module's name, such as shop.actions, not {module!r}")
        if "" not in sys.path:
            sys.path.insert(0, "")
        try:
            importlib.import_module(module)
        except ImportError as error:
            fail(f"--app {module}: {error}")


def open_client(
    target: str,
    token: str | None = None,
    app: Iterable[str] | None = None,
    retry_seconds: float = RETRY_SECONDS,
    *,
    create: bool = False,
) -> Client:
    """Unless told to `create` it, a missing folder is a typing mistake, not an empty store.

    Nor do its machines then make calls: looking at a folder must not charge anyone.
    """
    from foldbox.client.clients import connect
    from foldbox.client.targets import check_target, is_url
    from foldbox.streams.calls.settings import Calls

    try:
        check_target(target)
    except StoreError as error:
        fail(str(error))
    if not (create or is_url(target)):
        from foldbox.streams.folder import is_store

        if not is_store(Path(target).expanduser()):
            fail(f"there is no store in {target}; `foldbox apply` or `foldbox serve` makes one")
    load_app(app)
    calls = None if create or is_url(target) else Calls(concurrency=0)
    return connect(target, calls=calls, token=token, retry_seconds=retry_seconds)
