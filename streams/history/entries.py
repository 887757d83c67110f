"""What history tells of one command.

- A user's command is shown as it was sent. Of the engine's own only a summary is: a service may
  echo a secret in its answer to a call, and a message may quote another key's data.
- The bytes of what could not be read are for admins, among the dead letters.
- A late retry of a command from before an erasure is shown without its content.
"""

from typing import Any, Final

import msgspec

from foldbox.processors import requests
from foldbox.processors.step import View
from foldbox.schemas.base import Command, Internal, op_of
from foldbox.schemas.calls import CallAnswer
from foldbox.schemas.codec import Unreadable, decode_item, encode
from foldbox.schemas.history import HistoryEntry, Replay
from foldbox.schemas.machines import ChildLaunch, MachineSignal
from foldbox.schemas.names import number
from foldbox.schemas.system import Skipped
from foldbox.schemas.values import Json
from foldbox.streams.history.index import Place

_LABELS: Final = ("op", "key", "id", "actor")


def logged(
    view: View, place: Place, command: Command | Unreadable, skipped: str | None, again: bool
) -> HistoryEntry:
    """`again` says that an earlier command of the same record has this key and id."""
    if isinstance(command, Unreadable):
        entry = bare(view, place, "unreadable")
        entry.id, entry.verdict = command.id, _parked(command.error.code)
        return entry
    entry = _of_command(view, place, command)
    if skipped:
        entry.verdict = _parked(skipped)
    elif verdict := requests.recorded(view, command, entry.position, place.time, again):
        entry.verdict = msgspec.json.decode(verdict)
    if entry.verdict and entry.verdict.get("code") == "erased":
        entry.command = {}
    return entry


def replayed(view: View, place: Place, replay: Replay) -> HistoryEntry:
    command = decode_item(bytes(replay.command))
    assert isinstance(command, Command)
    entry = _of_command(view, place, command)
    entry.verdict = {"outcome": replay.outcome, "replayed": True}
    return entry


def bare(view: View, place: Place, op: str) -> HistoryEntry:
    return HistoryEntry(
        f"{view.partition}:{place.offset}", place.time, op, None, None, {}, None, []
    )


def _of_command(view: View, place: Place, command: Command) -> HistoryEntry:
    entry = bare(view, place, op_of(type(command)))
    entry.actor, entry.id = command.actor, command.id
    if isinstance(command, Internal):
        entry.command = _summary(command)
    else:
        fields: dict[str, Any] = msgspec.json.decode(encode(command))
        entry.command = {name: value for name, value in fields.items() if name not in _LABELS}
    return entry


def _summary(command: Internal) -> dict[str, Json]:
    match command:
        case CallAnswer(failure=None):
            return {"failed": False}
        case CallAnswer(failure=failure) if failure:
            return {"failed": True, "status": failure.status}
        case ChildLaunch():
            return {"graph": command.graph, "version": command.version}
        case MachineSignal():
            return {"trigger": command.trigger}
    return {}


def has_skips(view: View, offset: int) -> bool:
    return bool(view.shared.scan(Skipped, f"{number(offset)} ", limit=1))


def skipped(view: View, place: Place) -> str | None:
    """The code with which it was parked. A record with an unknown schema is parked as one item."""
    for item in {place.item, 0}:
        prefix = f"{number(place.offset)} {number(item)} "
        for _, row in view.shared.scan(Skipped, prefix, limit=10):
            if not row.unprompted and (item == place.item or row.code == "unknown_schema"):
                return row.code
    return None


def _parked(code: str) -> dict[str, Json]:
    return {"outcome": "rejected", "code": code, "parked": True}
