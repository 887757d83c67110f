"""The `foldbox` command.

Each module here is the command of that name: a function named like the module, or a Typer `app`
with subcommands. (`import_.py` is `foldbox import`.) Only the one that runs is imported, but
`--help` imports them all, so they import the engine, aiohttp and rich inside their functions.
What they share is in `kit`.
"""

import importlib
import pkgutil
import sys
from typing import Annotated, Final

import typer

from foldbox.cli.kit.exits import reporting

_FIRST: Final = ("demo", "serve", "apply", "get", "keys", "watch", "history")


def main() -> None:
    with reporting():
        build(sys.argv[1:])(prog_name="foldbox")


def build(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_foldbox)
    modules = _modules()
    for name in [name for name in arguments[:1] if name in modules] or modules:
        module = importlib.import_module(f"{__name__}.{modules[name]}")
        if isinstance(group := getattr(module, "app", None), typer.Typer):
            app.add_typer(group, name=name)
        else:
            # Inside Typer too, which would give a closed pipe the exit code of a rejection.
            app.command(name)(reporting()(getattr(module, modules[name])))
    return app


def _modules() -> dict[str, str]:
    """Each command's module, in the order of the help page."""
    found = {
        module.name.rstrip("_").replace("_", "-"): module.name
        for module in pkgutil.iter_modules(__path__)
        if not module.ispkg and not module.name.startswith("_")
    }
    return {name: found[name] for name in (*_FIRST, *found) if name in found}


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"foldbox {version('foldbox')}")
        raise typer.Exit


def _foldbox(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Fold commands, exactly once, into boxes, sets, records, logs and state machines.

    Start with `foldbox demo`. A TARGET is a folder, or the http(s):// address of any worker.
    """
