"""Putting a host together, the same way for `foldbox serve` and for a folder opened in process."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Final

from foldbox.streams.calls.runner import make_calls
from foldbox.streams.calls.settings import Calls
from foldbox.streams.embedded import EmbeddedHost
from foldbox.streams.host import Host
from foldbox.streams.kafka.cluster import Cluster
from foldbox.streams.tenure import Service

SERVICES: Final[list[Service]] = []
"""What runs beside every partition, on a folder and on Kafka alike."""


@dataclass(frozen=True)
class Kafka:
    """A worker's place in a cluster. `partitions` and `replicas` count when topics are made."""

    cluster: Cluster
    partitions: int | None = None
    replicas: int | None = None
    standbys: int = 1
    session_timeout_ms: int = 6000


def make_host(
    folder: Path,
    kafka: Kafka | None = None,
    url: str = "",
    calls: Calls | None = None,
    keep_ms: int | None = None,
) -> Host:
    """A host that has yet to be started. `url` is where other workers reach this one."""
    services: list[Service] = [*SERVICES, partial(make_calls, calls or Calls.from_environment())]
    if keep_ms is not None:
        from foldbox.streams.tools.trim import Trimmer

        services.append(Trimmer(keep_ms))
    if kafka is None:
        return EmbeddedHost(folder, services)

    from foldbox.streams.kafka.host import KafkaHost  # a folder never needs Faust

    return KafkaHost(
        folder,
        kafka.cluster,
        url=url,
        partitions=kafka.partitions,
        replicas=kafka.replicas,
        standbys=kafka.standbys,
        session_timeout_ms=kafka.session_timeout_ms,
        services=services,
    )
