"""Takes each command and query to the worker that owns its partition, which may be this one.

- Commands on one key keep their order. One that `broadcasts` waits for those before it, and those
  after it wait for it.
- A request makes at most one hop. A worker that is asked for a partition that is not its own
  refuses, and the one that asked looks up the owner again.
- Only what wrote nothing is tried again, and only for as long as a hand-over may take.
"""

import asyncio
import itertools
import math
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Final, TypeVar

import msgspec
from msgspec.structs import replace

from foldbox import feeds, watching
from foldbox.backend import Change, Mark, Watch
from foldbox.schemas import limits
from foldbox.schemas.base import Command, Query, Read, Survey
from foldbox.schemas.codec import encode
from foldbox.schemas.errors import FoldboxError, OutcomeUnknown, Overloaded, StoreError, Unavailable
from foldbox.schemas.names import partition_of
from foldbox.streams.host import Host
from foldbox.streams.owner import Owner

if TYPE_CHECKING:
    from foldbox.http.peers import Peers

T = TypeVar("T")

HAND_OVER_SECONDS_MAX: Final = 10.0
WAITING_MAX: Final = 1000  # which leaves room for requests to the partitions that answer
_RETRY_SECONDS: Final = 0.03
_RETRIES_PER_SECOND_MAX: Final = 2000
_FAREWELL_SECONDS: Final = 2.0
_SHARE_ITEMS_MIN: Final = 32


class Router:
    """The `Backend` over a host that has been started. Closing it stops the host."""

    def __init__(self, host: Host, peers: "Peers | None" = None) -> None:
        self.host = host
        self._peers = peers
        self._closed = False
        self._waiting = 0

    @property
    def peers(self) -> "Peers":
        if self._peers is None:
            from foldbox.http.peers import Peers  # a folder never needs aiohttp

            self._peers = Peers()
        return self._peers

    async def submit(self, commands: Sequence[Command]) -> list[bytes]:
        partitions = self.host.partitions
        if commands and (len(commands) == 1 or partitions == 1):
            return await self._submit_to(partition_of(commands[0].key, partitions), commands)
        results: list[bytes] = []
        try:
            for stage in _stages(commands):
                results += await self._scatter(stage)
        except Unavailable as error:
            if results:
                raise OutcomeUnknown(f"only part of the batch is done: {error}") from error
            raise
        return results

    async def read(self, query: Query[Any]) -> bytes:
        partitions = self.host.partitions
        if isinstance(query, Read):
            return await self._read_from(partition_of(query.key, partitions), query)
        assert isinstance(query, Survey)
        share = share_of(query, partitions)
        shares = await _gather(self._read_from(each, share) for each in range(partitions))
        return merge(query, shares)

    def watch(self, watch: Watch) -> AsyncGenerator[Change | Mark, None]:
        return watching.merge(watch, self.host.partitions, self._feed, HAND_OVER_SECONDS_MAX)

    async def close(self) -> None:
        self._closed = True
        await self.host.stop()
        if self._peers:
            await self._peers.close()

    def _feed(self, partition: int, watch: Watch) -> AsyncGenerator[feeds.Update, None]:
        if self._closed:
            raise StoreError("the store has been closed")
        if owner := self.host.owners.get(partition):
            return feeds.feed(owner, watch)
        return self.peers.feed(self._address(partition), partition, watch)

    async def _scatter(self, commands: Sequence[Command]) -> list[bytes]:
        places = [partition_of(command.key, self.host.partitions) for command in commands]
        groups: dict[int, list[Command]] = {}
        for place, command in zip(places, commands, strict=True):
            groups.setdefault(place, []).append(command)
        outcomes = await asyncio.gather(
            *itertools.starmap(self._submit_to, groups.items()), return_exceptions=True
        )
        results = dict(zip(groups, map(iter, _all_or_error(outcomes)), strict=True))
        return [next(results[place]) for place in places]

    def _submit_to(self, partition: int, commands: Sequence[Command]) -> Awaitable[list[bytes]]:
        def there(url: str) -> Awaitable[list[bytes]]:
            request = self.peers.submit(url, partition, commands)
            return self._forward(partition, url, request, OutcomeUnknown)

        return self._ask(partition, lambda owner: owner.submit(commands), there)

    def _read_from(self, partition: int, query: Query[Any]) -> Awaitable[bytes]:
        async def here(owner: Owner) -> bytes:
            return encode(await owner.read(query))

        def there(url: str) -> Awaitable[bytes]:
            return self._forward(
                partition, url, self.peers.read(url, partition, query), Unavailable
            )

        return self._ask(partition, here, there)

    async def _ask(
        self,
        partition: int,
        here: Callable[[Owner], Awaitable[T]],
        there: Callable[[str], Awaitable[T]],
    ) -> T:
        clock = asyncio.get_running_loop().time
        deadline = clock() + HAND_OVER_SECONDS_MAX
        while True:
            owner = self.host.owners.get(partition)
            try:
                return await (here(answering(owner)) if owner else there(self._address(partition)))
            except Unavailable as error:
                hopeless = self._closed or (owner and isinstance(owner.trouble, StoreError))
                full = isinstance(error, Overloaded) or self._waiting >= WAITING_MAX
                if hopeless or full or clock() >= deadline:
                    raise
            await self._wait_to_retry()

    async def _wait_to_retry(self) -> None:
        """The more that wait, the longer each does, so that they slow no worker's recovery."""
        self._waiting += 1
        try:
            await asyncio.sleep(_RETRY_SECONDS + self._waiting / _RETRIES_PER_SECOND_MAX)
        finally:
            self._waiting -= 1

    async def _forward(
        self, partition: int, url: str, request: Awaitable[T], doubt: type[FoldboxError]
    ) -> T:
        """Gives up on a frozen worker: one that has lost the partition, and stays silent."""
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle

        def check() -> None:
            nonlocal timer
            if self.host.addresses.get(partition) == url:
                timer = loop.call_later(_FAREWELL_SECONDS / 4, check)
            else:
                patience.reschedule(loop.time() + _FAREWELL_SECONDS)

        timer = loop.call_later(_FAREWELL_SECONDS / 4, check)
        try:
            async with asyncio.timeout(None) as patience:
                return await request
        except TimeoutError:
            raise doubt(f"{url} lost partition {partition} without answering") from None
        finally:
            timer.cancel()

    def _address(self, partition: int) -> str:
        if self._closed:
            raise Unavailable("the store has been closed")
        if url := self.host.addresses.get(partition):
            return url
        raise Unavailable(f"partition {partition} has no owner at the moment")


def answering(owner: Owner) -> Owner:
    """Refuses at once if it is not. All waiting is done by the first worker asked, and counted."""
    if owner.tenure is None:
        raise Unavailable(f"partition {owner.log.partition} is {owner.status}")
    return owner


async def _gather(jobs: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but the first failure cancels the rest."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def _stages(commands: Sequence[Command]) -> Iterable[Sequence[Command]]:
    for broadcasts, run in itertools.groupby(commands, lambda command: command.broadcasts):
        stage = list(run)
        yield from ([command] for command in stage) if broadcasts else [stage]


def _all_or_error(outcomes: Sequence[list[bytes] | BaseException]) -> list[list[bytes]]:
    """`Unavailable` promises that nothing was written, so it must hold for every partition."""
    done = [outcome for outcome in outcomes if isinstance(outcome, list)]
    errors = [outcome for outcome in outcomes if isinstance(outcome, BaseException)]
    if not errors:
        return done
    worst = next((error for error in errors if not isinstance(error, Unavailable)), errors[0])
    if done and isinstance(worst, Unavailable):
        raise OutcomeUnknown(f"only part of the batch is done: {worst}") from worst
    raise worst


class _Share(msgspec.Struct):
    """A `Listing` whose items stay encoded."""

    items: list[tuple[str, msgspec.Raw]]
    next: str | None


_decode_share = msgspec.json.Decoder(_Share).decode


def share_of(survey: Survey, partitions: int) -> Survey:
    """What to ask of each partition. Whatever it gives beyond the merged page is read again.

    Keys are spread by a hash, so three standard deviations over an even share seldom leave the
    page short, and a short page is still a right one.
    """
    even = survey.limit / partitions
    enough = max(_SHARE_ITEMS_MIN, math.ceil(even + 3 * math.sqrt(even)))
    return replace(survey, limit=min(survey.limit, enough))


def merge(survey: Survey, listings: Iterable[bytes]) -> bytes:
    """One page of a survey's answer, from each partition's encoded `Listing`."""
    return _merge(survey, [_decode_share(listing) for listing in listings])


def _merge(survey: Survey, shares: list[_Share]) -> bytes:
    """A page reaches only as far as every partition has looked, and never splits a cursor."""
    reach = min((share.next for share in shares if share.next is not None), default=None)
    pairs = sorted((pair for share in shares for pair in share.items), key=lambda pair: pair[0])
    items: list[msgspec.Raw] = []
    size, last = 0, None
    for cursor, item in pairs:
        if reach is not None and cursor > reach:
            break
        if cursor != last and (len(items) >= survey.limit or size >= limits.page_bytes_max):
            reach = last
            break
        items.append(item)
        size, last = size + len(item), cursor
    return encode({survey.field: items, "next": reach})
