"""One consistent cut through all partitions, made in a scratch store while workers run.

Each partition starts from a checkpoint, and is folded up to where its log ended when the cut was
asked for. That takes in every write acknowledged by then. But the partitions are now at different
moments, and for the messages from one to another this must hold:

    acknowledged by the source  <=  taken by the target  <=  sent by the source

Where the first part fails a message would be lost, since a source acknowledges what is only in the
target's log. Where the second fails one would be sent again. Either way the partition that is
behind folds on, record by record. What it needs happened earlier in real time, so this ends.
"""

import secrets
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from foldbox.processors.dispatcher import Dispatcher
from foldbox.processors.step import Step
from foldbox.schemas.base import Command
from foldbox.schemas.codec import Unreadable, decode_item
from foldbox.schemas.errors import StoreError
from foldbox.schemas.names import number
from foldbox.schemas.system import FORMAT, Deliver, Inbox, Job, Letter, Outbox, Progress
from foldbox.streams.log import Gone
from foldbox.streams.store import Shelf, Store
from foldbox.streams.tools.replay import Recorded, Replay, erasures, every
from foldbox.streams.tools.sites import Meter, Site, copied, progress_of, shared_rows


class Cut(NamedTuple):
    shelves: list[Shelf]
    """The only letters on them are those for a key that has yet to get them."""
    missing: list[str]
    """What the store had already lost, or could never fold, in words for an operator."""


async def take_cut(site: Site, scratch: Store, meter: Meter) -> Cut:
    spans, missing = await site.spans(), list[str]()
    parts: list[_Part] = []
    while not parts or len(parts) < parts[0].step.partitions:
        part = _Part(site, len(parts), scratch, missing)
        with meter(f"Reading partition {part.number}", None):
            await part.load(parts[0].step.partitions if parts else site.partitions)
        if part.number < len(spans):
            end = spans[part.number].stop
            with meter(f"Folding partition {part.number}", end - part.step.offset) as advance:
                await part.fold(end=end, advance=advance)
        else:
            await part.fold()
        parts.append(part)
    missing += [
        f"partition {added} was added to the command topic later, so offsets {span.start} to "
        f"{span.stop - 1} there were never folded. Publish those commands again."
        for added, span in enumerate(spans)
        if added >= len(parts) and span
    ]
    await _agree(parts)
    missing += _disagreements(parts)
    for part in parts:
        await part.hand_over_mail(parts)
    for part in parts:
        await part.finish_erasures()
        await part.replay.save()
    return Cut([part.shelf for part in parts], missing)


class _Part:
    """One partition on its way to the cut."""

    replay: Replay
    step: Step

    def __init__(self, site: Site, number: int, scratch: Store, missing: list[str]) -> None:
        self.number, self.shelf = number, scratch.shelf(number)
        self._site, self._missing = site, missing
        self._has_log, self._was_owned = True, False

    async def load(self, partitions: int) -> None:
        """Start from the latest checkpoint. It knows how many partitions the store began with."""
        if self.number >= self._site.partitions:
            raise StoreError(f"the table topics have lost partition {self.number}; import a backup")
        self.shelf.clear()
        copied(await self._site.tables(self.number, self.shelf), self.shelf)
        saved = progress_of(self.shelf)
        self._was_owned = saved is not None
        progress = saved or Progress(FORMAT, partitions, secrets.token_hex(16))
        recorded = Recorded(shared_rows(self.shelf), progress)
        self.replay = Replay(self._site, self.number, self.shelf, recorded)
        self.step = self.replay.step

    async def fold(
        self,
        enough: Callable[[], bool] | None = None,
        end: int | None = None,
        advance: Callable[[int], None] = lambda _: None,
    ) -> None:
        """Fold up to `end`, or else until there has been `enough` or the log runs out."""
        while (span := await self._span()) is not None:
            try:
                if enough and not self._was_owned:  # it may have got its first owner, and its salt
                    reached = self.step.offset
                    await self.load(self.step.partitions)
                    await self.replay.fold_to(reached)
                if enough:
                    await self.replay.fold_until(enough, span.stop)
                else:
                    await self.replay.fold_to(end or 0, advance)
            except Gone:
                await self._pass_gap()
            else:
                await self.replay.save()
                return

    def outbox(self, target: "_Part") -> Outbox:
        return self.step.shared.get(Outbox, number(target.number)) or Outbox(target.number)

    def taken(self, source: "_Part") -> int:
        return _taken(self.step, source.number)

    async def hand_over_mail(self, parts: list["_Part"]) -> None:
        """Drop the letters that have arrived, and deliver those meant for a partition as a whole.

        A broadcast cannot be carried over half-told to another number of partitions.
        """
        for name, letter in every(self.step.shared, Letter):
            target, count = (int(each[1:]) for each in name.split(" "))
            if count > parts[target].taken(self):
                if (command := decode_item(bytes(letter.command))).key:
                    continue
                await parts[target].run(command)
            self.step.shared.delete(Letter, name)

    async def finish_erasures(self) -> None:
        """No export holds what has been erased, however far the sweep had got."""
        after = None
        while jobs := list(erasures(self.step.shared, after)):
            for after, job in jobs:
                self.step.shared.delete(Job, after)
                await self.run(job)

    async def run(self, command: Command | Unreadable) -> None:
        self.replay.partition.dispatcher.run(command)
        if self.replay.partition.is_full:
            await self.replay.save()

    async def _span(self) -> range | None:
        """What the log has now, unless it is not the log that the checkpoint came from."""
        if not self._has_log:
            return None
        spans, reached = await self._site.spans(stable=False), self.step.offset
        span = spans[self.number] if self.number < len(spans) else None
        if span is not None and span.stop >= reached + bool(self.step.item):
            return span
        self._has_log = False
        self._missing.append(
            f"the command log of partition {self.number} was deleted, recreated or truncated. "
            f"The export has its last checkpoint, at offset {reached}, and no later command"
            + (f"; the {len(span):,} offsets in the present log are left out." if span else ".")
        )
        return None

    async def _pass_gap(self) -> None:
        """A trim may have overtaken us, and then there is a newer checkpoint. If not, go on."""
        span = await self._span()
        await self.load(self.step.partitions)
        if span is not None and span.start > self.step.offset:
            self._missing.append(
                f"offsets {self.step.offset} to {span.start - 1} of partition {self.number} were "
                "deleted before they were folded. The export lacks those commands, and any "
                "messages from other keys among them. It has the later ones."
            )
            self.step.offset, self.step.item = span.start, 0
            self.replay.partition.dispatcher = _AfterGap(self.step)


class _AfterGap(Dispatcher):
    """Does not wait for a message that was lost, which would lose all that follow it."""

    def run(self, command: Command | Unreadable, wanted: bool = False) -> bytes | None:
        if isinstance(command, Deliver) and command.number > _taken(self.step, command.source) + 1:
            self.step.shared.put(Inbox(command.number - 1), number(command.source))
        return super().run(command, wanted)


async def _agree(parts: list[_Part]) -> None:
    def has_taken(target: _Part, source: _Part) -> bool:
        return target.taken(source) >= source.outbox(target).acknowledged

    def has_sent(source: _Part, target: _Part) -> bool:
        return source.outbox(target).sent >= target.taken(source)

    needs = [
        (part, partial(condition, part, other))
        for condition in (has_taken, has_sent)
        for part in parts
        for other in parts
    ]
    while unmet := [(part, is_met) for part, is_met in needs if not is_met()]:
        for part, is_met in unmet:
            await part.fold(is_met)
            if not is_met():  # its log has lost what it needs
                needs.remove((part, is_met))


def _disagreements(parts: list[_Part]) -> Iterator[str]:
    for source in parts:
        for target in parts:
            outbox, taken = source.outbox(target), target.taken(source)
            route = f"from partition {source.number} to partition {target.number}"
            if taken < outbox.acknowledged:
                yield f"messages {route} were lost with the log: {outbox.acknowledged - taken:,}."
            if taken > outbox.sent:
                yield f"messages {route} arrived, but their cause is lost: {taken - outbox.sent:,}."


def _taken(step: Step, source: int) -> int:
    return (step.shared.get(Inbox, number(source)) or Inbox()).taken
