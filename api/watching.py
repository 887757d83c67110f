"""A watch: the feeds of its partitions, merged, and each resumed wherever its partition moves.

A cursor is the place in each feed, with dots between. Nothing is given out until every feed has a
place, so any mark covers the whole watch. Each feed runs at most one update ahead of the reader.
"""

import asyncio
import contextlib
import re
from collections.abc import AsyncGenerator, Callable
from typing import Final

from msgspec.structs import replace

from foldbox.backend import Change, Mark, Watch
from foldbox.feeds import HEARTBEAT_SECONDS, Update
from foldbox.schemas.errors import Rejected, Unavailable
from foldbox.schemas.names import partition_of

OpenFeed = Callable[[int, Watch], AsyncGenerator[Update, None]]

_PLACE: Final = re.compile(r"[0-9]{1,19}-[0-9a-f]{4}-?")
_RESUME_SECONDS: Final = 0.1


async def merge(
    watch: Watch, partitions: int, open_feed: OpenFeed, patience_seconds: float
) -> AsyncGenerator[Change | Mark, None]:
    """Raises `Unavailable` if some partition has not answered within `patience_seconds`."""
    numbers = range(partitions) if watch.key is None else [partition_of(watch.key, partitions)]
    starts = _places(watch.after, len(numbers))
    feeds = [
        _follow(open_feed, number, replace(watch, after=start))
        for number, start in zip(numbers, starts, strict=True)
    ]
    pending = {asyncio.ensure_future(anext(feed)): index for index, feed in enumerate(feeds)}
    try:
        places = await _first_places(list(pending), patience_seconds)
        clock = asyncio.get_running_loop().time
        marked, marked_at = None, clock()
        while True:
            # Marks go on while a partition has no owner, so that the reader knows we are alive.
            if places != marked or clock() - marked_at >= HEARTBEAT_SECONDS:
                marked, marked_at = places.copy(), clock()
                yield Mark(".".join(places))
            done, _ = await asyncio.wait(
                pending, timeout=HEARTBEAT_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            for task in done:
                update, index = task.result(), pending.pop(task)
                pending[asyncio.ensure_future(anext(feeds[index]))] = index
                for change in update.changes:
                    yield change
                places[index] = update.place
    finally:
        for task in pending:
            task.cancel()
        await asyncio.gather(*pending, return_exceptions=True)
        for feed in feeds:
            await feed.aclose()


def is_place(text: str) -> bool:
    return _PLACE.fullmatch(text) is not None


def _places(cursor: str | None, count: int) -> list[str] | list[None]:
    if cursor is None:
        return [None] * count
    places = cursor.split(".")
    if len(places) != count or not all(map(is_place, places)):
        raise Rejected("cursor_expired", "`after` is not a cursor of this watch, on this store")
    return places


async def _first_places(firsts: list[asyncio.Task[Update]], seconds: float) -> list[str]:
    """A feed's first update has no changes."""
    done, late = await asyncio.wait(firsts, timeout=seconds, return_when=asyncio.FIRST_EXCEPTION)
    for task in done:
        task.result()
    if late:
        raise Unavailable(f"{len(late)} of the watch's partitions do not answer at the moment")
    return [task.result().place for task in firsts]


async def _follow(
    open_feed: OpenFeed, partition: int, watch: Watch
) -> AsyncGenerator[Update, None]:
    while True:
        with contextlib.suppress(Unavailable):
            async with contextlib.aclosing(open_feed(partition, watch)) as feed:
                async for update in feed:
                    watch = replace(watch, after=update.place)
                    yield update
        await asyncio.sleep(_RESUME_SECONDS)
