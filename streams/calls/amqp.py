"""The action `amqp`: a persistent message, confirmed by the broker.

There is one connection for each login. A publish has a channel to itself, because an error closes
the channel that it happens on, and hands it on to the next if all went well.
"""

import asyncio
import contextlib
import contextvars
import logging
from dataclasses import dataclass, field
from typing import Final

import aio_pika
from aio_pika.abc import AbstractChannel, AbstractConnection, AbstractExchange
from aiormq import exceptions
from yarl import URL

from foldbox.schemas.codec import encode
from foldbox.schemas.values import Json
from foldbox.streams.calls.attempts import Attempt, CallFailed
from foldbox.streams.calls.destinations import origin_of

_NAME_BYTES_MAX: Final = 255
_DECLARED_MAX: Final = 1000
_CLOSE_SECONDS_MAX: Final = 1.0
_FINAL: Final = (
    exceptions.AuthenticationError,
    exceptions.ProbableAuthenticationError,
    exceptions.ChannelAccessRefused,
    exceptions.ChannelPreconditionFailed,
)

# The libraries log whole frames, passwords included. What they say of our connections is dropped.
_ours: Final = contextvars.ContextVar("foldbox_amqp", default=False)
for _name in "aiormq.connection", "aiormq.channel", "aio_pika.connection", "aio_pika.exchange":
    logging.getLogger(_name).addFilter(lambda _: not _ours.get())


@dataclass
class _Link:
    connection: AbstractConnection
    idle: list[AbstractChannel] = field(default_factory=list)
    declared: set[str] = field(default_factory=set)

    @property
    def is_open(self) -> bool:
        transport = self.connection.transport
        return transport is not None and not transport.connection.is_closed

    async def publish(self, exchange: str, key: str, message: aio_pika.Message) -> None:
        channel = self.idle.pop() if self.idle else await self.connection.channel()
        try:
            await (await self._exchange(channel, exchange)).publish(message, key, mandatory=False)
        except BaseException:
            self.declared.discard(exchange)  # it may have been deleted
            await _close(channel)
            raise
        self.idle.append(channel)

    async def _exchange(self, channel: AbstractChannel, name: str) -> AbstractExchange:
        if not name or name.startswith("amq.") or name in self.declared:
            return await channel.get_exchange(name, ensure=False)
        exchange = await channel.declare_exchange(name, aio_pika.ExchangeType.TOPIC, durable=True)
        if len(self.declared) < _DECLARED_MAX:
            self.declared.add(name)
        return exchange


class Amqp:
    def __init__(self) -> None:
        self._links: dict[URL, _Link] = {}
        self._connecting: dict[str, asyncio.Lock] = {}

    async def close(self) -> None:
        _ours.set(True)
        await asyncio.gather(*(_close(link.connection) for link in self._links.values()))

    async def send(self, url: URL, arguments: list[Json], attempt: Attempt) -> Json:
        """`arguments` are those after the URL."""
        exchange, key, content = arguments[:3]
        for name in exchange, key:
            if not isinstance(name, str) or len(name.encode()) > _NAME_BYTES_MAX:
                raise CallFailed(f"an exchange and a key are text of up to {_NAME_BYTES_MAX} bytes")
        if url.raw_query_string:  # such options name local files, and can turn TLS checks off
            raise CallFailed("an AMQP URL cannot have options after a ?")
        token = _ours.set(True)
        try:
            await (await self._link(url)).publish(exchange, key, _message(content, attempt))
        except Exception as error:
            message = f"{origin_of(url)} did not take the message: {error!r}"
            raise CallFailed(message, retry=not isinstance(error, _FINAL)) from None
        finally:
            _ours.reset(token)
        return {}

    async def _link(self, url: URL) -> _Link:
        async with self._connecting.setdefault(origin_of(url), asyncio.Lock()):
            link = self._links.get(url)
            if link is None or not link.is_open:
                link = self._links[url] = _Link(await aio_pika.connect(url))
            return link


def _message(content: Json, attempt: Attempt) -> aio_pika.Message:
    is_text = isinstance(content, str)
    return aio_pika.Message(
        content.encode() if is_text else encode(content),
        content_type="text/plain" if is_text else "application/json",
        delivery_mode=aio_pika.DeliveryMode.PERSISTENT,
        message_id=attempt.idempotency_key,
        headers={"Idempotency-Key": attempt.idempotency_key},
    )


async def _close(resource: AbstractChannel | AbstractConnection) -> None:
    with contextlib.suppress(Exception):
        async with asyncio.timeout(_CLOSE_SECONDS_MAX):
            await resource.close()
