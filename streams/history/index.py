"""Where in the log each key's commands are.

The index is local to a worker, and can always be made again. It holds keys and places, never
contents, so it keeps nothing that an erasure or a trim has removed from the store.

Each pass over a batch writes one row for each key in it, named by the first of its places, and
the bookmark in the same write. So a pass that is cut short leaves nothing behind.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Final, NamedTuple

import msgspec

from foldbox.schemas import codec
from foldbox.schemas.base import Command
from foldbox.schemas.calls import CallAnswer
from foldbox.schemas.catalog import COMMANDS
from foldbox.schemas.codec import Unreadable
from foldbox.schemas.dead_letters import DeadLetterDrop, DeadLetterReplay
from foldbox.schemas.history import place_name
from foldbox.schemas.machines import ChildLaunch, MachineSignal
from foldbox.schemas.names import part
from foldbox.schemas.system import FORMAT, Deliver
from foldbox.streams.log import Batch
from foldbox.streams.store import Shelf

Decode = Callable[[bytes | None], Sequence[Command | Unreadable]]

_BOOKMARK: Final = " bookmark"  # no key begins with a space
_ROWS_PER_PAUSE: Final = 256
# A letter's id is no real key, and its corrected text is for admins alone.
_USERS: Final = {*COMMANDS.values()} - {DeadLetterReplay, DeadLetterDrop}
_TOLD: Final = {*_USERS, Unreadable, CallAnswer, ChildLaunch, MachineSignal}


class Place(NamedTuple):
    time: int
    """The partition's clock, which unlike a record's timestamp never goes back."""
    offset: int
    item: int


class Bookmark(msgspec.Struct):
    format: int = FORMAT
    start: int = 0
    done: int = 0
    """The offsets from `start` up to this one are indexed."""
    clock: int = 0
    taken: dict[int, int] = {}
    """The number of the last message from each partition."""


_encode: Final = msgspec.msgpack.Encoder().encode
_decode_places: Final = msgspec.msgpack.Decoder(list[Place]).decode
_decode_bookmark: Final = msgspec.msgpack.Decoder(Bookmark).decode


class Index:
    def __init__(self, shelf: Shelf, decode: Decode, clock: int) -> None:
        """`clock` is where the partition's stood when its log began."""
        self._shelf, self._decode, self._clock = shelf, decode, clock

    def bookmark(self) -> Bookmark:
        saved = self._shelf.get(_BOOKMARK)
        return _decode_bookmark(saved) if saved else Bookmark()

    def follow_trim(self, start: int) -> None:
        """Begin again once most of what is indexed has left the log."""
        bookmark = self.bookmark()
        if start - bookmark.start > bookmark.done - start or bookmark.format != FORMAT:
            self._shelf.clear()
            self._shelf.write([(_BOOKMARK.encode(), _encode(Bookmark(start=start, done=start)))])

    def extend(self, batch: Batch, end: int) -> Iterator[None]:
        """Index the records of `batch` below `end`. It yields wherever other work may run."""
        bookmark = self.bookmark()
        bookmark.clock = max(bookmark.clock, self._clock)
        places: defaultdict[str, list[tuple[int, int, int]]] = defaultdict(list)
        for record in batch.records:
            if not bookmark.done <= (offset := record.offset) < end:
                continue
            clock = bookmark.clock = max(bookmark.clock, record.timestamp)
            for item, logged in enumerate(self._decode(record.value)):
                command = _taken(logged, bookmark) if type(logged) is Deliver else logged
                if command is not None and command.key and type(command) in _TOLD:
                    places[command.key].append((clock, offset, item))
            yield
        bookmark.done = min(batch.end, end)
        rows = [(_BOOKMARK.encode(), _encode(bookmark))]
        for key, found in places.items():
            rows.append((f"{part(key)} {place_name(*found[0])}".encode(), _encode(found)))
            if len(rows) % _ROWS_PER_PAUSE == 0:
                yield
        self._shelf.write(rows)

    def places(self, key: str, below: str, limit: int) -> list[Place]:
        """A key's last places whose names sort `below` that one, newest first.

        They go on past `limit` to the start of the record that holds the last.
        """
        found: list[Place] = []
        prefix = f"{part(key)} "
        for _, data in self._shelf.range(prefix, prefix + below, reverse=True):
            places = _decode_places(data)
            found += reversed(places[: bisect_left(places, below, key=lambda at: place_name(*at))])
            if len(found) >= limit:
                oldest = found[limit - 1].offset
                return [each for each in found if each.offset >= oldest]
        return found


def unwrap(logged: Command | Unreadable) -> Command | Unreadable:
    return codec.decode_item(bytes(logged.command)) if isinstance(logged, Deliver) else logged


def _taken(message: Deliver, bookmark: Bookmark) -> Command | Unreadable | None:
    """A message may be in the log many times. Like the fold, this takes only the next number."""
    if message.number != bookmark.taken.get(message.source, message.number - 1) + 1:
        return None
    bookmark.taken[message.source] = message.number
    return unwrap(message)
