"""Every table's handles, and the commands that span the tables."""

from collections.abc import Iterable
from typing import Any, Final

from foldbox.client.arguments import AnyCommand, many_commands
from foldbox.handles.base import Draft, Mode, command
from foldbox.handles.boxes import Boxes
from foldbox.handles.logs import Logs
from foldbox.handles.machines import Machines
from foldbox.handles.records import Records
from foldbox.handles.sets import Sets
from foldbox.schemas.base import Command
from foldbox.schemas.keys import Atomic, Erase


class Tables(Boxes[Mode], Sets[Mode], Records[Mode], Logs[Mode], Machines[Mode]):
    @command
    def atomic(self, key: str, commands: Iterable[AnyCommand], *, id: str | None = None) -> Atomic:
        """Run drafts or dicts under one key, in order, all or nothing."""
        # Checking the command encodes it, which turns the drafts in it into dicts.
        inner: list[Any] = [
            each if isinstance(each, Command) else dict(each) for each in many_commands(commands)
        ]
        return Atomic(inner, key=key, id=id)

    @command
    def erase(self, key: str, *, id: str | None = None) -> Erase:
        """Remove all that the key holds, in every table."""
        return Erase(key=key, id=id)


draft: Final = Tables[Draft](None)
"""Builds commands without sending them, for `batch`, `atomic` and `Publisher`."""
