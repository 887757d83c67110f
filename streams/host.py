"""What the clients and the HTTP server need of whatever runs the partitions."""

from collections.abc import Mapping
from typing import Protocol

from foldbox.streams.owner import Owner


class Host(Protocol):
    """`EmbeddedHost` or `KafkaHost`. Use it from the event loop that started it."""

    @property
    def partitions(self) -> int: ...

    @property
    def owners(self) -> Mapping[int, Owner]:
        """The partitions that this worker owns at the moment."""

    @property
    def addresses(self) -> Mapping[int, str]:
        """The URL of each partition's owner, as far as it is known. A folder has none."""

    @property
    def joined(self) -> bool:
        """Whether this worker has been told which partitions are its own."""

    async def start(self) -> None:
        """Raises `StoreError`, with the fix, if the folder or the topics cannot be used."""

    async def stop(self) -> None: ...
