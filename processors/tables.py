"""Importing a module registers its folds and readers. A new table adds its module here."""

from foldbox.processors import (
    boxes,
    dead_letters,
    keys,
    logs,
    machines,
    mail,
    memos,
    records,
    retention,
    sets,
)

__all__ = [
    "boxes",
    "dead_letters",
    "keys",
    "logs",
    "machines",
    "mail",
    "memos",
    "records",
    "retention",
    "sets",
]
