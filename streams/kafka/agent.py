"""The Faust app: group membership, sticky assignment with standbys, and the command agent.

It has no Faust tables and commits no offsets. It hands over each fetch as one event, since its
path costs some 60 µs an event, and what it hands over is only a hint (see `streams.intake`).
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

import faust
from faust.app.base import BootStrategy
from faust.serializers.schemas import Schema

from foldbox.streams.kafka import overrides
from foldbox.streams.kafka.cluster import Security
from foldbox.streams.kafka.link import Link
from foldbox.streams.log import Hint

_ECHO_PAUSE_SECONDS: Final = 0.025


@dataclass(frozen=True)
class Membership:
    """How this worker takes part in the group."""

    url: str
    standbys: int
    session_timeout_ms: int


@dataclass(frozen=True)
class Assignment:
    active: set[int]
    standby: set[int]
    addresses: dict[int, str]


class _Boot(BootStrategy):
    enable_kafka_producer = False
    enable_web = False


class _App(faust.App):
    BootStrategy = _Boot
    logger = logging.getLogger("faust.app")  # or it would log under this module's name and level
    echoed = False
    """Whether a delivery since the last fetch held nothing new."""
    wanted_from: Callable[[int], int]

    def _new_consumer(self) -> Any:
        consumer: Any = super()._new_consumer()
        consumer.in_transaction = True  # or it would read what publishers have aborted
        fetch = consumer._thread._fetch_records

        async def fetch_whole(*arguments: Any, **options: Any) -> Any:
            if self.echoed:
                # The partitions fold their own appends as soon as they are acknowledged. Fetching
                # each one back would double the cost of a caller's write, so let them gather.
                self.echoed = False
                await asyncio.sleep(_ECHO_PAUSE_SECONDS)
            overrides.whole_fetches.set(self.wanted_from)
            return await fetch(*arguments, **options)

        consumer._thread._fetch_records = fetch_whole
        return consumer


class _Unchanged(Schema[Any, Any]):
    def loads_key(self, app: Any, message: Any, **_: Any) -> Any:
        return None

    def loads_value(self, app: Any, message: Any, **_: Any) -> Any:
        return message.value


def build_app(
    link: Link,
    membership: Membership,
    scratch: Path,
    on_assignment: Callable[[Assignment], None],
    on_batch: Callable[[int, Hint], Awaitable[bool]],
    wanted_from: Callable[[int], int],
) -> faust.App:
    """`on_batch` returns whether the batch held anything new.

    `wanted_from` gives the offset below which a partition reads for itself. Any thread may call it.
    """
    session_seconds = membership.session_timeout_ms / 1000
    app = _App(
        link.cluster.namespace,
        broker=[f"kafka://{host}" for host in link.cluster.hosts],
        broker_client_id=link.client_id,
        broker_credentials=_credentials(link.cluster.security),
        broker_session_timeout=session_seconds,
        broker_heartbeat_interval=min(0.5, session_seconds / 4),
        broker_request_timeout=max(30.0, session_seconds),
        canonical_url=membership.url,
        consumer_auto_offset_reset="earliest",
        consumer_max_fetch_size=max(1 << 17, min(1 << 20, (8 << 20) // link.layout.partitions)),
        datadir=scratch,
        stream_buffer_maxsize=4,
        stream_wait_empty=False,
        table_standby_replicas=membership.standbys,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )
    app.wanted_from = wanted_from

    @app.agent(app.topic(link.commands, schema=_Unchanged(), acks=False), name="foldbox.commands")
    async def commands(stream: Any) -> None:
        async for event in stream.events():
            if not await on_batch(event.message.partition, event.value):
                app.echoed = True

    async def assigned(*_: Any, **__: Any) -> None:
        assignor: Any = app.assignor
        on_assignment(
            Assignment(
                active={place.partition for place in assignor.assigned_actives()},
                standby={place.partition for place in assignor.assigned_standbys()},
                addresses={
                    partition: url.rstrip("/")
                    for url, topics in assignor.external_topic_distribution.items()
                    for partition in topics.get(link.commands, ())
                },
            )
        )

    app.on_partitions_assigned.connect(assigned, weak=False)
    return app


def _credentials(security: Security) -> Any:
    context = security.ssl_context()
    if security.username is not None:
        return faust.SASLCredentials(
            username=security.username,
            password=security.password,
            mechanism=security.mechanism,
            ssl_context=context,
        )
    return context and faust.SSLCredentials(context)
