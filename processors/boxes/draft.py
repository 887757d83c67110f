"""What ops mean: changes applied one after another to a value.

A change creates the dicts above it, and the set or counter that it acts on. One that meets a value
of another type has no effect. It is listed as a misfit until that place is stored or erased.
"""

from collections.abc import Iterable
from typing import Any, Final

from msgspec.structs import replace

from foldbox.processors.boxes import custom
from foldbox.processors.boxes.events import Entry
from foldbox.processors.boxes.ops import Change, Path
from foldbox.schemas.boxes import Folded, Kind, Misfit
from foldbox.schemas.errors import Rejected
from foldbox.schemas.names import ordered
from foldbox.schemas.values import Json, normal, same

_ROOT: Final = ""


class _Fields(dict[str, Any]):
    """A dict that the draft has copied, and so may change."""


class _Members(dict[str, Json]):
    """A set, by its elements' places in JSON order."""


class _DoesNotFit(Rejected):
    def __init__(self, path: Path, kind: str, found: Json) -> None:
        place = f"the field `{'.'.join(path)}`" if path else "the box"
        super().__init__("wrong_kind", f"{place} holds {_describe(found)}, which is no {kind}")
        self.path = path


class Draft:
    """A value being folded. It never changes the values that it is given."""

    def __init__(self, start: Folded | None = None) -> None:
        start = start or Folded(None)
        self._top = _Fields() if start.value is None else _Fields({_ROOT: start.value})
        self._misfits: dict[Path, Misfit] = {}
        self._misfits_within: dict[Path, set[Path]] = {}  # may still list some that are cleared
        for misfit in start.conflicts:
            self._note(misfit)

    def play(self, entries: Iterable[Entry]) -> "Draft":
        for entry in entries:
            self.apply(entry.parsed.changes, entry.event.versions)
        return self

    def apply(
        self,
        changes: Iterable[Change],
        versions: dict[str, int] | None = None,
        refuse: tuple[str, ...] = (),
    ) -> None:
        """Failures whose codes are in `refuse` are raised, and the draft is then of no use."""
        for change in changes:
            try:
                self._change(change, versions or {})
            except Rejected as error:
                if error.code in refuse:
                    raise
                path = error.path if isinstance(error, _DoesNotFit) else change.path
                self._note(Misfit(list(path), error.code, error.message))

    @property
    def is_empty(self) -> bool:
        return not self._top.get(_ROOT)

    def folded(self) -> Folded:
        misfits = [replace(self._misfits[path], path=list(path)) for path in sorted(self._misfits)]
        return Folded(_plain(self._top.get(_ROOT)), misfits)

    def _change(self, change: Change, versions: dict[str, int]) -> None:
        verb, path, value = change.verb, change.path, change.value
        holder, name = self._top, _ROOT
        for depth, field in enumerate(path):
            holder, name = _dict_at(holder, name, path[:depth]), field
        if verb == "add":
            _set_at(holder, name, path)[ordered(value)] = value
        elif verb == "del":
            _set_at(holder, name, path).pop(ordered(value), None)
        elif verb == "open":
            (_set_at if value == "set" else _dict_at)(holder, name, path)
        elif verb == "inc":
            if type(total := holder.get(name, 0)) is not int:
                raise _DoesNotFit(path, "counter", total)
            holder[name] = total + value
        elif verb == "call":
            present = [_plain(holder[name])] if name in holder else []
            holder[name] = custom.call(value, versions[value[0]], *present)
            if not path and holder[name] is None:  # as it would be after a snapshot
                del holder[name]
        elif verb == "store":
            holder[name] = value
            self._clear_misfits(path)
        elif verb == "erase" or (name in holder and _same(holder[name], value)):
            holder.pop(name, None)
            self._clear_misfits(path)

    def _note(self, misfit: Misfit) -> None:
        """Of several at one place keep the least: marks do not show which came last."""
        path = tuple(misfit.path)
        if path not in self._misfits or misfit.message < self._misfits[path].message:
            self._misfits[path] = misfit
            for depth in range(len(path) + 1):
                self._misfits_within.setdefault(path[:depth], set()).add(path)

    def _clear_misfits(self, path: Path) -> None:
        for place in self._misfits_within.pop(path, ()):
            self._misfits.pop(place, None)


def shown(value: Json, kind: Kind | None) -> Json:
    """A box that has a kind and no changes yet reads as empty."""
    return {"set": [], "dict": {}, "counter": 0}[kind] if value is None and kind else value


def check_kind(kind: Kind | None, needed: Kind | None) -> Kind | None:
    """The kind of a box after ops that need a certain one."""
    if kind and needed and kind != needed:
        raise Rejected("wrong_kind", f"this box is a {kind}, and these ops are for a {needed}")
    return kind or needed


def _dict_at(holder: _Fields, name: str, path: Path) -> _Fields:
    found = holder.get(name, {})
    if type(found) is dict:
        found = holder[name] = _Fields(found)
    if type(found) is not _Fields:
        raise _DoesNotFit(path, "dict", found)
    return found


def _set_at(holder: _Fields, name: str, path: Path) -> _Members:
    found = holder.get(name, [])
    if type(found) is list:
        found = holder[name] = _Members((ordered(element), element) for element in found)
    if type(found) is not _Members:
        raise _DoesNotFit(path, "set", found)
    return found


def _plain(node: Any) -> Json:
    """A copy, as JSON."""
    if type(node) is _Members:
        return [normal(node[name]) for name in sorted(node)]
    if type(node) is _Fields:
        return {name: _plain(node[name]) for name in sorted(node)}
    return normal(node)


def _same(node: Any, value: Json) -> bool:
    """It stops at the first difference, so a large field costs no more than `value` does."""
    if type(node) is _Members:
        return type(value) is list and len(node) == len(value) and same(_plain(node), value)
    if type(node) is _Fields:
        alike = type(value) is dict and node.keys() == value.keys()
        return alike and all(_same(node[name], value[name]) for name in value)
    return same(node, value)


def _describe(node: Any) -> str:
    if isinstance(node, list | _Members):
        return "a list"
    if isinstance(node, dict):
        return "an object"
    names = {str: "text", int: "a number", float: "a fraction", bool: "a boolean"}
    return names.get(type(node), "null")
