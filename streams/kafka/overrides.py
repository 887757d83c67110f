"""Every place where Foldbox reaches inside aiokafka. Each cure has a test that fails without it."""

import asyncio
import contextlib
import logging
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from itertools import chain
from typing import Any

from aiokafka import AIOKafkaProducer, ConsumerRecord
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.consumer.fetcher import FetchResult
from aiokafka.errors import CorruptRecordException, KafkaError
from aiokafka.protocol.transaction import EndTxnRequest
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

from foldbox.streams.log import Hint, Record

_Pair = tuple[bytes | None, bytes | None]

whole_fetches: ContextVar[Callable[[int], int] | None] = ContextVar("whole_fetches", default=None)
"""While set, a consumer gives each partition's fetch as one record whose value is a `Hint`.

It then skips what lies below the offset that this function gives for the partition.
"""


def unpack(fetched: Any, aborted: Iterable[tuple[int, int]], start: int) -> Hint:
    """The committed records in a fetch from `start`, given its aborted (producer, offset) pairs.

    aiokafka's own loop wraps every record, at more cost than a fold. It also fails for good on the
    empty control batch that the cleaner can leave behind after a fence.
    """
    upcoming = deque(sorted(aborted, key=lambda pair: pair[1]))
    aborting: set[int] = set()
    committed: list[Iterable[Record]] = []
    end = start
    while fetched.has_next():
        batch = fetched.next_batch()
        if not batch.validate_crc():
            raise CorruptRecordException(f"bad checksum in the batch at {batch.base_offset}")
        while upcoming and upcoming[0][1] < batch.next_offset:
            aborting.add(upcoming.popleft()[0])
        if batch.is_control_batch:
            if any(ControlRecord.parse(marker.key) == ABORT_MARKER for marker in batch):
                aborting.discard(batch.producer_id)
        elif not (batch.is_transactional and batch.producer_id in aborting):
            whole = batch.base_offset >= start
            committed.append(batch if whole else (each for each in batch if each.offset >= start))
        end = max(end, batch.next_offset)
    return Hint(start, chain.from_iterable(committed), end)


def _get_all(result: Any, max_records: int | None = None) -> Any:
    if (wanted_from := whole_fetches.get()) is None:
        return _stock_get_all(result, max_records)
    place, fetch = result._topic_partition, result._partition_records
    if not result.has_more() or not result.check_assignment(place):
        return []
    batch = unpack(fetch._records, fetch._aborted_transactions, fetch.next_fetch_offset)
    fetch.next_fetch_offset = max(batch.end, wanted_from(place.partition))
    fetch._records_iterator = None  # a cycle, which would hold the bytes until a collection
    result._update_position()
    result._partition_records = None
    return [ConsumerRecord(*place, batch.end - 1, 0, 0, None, batch, None, 0, 0, ())]


_stock_get_all, FetchResult.getall = FetchResult.getall, _get_all


class Admin(AIOKafkaAdminClient):  # type: ignore[misc]
    """Asks the next broker when one is down. aiokafka picks one at random, and fails with it."""

    async def _send_request(self, request: Any, node_id: int | None = None) -> Any:
        if node_id is None:
            nodes = [broker.nodeId for broker in self._client.cluster.brokers()]
            *others, node_id = random.sample(nodes, len(nodes))
            for other in others:
                with contextlib.suppress(KafkaError):
                    return await self._client.send(other, request)
        return await self._client.send(node_id, request)


def fill(batch: Any, pairs: Iterator[_Pair], timestamp: int) -> _Pair | None:
    """Add keys and values to a batch until one does not fit, and return that one.

    The batch's own `append` spends two thirds of its time on serialisers that are not set.
    """
    append, count = batch._builder.append, batch._relative_offset
    no_headers: list[Any] = []
    left_over = None
    for key, value in pairs:
        if append(count, timestamp, key, value, no_headers) is None:
            left_over = key, value
            break
        count += 1
    batch._relative_offset = count
    return left_over


def commit_at_most_once(producer: AIOKafkaProducer) -> None:
    """Make a commit that goes unanswered fatal to `producer`.

    aiokafka would send it again. The first might only be delayed, and when it arrived it would
    commit the next transaction half-way. A new producer has a new epoch, which shuts it out.
    """
    send = producer.client.send

    async def send_once(node: int, request: Any, **options: Any) -> Any:
        try:
            return await send(node, request, **options)
        except KafkaError as error:
            if isinstance(request, EndTxnRequest):
                raise ConnectionError(f"a commit went unanswered: {error!r}") from error
            raise

    producer.client.send = send_once


async def abandon(producer: AIOKafkaProducer) -> None:
    """Stop a producer at once. Its own `stop` waits for deliveries, which retry for ever."""
    producer._closed = True
    task = producer._sender.sender_task
    while task is not None and not task.done():
        task.cancel()  # the first time, it only begins to wait for its requests
        await asyncio.wait([task], timeout=0.01)
    if task is not None and not task.cancelled():
        task.exception()
    producer._message_accumulator.fail_all(KafkaError("the producer was abandoned"))
    await producer.client.close()


def is_news(record: logging.LogRecord) -> bool:
    """A failed producer leaves its error in futures that nobody awaits, and we have logged it."""
    error = record.exc_info[1] if record.exc_info else None
    return not (isinstance(error, KafkaError) and "never retrieved" in record.getMessage())
