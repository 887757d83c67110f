"""`foldbox kafka`: a real broker to try things on."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from foldbox.cli.kit import exits, output


def kafka(
    data: Annotated[
        Path, typer.Option(envvar="FOLDBOX_KAFKA_DATA", help="Where the broker keeps its topics.")
    ] = Path("foldbox-kafka"),
    port: Annotated[int, typer.Option(envvar="FOLDBOX_KAFKA_PORT", min=1, max=65535)] = 9092,
) -> None:
    """Run one Apache Kafka broker on loopback, with neither Docker nor Java installed.

    It needs the `broker` extra, and the first run downloads Kafka. It is for trying things: one
    broker keeps one copy of the data.
    """
    from foldbox.broker import KAFKA_VERSION, LocalKafka

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that the broker stops with us
    output.note(f"Starting Apache Kafka {KAFKA_VERSION} in {data} ...")
    with LocalKafka(data, [port]) as cluster:
        output.note(f"Ready. Next: foldbox serve --brokers {cluster.address}")
        (broker,) = cluster.brokers
        broker.wait_until_stopped()
        exits.fail(f"Kafka stopped; its output is in {broker.output}")
