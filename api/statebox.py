"""`Statebox`: a box as an immutable value, with no store behind it."""

import contextlib
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from operator import attrgetter
from typing import Any, Final, Generic, Self, TypeVar, overload

import msgspec
from msgspec.structs import replace

from foldbox.processors.boxes import custom, history
from foldbox.processors.boxes.draft import Draft, check_kind, shown
from foldbox.processors.boxes.events import Entry, check_size, entries_of
from foldbox.processors.boxes.history import BEGINNING, History
from foldbox.processors.boxes.ops import copied
from foldbox.processors.boxes.ties import Ties
from foldbox.schemas import values
from foldbox.schemas.base import Id
from foldbox.schemas.boxes import BoxEvent, Folded, Kind, Misfit, Replica
from foldbox.schemas.errors import Rejected
from foldbox.schemas.names import ordered
from foldbox.schemas.values import INT_MAX, INT_MIN, Json

V = TypeVar("V")

_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_FORM_DEPTH: Final = 8  # the form wraps a value in a few more levels than an op does
_FAILURES: Final = ("wrong_kind", "op_failed")
_stamp: Final = attrgetter("stamp")


class Statebox(Generic[V]):
    """A set, dict or counter that replicas edit apart and then merge.

    Its value is that of each distinct event, applied once, in timestamp order. Where truncation
    has made that unknowable, `merge` raises `Rejected` with the code `too_late`.
    """

    # So that `modify` need not copy the past, a box shares `_added` with the box it came from, of
    # which it sees the first `_count`, and takes over that box's draft and its ties.
    __slots__ = (
        "_added",
        "_count",
        "_drafts",
        "_kind",
        "_last_modified",
        "_newest",
        "_past",
        "_ties",
    )

    def __init__(self, past: History) -> None:
        """Use `new` or `from_json`."""
        if not isinstance(past, History):
            raise TypeError("make a Statebox with `Statebox.new(value)` or `Statebox.from_json`")
        self._past, self._kind, self._last_modified = past, past.kind, past.last_modified
        stamps = [part[-1].stamp for part in (past.marks, past.queue) if part]
        self._newest = max(stamps, default=past.base.through if past.base else "")
        self._added: list[Entry] = []
        self._count = 0
        self._drafts: list[Draft] = []
        self._ties: list[Ties] = []

    @overload
    @staticmethod
    def new(value: int, *, at: int | None = None) -> "Statebox[int]": ...
    @overload
    @staticmethod
    def new(value: Mapping[str, Json], *, at: int | None = None) -> "Statebox[dict[str, Json]]": ...
    @overload
    @staticmethod
    def new(value: Iterable[Json], *, at: int | None = None) -> "Statebox[list[Json]]": ...
    @overload
    @staticmethod
    def new(value: None = None, *, at: int | None = None) -> "Statebox[Json]": ...
    @staticmethod
    def new(value: Any = None, *, at: int | None = None) -> "Statebox[Any]":
        """A counter, dict or set whose starting value comes before every event.

        With no value, the first op decides the kind. `at` is only its first `last_modified`.
        """
        at = Statebox.timestamp() if at is None else _whole("at", at, INT_MIN)
        if value is None:
            return Statebox(History(None, at))
        start = entries_of(BoxEvent(BEGINNING, copied([_starting_op(value)])))
        check_size(start)
        return Statebox(History(start[0].parsed.kind, at, marks=start))

    @staticmethod
    def from_values(
        items: Iterable["Statebox[Json] | Mapping[str, Json]"],
    ) -> "Statebox[dict[str, Json]]":
        """Merge boxes and bare dicts. A bare dict is stamped now, so its fields win."""
        empty = Statebox.new({})
        boxes = (
            item if isinstance(item, Statebox) else empty.modify(["merge", dict(item)])
            for item in items
        )
        return empty.merge(*boxes)

    @property
    def value(self) -> V:
        """A copy, so changing it does nothing to the box. A set is a list in JSON order."""
        value: V = shown(self._folded().value, self._kind)
        return value

    @property
    def conflicts(self) -> list[Misfit]:
        """The places where, after a merge, an op meets a value that it does not suit."""
        return self._folded().conflicts

    @property
    def kind(self) -> Kind | None:
        return self._kind

    @property
    def last_modified(self) -> int:
        return self._last_modified

    @property
    def queue(self) -> list[tuple[int, list[Json]]]:
        """The `(timestamp, ops)` of the events that have not been truncated, oldest first."""
        return [(each.event.at, values.normal(each.event.ops)) for each in self._history().queue]

    @property
    def is_empty(self) -> bool:
        draft = self._take_draft()
        is_empty = draft.is_empty
        self._drafts[:] = [draft]
        return is_empty

    def modify(self, *ops: Sequence[Json], at: int | None = None, id: str | None = None) -> Self:
        """The box after one more event. `at` may not be earlier than `last_modified`.

        Events with the same `at`, ops and `id` are one event. Increments and your own ops get a
        random `id` unless given one, so that equal ones from two replicas both count.
        """
        at = max(self._last_modified + 1, self.timestamp()) if at is None else at
        if _whole("at", at, INT_MIN + 1) < self._last_modified:
            cause = f"`at` is {at}, and the box was last modified at {self._last_modified}"
            raise Rejected("invalid_timestamp", cause)
        entries = _entries(copied(ops), at, id)
        if len(entries) == 1 and (quick := self._without_replay(entries[0], at)):
            return quick
        kind = None
        for entry in entries:
            kind = check_kind(kind, entry.parsed.kind)
        at = max([at, *(entry.event.at for entry in entries)])
        event = History(kind, at, queue=sorted(entries, key=_stamp))
        box = type(self)(history.merge([self._history(), event]))
        for misfit in box.conflicts:
            if misfit not in self.conflicts:
                raise Rejected(misfit.code, misfit.message)
        return box

    def merge(self, *others: "Statebox[Any]") -> Self:
        """The box that has the events of all. Order, grouping and repeats make no difference."""
        if not others:
            return self
        return type(self)(history.merge([self._history(), *(box._history() for box in others)]))

    def truncate(self, n: int) -> Self:
        """Keep the newest `n` events in the queue, and of the rest only what can still matter."""
        return self._same_value(history.truncate(self._history(), _whole("n", n, 0)))

    def expire(self, age_ms: int) -> Self:
        """Truncate the events that are over `age_ms` older than `last_modified`."""
        cutoff = self._last_modified - _whole("age_ms", age_ms, INT_MIN)
        return self.truncate(sum(entry.event.at >= cutoff for entry in self._history().queue))

    def to_json(self) -> str:
        return msgspec.json.encode(history.dump(self._history())).decode()

    def to_dict(self, *, partial: bool = False) -> dict[str, Json]:
        """The `box` of a `box.merge`. If `partial`, it omits what was read from the stored box."""
        form = history.dump(self._history(), partial=partial)
        fields: dict[str, Json] = msgspec.json.decode(msgspec.json.encode(form))
        return fields

    @staticmethod
    def from_json(form: str | bytes | Mapping[str, Json] | Replica) -> "Statebox[Json]":
        """The inverse of `to_json` and `to_dict`."""
        try:
            text = form if isinstance(form, str | bytes) else msgspec.json.encode(form)
            replica = msgspec.json.decode(_without_bom(text), type=Replica)
        except (msgspec.DecodeError, UnicodeError, RecursionError, TypeError) as error:
            raise Rejected("bad_request", f"this is not a serialised Statebox: {error}") from None
        values.check(replica if isinstance(form, str | bytes) else form, -_FORM_DEPTH)
        if replica.partial:
            raise Rejected("bad_request", "a partial replica can only be sent to `box.merge`")
        past = history.load(replica)
        for entry in past.entries():
            if entry.parsed.opaque:
                custom.pin(entry, custom.imported())
        return Statebox(past)

    @staticmethod
    def apply_op(op: Sequence[Json], value: Json) -> Json:
        """The result of an op, or a list of ops, on a bare value."""
        draft = Draft(Folded(copied(value)))
        for entry in _entries(copied([op]), 0, None):
            draft.apply(entry.parsed.changes, entry.event.versions, _FAILURES)
        return draft.folded().value

    @staticmethod
    def timestamp(moment: datetime | None = None) -> int:
        """Unix time in whole milliseconds, rounded down. By default, the present."""
        if moment is None:
            return time.time_ns() // 1_000_000
        return (moment.astimezone(UTC) - _EPOCH) // timedelta(milliseconds=1)

    @staticmethod
    def entropy() -> str:
        """An id that no other replica will choose."""
        return secrets.token_urlsafe(12)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Statebox) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash(self.to_json())

    def __reduce__(self) -> tuple[Any, ...]:
        return Statebox.from_json, (self.to_json(),)

    def __repr__(self) -> str:
        return f"<Statebox {self.value!r} at {self._last_modified}>"

    def _history(self) -> History:
        queue = sorted([*self._past.queue, *self._added[: self._count]], key=_stamp)
        return replace(self._past, kind=self._kind, last_modified=self._last_modified, queue=queue)

    def _take_draft(self) -> Draft:
        try:
            return self._drafts.pop()  # one step, so two threads never get the same draft
        except IndexError:
            return self._history().draft()

    def _folded(self) -> Folded:
        draft = self._take_draft()
        folded = draft.folded()
        self._drafts[:] = [draft]
        return folded

    def _same_value(self, past: History) -> Self:
        box = type(self)(past)
        box._drafts.append(self._take_draft())
        if self._ties:
            box._ties.append(self._take_ties())
        return box

    def _without_replay(self, entry: Entry, at: int) -> Self | None:
        """The box after an event that comes last, or may as well. None for any other."""
        is_last, base = entry.stamp > self._newest, self._past.base
        if not entry.event.at == at == self._last_modified:
            return self._then(entry, at) if is_last else None
        ties = self._take_ties()
        if is_last or (ties.may_follow(entry) and not (base and entry.stamp <= base.through)):
            try:
                box = self._then(entry, at)
            except Rejected:
                if is_last:
                    raise
                return None  # out of its turn, a misfit is refused only if it is a new one
            ties.add(entry)
            box._ties.append(ties)
            return box
        return None

    def _take_ties(self) -> Ties:
        with contextlib.suppress(IndexError):
            return self._ties.pop()
        added = (self._added[index] for index in reversed(range(self._count)))
        return Ties(
            entry
            for newest_first in (added, reversed(self._past.queue), reversed(self._past.marks))
            for entry in takewhile(lambda each: each.event.at == self._last_modified, newest_first)
        )

    def _then(self, entry: Entry, at: int) -> Self:
        box = type(self)(self._past)
        box._kind = check_kind(self._kind, entry.parsed.kind)
        draft = self._take_draft()
        draft.apply(entry.parsed.changes, entry.event.versions, _FAILURES)
        added, count = self._added, self._count
        if len(added) == count:
            added.append(entry)
        box._added = added if added[count] is entry else [*added[:count], entry]
        box._count, box._drafts, box._newest = count + 1, [draft], max(self._newest, entry.stamp)
        box._last_modified = max(at, entry.event.at)
        return box


def _entries(ops: list[Json], at: int, id: str | None) -> list[Entry]:
    if id is not None:
        try:
            msgspec.convert(copied(id), Id)
        except msgspec.ValidationError as error:
            raise Rejected("bad_request", f"`id` is not valid: {error}") from None
    entries = entries_of(BoxEvent(at, ops, id))
    if id is None and any(map(_needs_id, entries)):
        entries = entries_of(BoxEvent(at, ops, Statebox.entropy()))
    check_size(entries)
    for entry in entries:
        if entry.parsed.opaque:
            custom.pin(entry, custom.imported())
    return entries


def _needs_id(entry: Entry) -> bool:
    changes = entry.parsed.changes
    return not entry.parsed.keyed and any(change.verb in ("inc", "call") for change in changes)


def _starting_op(value: Any) -> list[Json]:
    if isinstance(value, Mapping):
        return ["merge", dict(value)]
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return ["union", sorted(copied(list(value)), key=ordered)]
    if type(value) is int:
        return ["inc", value, 0, BEGINNING, "start"]
    raise Rejected("bad_request", f"a box starts as a set, a dict or a whole number, not {value!r}")


def _without_bom(text: str | bytes) -> str:
    return (text if isinstance(text, str) else text.decode()).removeprefix("\ufeff")


def _whole(name: str, number: int, lowest: int) -> int:
    if type(number) is not int or not lowest <= number <= INT_MAX:
        wanted = "a whole number" + (" from 0 up" if lowest == 0 else " of milliseconds")
        raise Rejected("bad_request", f"`{name}` must be {wanted}, not {number!r}")
    return number
