"""A namespace on Kafka, as the tools see it.

It joins no group, and fences no worker except to import. Nor does it insist that the topics are
fit to serve, since an export is the way out of topics that are not.
"""

import contextlib
from collections.abc import AsyncIterator
from typing import Final

from aiokafka import TopicPartition, errors
from aiokafka.admin import RecordsToDelete

from foldbox.schemas.base import TABLE_LETTERS
from foldbox.schemas.errors import StoreError, Unavailable
from foldbox.streams.kafka.cluster import Cluster
from foldbox.streams.kafka.link import Link
from foldbox.streams.kafka.needs import REQUIRED
from foldbox.streams.kafka.reader import OutOfRange, Reader
from foldbox.streams.kafka.restore import Bookmark
from foldbox.streams.kafka.topics import MissingTopic, Topics, administer
from foldbox.streams.kafka.transactor import Transactor
from foldbox.streams.log import Batch, Checkpoint, Gone
from foldbox.streams.registry import Registry
from foldbox.streams.store import Shelf
from foldbox.streams.tools.mirror import Mirror
from foldbox.streams.tools.sites import Commit

_TABLES: Final = sorted(TABLE_LETTERS, key=lambda table: table != "system")


@contextlib.asynccontextmanager
async def connect(
    cluster: Cluster, create: tuple[int | None, int | None] | None = None
) -> AsyncIterator["KafkaSite"]:
    """`create` is the partitions and the replicas for topics that are yet to be made."""
    try:
        async with administer(cluster) as topics:
            if create:
                await topics.ensure(*create)
            async with Reader(cluster) as reader:
                yield KafkaSite(topics, reader, await topics.partition_counts())
    except (errors.KafkaError, TimeoutError, ConnectionError) as error:
        raise Unavailable(f"Kafka failed part of the way, so run this again: {error!r}") from error


def site_of(link: Link) -> "KafkaSite":
    """The store that a worker serves, over that worker's connections."""
    return KafkaSite(link.topics, link.reader, dict.fromkeys(REQUIRED, link.layout.partitions))


class KafkaSite:
    def __init__(self, topics: Topics, reader: Reader, counts: dict[str, int]) -> None:
        self._topics, self._reader, self._counts = topics, reader, counts
        self._cluster = cluster = topics.cluster
        if missing := [cluster.topic(table) for table in _TABLES if table not in counts]:
            raise MissingTopic(f"the topic {missing[0]} does not exist; check the namespace")
        self.partitions = min(counts[table] for table in _TABLES)
        self.registry = Registry(cluster.registry) if cluster.registry else None

    async def spans(self, stable: bool = True) -> list[range]:
        commands = self._cluster.topic("commands")
        places = [(commands, number) for number in range(self._counts.get("commands", 0))]
        starts, ends = await self._reader.starts(places), await self._reader.ends(places, stable)
        return [range(starts[place], ends[place]) for place in places]

    async def read(self, partition: int, offset: int) -> Batch:
        place = self._cluster.topic("commands"), partition
        try:
            async for batch in self._reader.scan(place, offset, offset + 1):
                found = batch
        except OutOfRange as error:
            raise Gone(str(error)) from None
        return found

    async def tables(self, partition: int, scratch: Shelf, only_system: bool = False) -> Shelf:
        names = _TABLES[:1] if only_system else _TABLES
        return await Mirror(self._reader, self._cluster, partition, names, scratch).run()

    async def base(self, partition: int, scratch: Shelf) -> Shelf:
        if partition >= self._counts.get("base", 0):
            return scratch
        return await Mirror(self._reader, self._cluster, partition, ["base"], scratch).run()

    @contextlib.asynccontextmanager
    async def moving_base(
        self, partition: int, scratch: Shelf
    ) -> AsyncIterator[tuple[Shelf, Commit]]:
        await self._topics.check()
        async with self._fenced(partition, "-base") as base:  # of two trims, the later one wins
            yield await self.base(partition, scratch), lambda each: base.commit_base(each.rows)

    async def drop(self, partition: int, below: int) -> None:
        place = TopicPartition(self._cluster.topic("commands"), partition)
        try:
            await self._topics.admin.delete_records({place: RecordsToDelete(below)})
        except errors.TopicAuthorizationFailedError:
            cause = f"this user may not delete from {place.topic}; `foldbox topics` lists the ACLs"
            raise StoreError(cause) from None

    @contextlib.asynccontextmanager
    async def loading(self, partition: int) -> AsyncIterator[Commit]:
        bookmark = Bookmark(0)
        async with self._fenced(partition) as tables, self._fenced(partition, "-base") as base:

            async def commit(checkpoint: Checkpoint) -> None:
                await base.commit_base(checkpoint.rows)  # first: the tables say when all is done
                await tables.commit(checkpoint, bookmark)

            yield commit

    async def is_empty(self) -> bool:
        if any(span.stop for span in await self.spans(stable=False)):
            return False
        numbers = range(self.partitions)
        return not any([await self._has_rows(name, n) for name in _TABLES for n in numbers])

    async def _has_rows(self, name: str, partition: int) -> bool:
        place = self._cluster.topic(name), partition
        end = (await self._reader.ends([place], stable=False))[place]
        async for batch in self._reader.scan(place, 0, end):
            if batch.records:
                return True
        return False

    @contextlib.asynccontextmanager
    async def _fenced(self, partition: int, role: str = "") -> AsyncIterator[Transactor]:
        transactor = Transactor(self._cluster, partition, role)
        try:
            await transactor.fence()
            yield transactor
        finally:
            await transactor.close()
