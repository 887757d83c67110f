"""One partition's share of a watch.

A feed never queues values. It keeps the set of keys that checkpoints have touched, and reads each
one when its reader is ready for it. So changes merge, and what is sent is always the latest.

Each update carries a place: every change made by a record below its offset has been sent. To
resume from there, the feed sends the keys that the log names from that offset on, and those that
timers and sweeps have changed since. A reader so slow that the set overflows resumes in this way.
"""

import asyncio
import bisect
import contextlib
import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator
from typing import Any, Final, get_args

from msgspec import Raw, Struct

from foldbox.backend import Change, Watch, WatchedTable
from foldbox.processors import memos
from foldbox.processors.registry import HOLDS
from foldbox.schemas import limits
from foldbox.schemas.base import TABLE_LETTERS, Command, op_of
from foldbox.schemas.catalog import QUERIES
from foldbox.schemas.codec import Unreadable, decode_item, decode_record, encode, no_registry
from foldbox.schemas.errors import Rejected, StoreError, Unavailable
from foldbox.schemas.keys import Erased, Keys
from foldbox.schemas.names import number, part, partition_of, text_of
from foldbox.schemas.system import Deliver, Memo, WriterSchema
from foldbox.streams import long_reads
from foldbox.streams.log import Batch, Checkpoint
from foldbox.streams.owner import Owner
from foldbox.streams.partition import Partition
from foldbox.streams.tenure import Tenure
from foldbox.streams.waiting import Pulse

Touch = tuple[str, WatchedTable]
"""A key, and a table in which it may have changed."""

HEARTBEAT_SECONDS: Final = 3.0
TOUCHES_MAX: Final = 16_384  # for a whole watch, shared among the partitions
_UPDATE_BYTES: Final = 1 << 15
_UPDATE_CHANGES_MAX: Final = 64
_BLOCKED_SECONDS: Final = 0.05

_TABLES: Final[tuple[WatchedTable, ...]] = get_args(WatchedTable)
_TABLE_OF_LETTER: Final = {TABLE_LETTERS[table]: table for table in _TABLES}
_ERASED: Final = f"{Erased.letter}!{Erased.kind} "
# Any other op may write to any table, as a machine or an `atomic` can.
_TABLE_OF_OP: Final[dict[str, WatchedTable]] = {
    "box": "boxes",
    "set": "sets",
    "record": "records",
    "log": "logs",
}


class Update(Struct):
    """`place` holds once `changes` have arrived. Even a quiet feed sends one every few seconds."""

    changes: list[Change]
    place: str


async def feed(owner: Owner, watch: Watch) -> AsyncGenerator[Update, None]:
    """Here `watch.after` is a place in this partition. Raises `Unavailable` at a hand-over."""
    tenure = await owner.serving()
    await tenure.catch_up()
    await tenure.saved()  # or the next checkpoint would give what came before the watch as news
    with _Hub.of(tenure).inbox(watch) as inbox:
        async for update in _Feed(tenure, watch, inbox).run():
            yield update


class _Inbox:
    def __init__(self, watch: Watch, size: int) -> None:
        self.watch, self._size = watch, size
        self.touches: set[Touch] | None = set()
        """None once there have been too many."""
        self.offset = 0
        self.ended = False
        self.pulse = Pulse()

    def add(self, touched: list[Touch], offset: int) -> None:
        """`touched` is in order, so a watch costs no more than the keys that it covers."""
        self.offset = offset
        start = bisect.bisect_left(touched, (self.watch.key or self.watch.prefix,))
        for index in range(start, len(touched)):
            key, table = touched[index]
            if self.touches is None or not _covers(self.watch, key):
                break
            if self.watch.table in (None, table):
                self.touches.add((key, table))
                self.touches = self.touches if len(self.touches) <= self._size else None
                self.pulse.beat()


class _Hub:
    """A tenure's one listener, which works out once for all watches what a checkpoint touched."""

    def __init__(self, tenure: Tenure) -> None:
        self._size = max(_UPDATE_CHANGES_MAX, TOUCHES_MAX // tenure.log.partitions)
        self._tenure = tenure
        self._inboxes: set[_Inbox] = set()
        self._lookout = asyncio.create_task(self._wait_for_end())
        tenure.listeners.append(self)

    @classmethod
    def of(cls, tenure: Tenure) -> "_Hub":
        return next((each for each in tenure.listeners if isinstance(each, cls)), None) or cls(
            tenure
        )

    @contextlib.contextmanager
    def inbox(self, watch: Watch) -> Iterator[_Inbox]:
        self._inboxes.add(inbox := _Inbox(watch, self._size))
        try:
            yield inbox
        finally:
            self._inboxes.remove(inbox)
            if not self._inboxes:
                self._tenure.listeners.remove(self)
                self._lookout.cancel()

    def __call__(self, checkpoint: Checkpoint) -> None:
        touched: set[Touch] = set()
        for head in {address.partition(" ")[0] for address in checkpoint.rows}:
            shared = head[1] == "!" and head[2].isalpha()
            if not shared and (table := _TABLE_OF_LETTER.get(head[0])):
                touched.add((text_of(head[1:]), table))
        erased = (name[len(_ERASED) :] for name in checkpoint.rows if name.startswith(_ERASED))
        touched.update((text_of(name), table) for name in erased for table in _TABLES)
        in_order = sorted(touched)
        for inbox in self._inboxes:
            inbox.add(in_order, checkpoint.progress.offset)

    async def _wait_for_end(self) -> None:
        with contextlib.suppress(Unavailable):
            await self._tenure.until(lambda: False)
        for inbox in self._inboxes:
            inbox.ended = True
            inbox.pulse.beat()


class _Feed:
    def __init__(self, tenure: Tenure, watch: Watch, inbox: _Inbox) -> None:
        self._tenure, self._watch, self._inbox = tenure, watch, inbox
        self._tables = (watch.table,) if watch.table else _TABLES
        self._empty: set[Touch] = set()
        # A place is an offset, a tag of this store's, and a "-" until the initial listing is sent.
        self._tag = f"{zlib.crc32(self._partition.step.salt.encode()) & 0xFFFF:04x}"
        self._offset, self._listing = self._partition.position, watch.initial
        if watch.after:
            offset, _, tag = watch.after.removesuffix("-").partition("-")
            if tag != self._tag or int(offset) > self._offset:
                raise _expired("the cursor is from another store")
            self._offset, self._listing = int(offset), watch.after.endswith("-")

    async def run(self) -> AsyncIterator[Update]:
        inbox = self._inbox
        yield await self._update([])
        async for update in self._catch_up():
            yield update
        while True:
            yield await self._update([])
            await inbox.pulse.within(
                HEARTBEAT_SECONDS, lambda: inbox.ended or inbox.touches != set()
            )
            touches, inbox.touches, offset = inbox.touches, set(), inbox.offset
            async for update in (
                self._catch_up() if touches is None else self._send(sorted(touches))
            ):
                yield update
            self._offset = max(self._offset, offset)

    async def _catch_up(self) -> AsyncIterator[Update]:
        end = self._partition.position
        async for touches in self._missed(end):
            async for update in self._send(touches):
                yield update
            if not touches:
                yield await self._update([])  # to show that a long search is still alive
        self._offset, self._listing = end, False

    async def _missed(self, end: int) -> AsyncIterator[list[Touch]]:
        if (key := self._watch.key) is not None:
            if self._offset < end:
                yield [(key, table) for table in self._tables]
        elif self._offset < end:
            async for touches in self._logged(end):
                yield touches
            for touches in self._unprompted():
                yield touches
        if self._listing:
            for touches in self._listed():
                yield touches

    async def _logged(self, end: int) -> AsyncIterator[list[Touch]]:
        log, offset = self._tenure.log, self._offset
        while offset < end:
            self._tenure.check_running()
            try:
                batch = await log.read(offset)
            except StoreError:
                raise _expired("the log has been trimmed past the cursor") from None
            self._check_remembered(batch)
            records = (record for record in batch.records if offset <= record.offset < end)
            commands = (
                command
                for record in records
                for command in decode_record(record.value, self._schema)
            )
            yield sorted({touch for command in commands for touch in self._touched_by(command)})
            await asyncio.sleep(0 if batch.end > offset else _BLOCKED_SECONDS)
            offset = max(offset, batch.end)

    def _schema(self, schema_id: int) -> str:
        """A record that was folded left its registry schema in a row. Any other changed nothing."""
        row = self._partition.view().shared.get(WriterSchema, number(schema_id))
        return row.text if row else no_registry(schema_id)

    def _check_remembered(self, batch: Batch) -> None:
        view = self._partition.view()
        if batch.records and batch.records[0].timestamp + memos.window_ms(view) <= view.now:
            raise _expired("the cursor is older than the store's window for retries")

    def _touched_by(self, command: Command | Unreadable) -> Iterable[Touch]:
        if isinstance(command, Deliver):
            command = decode_item(bytes(command.command))
        if isinstance(command, Unreadable) or not command.key:
            return ()
        log, key = self._tenure.log, command.key
        if not _covers(self._watch, key) or partition_of(key, log.partitions) != log.partition:
            return ()
        only = _TABLE_OF_OP.get(op_of(type(command)).partition(".")[0])
        return [(key, table) for table in self._tables if only in (None, table)]

    def _unprompted(self) -> Iterator[list[Touch]]:
        prefix, after = memos.UNPROMPTED + part(self._watch.prefix), None
        while True:
            shared = self._partition.view().shared
            page, after = shared.page(Memo, prefix, limit=limits.sweep_rows_max, after=after)
            names = [name for name, memo in page if int(bytes(memo.value)) >= self._offset]
            keys = [text_of(name.removeprefix(memos.UNPROMPTED)) for name in names]
            yield [(key, table) for key in keys for table in self._tables]
            if after is None:
                return

    def _listed(self) -> Iterator[list[Touch]]:
        for table in self._tables:
            if (key := self._watch.key) is not None:
                if self._watch.table or HOLDS[table](self._partition.view(key)):
                    yield [(key, table)]
                continue
            query = Keys(table=table, prefix=self._watch.prefix, limit=limits.sweep_rows_max)
            while True:
                page = self._partition.read(query)
                yield [(key, table) for _, key in page.items]
                if page.next is None:
                    break
                query.after = page.next

    async def _send(self, touches: list[Touch]) -> AsyncIterator[Update]:
        changes: list[Change] = []
        size = 0
        for key, table in touches:
            value = await self._value(key, table)
            if self._is_news((key, table), value):
                changes.append(Change(table, key, Raw(encode(value))))
                size += len(changes[-1].value)
            if size >= _UPDATE_BYTES or len(changes) >= _UPDATE_CHANGES_MAX:
                yield await self._update(changes)
                changes, size = [], 0
        if changes:
            yield await self._update(changes)

    async def _value(self, key: str, table: WatchedTable) -> Any:
        read: Any = QUERIES[f"/v1/{table}/{{key}}"]
        if read.unpaged:
            return await long_reads.read(self._partition, read(key=key), read.unpaged)
        return self._partition.read(read(key=key))

    def _is_news(self, touch: Touch, value: Any) -> bool:
        """An erasure's sweep touches a key again and again, and one null says it all."""
        known = touch in self._empty
        if value is not None:
            self._empty.discard(touch)
        elif len(self._empty) < _UPDATE_CHANGES_MAX:
            self._empty.add(touch)
        else:
            self._empty = {touch}
        return value is not None or not known

    @property
    def _partition(self) -> Partition:
        """Once the tenure has ended, its rows may be rebuilt or closed at any moment."""
        self._tenure.check_running()
        return self._tenure.partition

    async def _update(self, changes: list[Change]) -> Update:
        await self._tenure.settle()
        await asyncio.sleep(0)  # folding must go on through a long listing
        self._tenure.check_running()
        return Update(changes, f"{self._offset}-{self._tag}{'-' * self._listing}")


def _covers(watch: Watch, key: str) -> bool:
    return key.startswith(watch.prefix) if watch.key is None else key == watch.key


def _expired(cause: str) -> Rejected:
    return Rejected("cursor_expired", f"{cause}; drop what you have, and watch without `after`")
