"""Dropping old commands, and keeping a base from which the rest can be replayed.

- The base is moved by a replay, and is no copy of the tables. So it stays evidence against them.
- Commands go only after the base that replaces them is durable, and never past the checkpoint.
- If the last command to go leaves an erasure half swept, the base moves on until it is done. The
  erased rows would otherwise outlive the commands that wrote them.
"""

import asyncio
import logging
from typing import Final

from msgspec import Struct

from foldbox.processors.rows import Rows
from foldbox.schemas.system import Progress
from foldbox.streams.embedded import EmbeddedHost, FolderLog
from foldbox.streams.folder import open_folder
from foldbox.streams.log import Gone, Log, wall_clock
from foldbox.streams.partition import check_compatible
from foldbox.streams.tenure import Tenure
from foldbox.streams.tools.replay import Recorded, Replay, erasures, unreplayable
from foldbox.streams.tools.sites import (
    Address,
    FolderSite,
    Meter,
    Site,
    check_exists,
    open_site,
    scratch_store,
    shared_rows,
    unmetered,
)

logger = logging.getLogger(__name__)

_ERASURE_OFFSETS: Final = 200  # how far to fold between two looks at the erasures
_CHECK_SECONDS_MIN, _CHECK_SECONDS_MAX = 0.5, 300.0


class Trimmed(Struct):
    partition: int
    dropped: int
    """How many offsets."""
    start: int
    """Where the log begins now."""
    erasing: list[str] = []
    """Nothing was dropped, because these keys' erasures are still being swept."""


async def trim_store(address: Address, keep_ms: int, meter: Meter = unmetered) -> list[Trimmed]:
    """Drop the commands older than `keep_ms`. A folder must not be in use."""
    if address.cluster is None:
        await _settle(address)
    cutoff, done = wall_clock() - keep_ms, []
    async with open_site(address, writing=True) as site:
        for number in range(site.partitions):
            with scratch_store() as scratch, meter(f"Reading partition {number}", None):
                tables = await site.tables(number, scratch.shelf(0), only_system=True)
                recorded = _recorded(shared_rows(tables), site.partitions)
            done.append(await trim(site, number, recorded, cutoff, meter))
        if isinstance(site, FolderSite):
            with meter("Compacting", None):
                site.store.compact()
    if address.cluster is None:
        # RocksDB's manifest quotes the first and last row of each old file until it is reopened.
        open_folder(address.folder, "embedded").close()
    return done


async def trim(
    site: Site, number: int, recorded: Recorded | None, cutoff: int, meter: Meter = unmetered
) -> Trimmed:
    """Drop one partition's commands up to the time `cutoff`, if they are checkpointed."""
    spans, checkpoint = await site.spans(), recorded.progress.offset if recorded else 0
    try:
        if number >= len(spans) or spans[number].stop < checkpoint:
            raise Gone("the log ends before the checkpoint")
        start = spans[number].start
        goal = await _first_after(site, number, cutoff, range(start, checkpoint))
        if recorded is None or goal <= start:
            return Trimmed(number, 0, start)
        if erasing := await _move_base(site, number, recorded, goal, meter):
            return Trimmed(number, 0, start, erasing)
    except Gone as error:
        raise unreplayable(number, error) from None
    await site.drop(number, goal)
    return Trimmed(number, goal - start, goal)


async def _move_base(
    site: Site, number: int, recorded: Recorded, goal: int, meter: Meter
) -> list[str]:
    """Returns the keys whose erasures it could not get past."""
    end = recorded.progress.offset
    with scratch_store() as scratch:
        async with site.moving_base(number, scratch.shelf(0)) as (shelf, commit):
            replay = Replay(site, number, shelf, recorded, commit)
            step = replay.step
            with meter(f"Trimming partition {number}", goal - step.offset) as advance:
                await replay.fold_to(goal, advance)
            erasing = {job.key for _, job in erasures(step.shared)}
            while erasing and step.offset < end:
                await replay.fold_to(min(end, step.offset + _ERASURE_OFFSETS))
                erasing &= {job.key for _, job in erasures(step.shared)}
            await replay.save()
    return sorted(erasing)


async def _first_after(site: Site, number: int, cutoff: int, span: range) -> int:
    """The offset of the first record in `span` that is newer than `cutoff`, or else its end."""
    offset = span.start
    while offset < span.stop:
        batch = await site.read(number, offset)
        for record in batch.records:
            if record.timestamp > cutoff:
                return min(record.offset, span.stop)
        offset = batch.end
        await asyncio.sleep(0)
    return span.stop


async def _settle(address: Address) -> None:
    """No worker will checkpoint a folder that is not in use, or finish its erasures."""
    check_exists(address.folder)
    host = EmbeddedHost(address.folder)
    await host.start()
    try:
        tenure = await host.owners[0].serving()
        await tenure.catch_up()
        await tenure.until(lambda: next(erasures(tenure.partition.step.shared), None) is None)
        await tenure.catch_up()
        await tenure.checkpoint()
    finally:
        await host.stop()


def _recorded(shared: Rows, partitions: int) -> Recorded | None:
    if (progress := shared.get(Progress)) is None:
        return None
    check_compatible(progress, partitions)
    return Recorded(shared, progress)


class Trimmer:
    """The standing setting: a service that trims each partition that this worker owns.

    Moving a base on Kafka begins by reading it, so it waits until an eighth more than `keep_ms`
    has gathered, and takes one partition at a time.
    """

    def __init__(self, keep_ms: int) -> None:
        self._keep_ms, self._slack_ms = keep_ms, keep_ms // 8
        self._turn = asyncio.Lock()

    async def __call__(self, tenure: Tenure) -> None:
        pause = min(max(self._slack_ms / 4000, _CHECK_SECONDS_MIN), _CHECK_SECONDS_MAX)
        while True:
            await asyncio.sleep(min(pause, 10 * _CHECK_SECONDS_MIN))  # let a take-over settle
            try:
                async with self._turn:
                    await self._trim_if_due(tenure)
            except Exception as error:  # the partition itself is well, so its tenure goes on
                tenure.tally.others["trims_failed"] = tenure.tally.others.get("trims_failed", 0) + 1
                logger.warning("partition %d was not trimmed: %r", tenure.log.partition, error)
            await asyncio.sleep(pause)

    async def _trim_if_due(self, tenure: Tenure) -> None:
        log, number = tenure.log, tenure.log.partition
        site, cutoff = _site_of(log), log.now() - self._keep_ms
        span = (await site.spans())[number]
        oldest = range(span.start, min(span.stop, span.start + 2))  # a marker may come first
        if await _first_after(site, number, cutoff - self._slack_ms, oldest) > span.start:
            recorded = _recorded(tenure.checkpointed(), log.partitions)
            done = await trim(site, number, recorded, cutoff)
            logger.debug("partition %d: the log now begins at offset %d", number, done.start)


def _site_of(log: Log) -> Site:
    if isinstance(log, FolderLog):
        return FolderSite(log.store)
    from foldbox.streams.kafka.log import KafkaLog
    from foldbox.streams.tools.kafka import site_of

    assert isinstance(log, KafkaLog)
    return site_of(log.link)
