"""Reading any partition from any offset, committed records only.

A consumer keeps positions, prefetches and long-polls, none of which suits a restore or a gap. This
asks the brokers directly, over one connection to each for the whole worker.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from typing import Any, Final, Self

from aiokafka import TopicPartition, errors
from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.offset import OffsetRequest
from aiokafka.record.memory_records import MemoryRecords

from foldbox.schemas.errors import StoreError, Unavailable
from foldbox.streams.kafka.cluster import Cluster
from foldbox.streams.kafka.overrides import unpack
from foldbox.streams.log import READ_BYTES, Batch, Hint

Place = tuple[str, int]
"""A topic and a partition."""

REQUEST_SECONDS_MAX: Final = 10.0
_RETRY_SECONDS: Final = 0.05
_LATEST, _EARLIEST = -1, -2


class OutOfRange(StoreError):
    """The partition no longer has this offset, or has not reached it."""


class Reader:
    def __init__(self, cluster: Cluster) -> None:
        timeout_ms = int(REQUEST_SECONDS_MAX * 1000)
        self._client = AIOKafkaClient(
            client_id="foldbox-reader", request_timeout_ms=timeout_ms, **cluster.client_options()
        )

    async def __aenter__(self) -> Self:
        await self._client.bootstrap()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._client.close()

    async def fetch(self, place: Place, offset: int, bytes_max: int = READ_BYTES) -> Batch:
        """About so many bytes of records from `offset` on. It does not wait for new ones."""
        return (await self.stream(place, offset, bytes_max)).parsed()

    async def stream(self, place: Place, offset: int, bytes_max: int) -> Hint:
        topic, partition = place
        wanted = [(topic, [(partition, offset, bytes_max)])]
        patience = _Patience(self._client, [place])
        while True:
            request = FetchRequest(0, 0, bytes_max, 1, wanted)
            for _, (_, code, _, _, _, aborted, *_, data) in await self._ask(place, request):
                if code == errors.OffsetOutOfRangeError.errno:
                    raise OutOfRange(f"{topic} partition {partition} has no offset {offset}")
                if _succeeded(code, place):
                    return unpack(MemoryRecords(data or b""), aborted or (), offset)
            await patience.wait()

    async def scan(self, place: Place, start: int, end: int) -> AsyncIterator[Batch]:
        """Batches from `start` until one reaches `end`, waiting out open transactions."""
        clock = asyncio.get_running_loop().time
        moved = clock()
        while start < end:
            batch = await self.fetch(place, start)
            if batch.end > start:
                yield batch
                start, moved = batch.end, clock()
            elif clock() - moved > 3 * REQUEST_SECONDS_MAX:
                raise Unavailable(f"a transaction stays open in {place[0]} partition {place[1]}")
            else:
                await asyncio.sleep(_RETRY_SECONDS)

    async def ends(self, places: Iterable[Place], stable: bool = True) -> dict[Place, int]:
        """Where each partition ends. The `stable` end stops at the first open transaction."""
        return await self._offsets(list(places), _LATEST, stable)

    async def starts(self, places: Iterable[Place]) -> dict[Place, int]:
        return await self._offsets(list(places), _EARLIEST, stable=False)

    async def _offsets(self, places: list[Place], which: int, stable: bool) -> dict[Place, int]:
        found: dict[Place, int] = {}
        patience = _Patience(self._client, places)
        while True:
            by_leader: dict[int | None, list[Place]] = defaultdict(list)
            for place in places:
                if place not in found:
                    by_leader[self._leader(place)].append(place)
            for group in by_leader.values():
                partitions = defaultdict(list)
                for topic, partition in group:
                    partitions[topic].append((partition, which))
                request = OffsetRequest(-1, int(stable), list(partitions.items()))
                for topic, (partition, code, _, offset, *_) in await self._ask(group[0], request):
                    if _succeeded(code, (topic, partition)):
                        found[topic, partition] = offset
            if len(found) == len(set(places)):
                return found
            await patience.wait()

    async def _ask(self, place: Place, request: Any) -> list[tuple[str, Any]]:
        """The answer of the leader of `place`, partition by partition; empty if there is none."""
        leader = self._leader(place)
        if leader is None:
            return []
        # A broker answers a connection's requests in turn, so large ones get their own.
        large = isinstance(request, FetchRequest)
        group = ConnectionGroup.DEFAULT if large else ConnectionGroup.COORDINATION
        try:
            response = await self._client.send(leader, request, group=group)
        except errors.KafkaError:
            return []
        return [(topic, answer) for topic, answers in response.topics for answer in answers]

    def _leader(self, place: Place) -> int | None:
        leader = self._client.cluster.leader_for_partition(TopicPartition(*place))
        return None if leader in (None, -1) else int(leader)


class _Patience:
    """The pause between two tries, which finds fresh leaders, and raises once time is up."""

    def __init__(self, client: AIOKafkaClient, places: list[Place]) -> None:
        self._client, self._places = client, places
        self._deadline: float | None = None

    async def wait(self) -> None:
        now = asyncio.get_running_loop().time()
        if self._deadline is None:
            self._deadline = now + REQUEST_SECONDS_MAX
        elif now < self._deadline:
            await asyncio.sleep(_RETRY_SECONDS)
        else:
            topic, partition = self._places[0]
            raise Unavailable(f"no broker answers for {topic} partition {partition}")
        for topic, _ in self._places:
            self._client.add_topic(topic)
        await asyncio.wait([self._client.force_metadata_update()], timeout=2)


def _succeeded(code: int, place: Place) -> bool:
    """Anything but a missing right may pass, as leaders move."""
    if code == errors.TopicAuthorizationFailedError.errno:
        raise StoreError(f"this user may not read {place[0]}; `foldbox topics` lists the ACLs")
    return code == 0
