"""Finding out what happened: a key's history, and the dead letters."""

from collections.abc import AsyncIterator

import msgspec

from foldbox.handles.base import Mode, Scope, command, iterator, operation
from foldbox.schemas import limits
from foldbox.schemas.dead_letters import DeadLetterDrop, DeadLetterReplay, DeadLetters, Parked
from foldbox.schemas.history import History, HistoryEntry, HistoryPage


class Inquiries(Scope[Mode]):
    @iterator
    async def history(self, key: str) -> AsyncIterator[HistoryEntry]:
        """The key's commands and its machine's moves, newest first, fetched a page at a time.

        The first call to a worker waits while it indexes the log. If older commands are not shown,
        the last entry says why: its `op` is `erased` or `trimmed`.
        """
        query = History(key=key)
        while True:
            page = await self._page(query)
            for entry in page.entries:
                yield entry
            if page.next is None:
                break
            # Whoever reads past the first page is likely to want the rest.
            query = History(key=key, after=page.next, limit=limits.page_rows_default)
        if page.trimmed:
            yield HistoryEntry(page.trimmed, 0, "trimmed", None, None, {}, None, [])
        if erased := page.erased:
            yield HistoryEntry(erased.position, erased.time, "erased", None, None, {}, None, [])

    @iterator
    async def dead_letters(self, key: str | None = None) -> AsyncIterator[Parked]:
        """The commands that could not be read or met a bug: all, or those that name `key`."""
        async for letter in self._session.survey(DeadLetters(about=key)):
            yield msgspec.convert(letter, Parked)

    @operation
    async def dead_letter(self, id: str) -> Parked | None:
        """The dead letter with this id, if it is still parked."""
        found = [letter async for letter in self._session.survey(DeadLetters(id=id))]
        return msgspec.convert(found[0], Parked) if found else None

    @command
    def replay_dead_letter(self, id: str, text: str | None = None) -> DeadLetterReplay:
        """Fold a dead letter, or `text` in its place. If that is refused, the letter stays."""
        return DeadLetterReplay(text, key=id)

    @command
    def drop_dead_letter(self, id: str) -> DeadLetterDrop:
        """Forget a dead letter."""
        return DeadLetterDrop(key=id)

    async def _page(self, query: History) -> HistoryPage:
        while True:  # each request does a share of the indexing, so there is no need to pause
            page = await self._session.read(query)
            assert page is not None
            if page.indexing is None:
                return page
