"""Naming a store by its folder or its brokers: the same flags for `serve` and for every tool."""

import functools
import gc
import inspect
import logging
import re
import signal
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Final, Literal, TypeVar

import typer

if TYPE_CHECKING:
    from foldbox.streams.tools.sites import Address

T = TypeVar("T")

_UNIT_MS: Final = {"s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}


def option(name: str, meaning: str, **more: Any) -> Any:
    variable = f"FOLDBOX_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", envvar=variable, help=meaning, **more)


def file(name: str, meaning: str) -> Any:
    return option(name, meaning, exists=True, dir_okay=False, metavar="FILE")


def milliseconds(age: str) -> int:
    """A number with no unit is refused, since a wrong guess would delete commands."""
    if found := re.fullmatch(r"([0-9]{1,9}) ?([smhd])|0", age.strip()):
        return int(found[1]) * _UNIT_MS[found[2]] if found[1] else 0
    raise typer.BadParameter("give a whole number with s, m, h or d, such as 30d")


Partitions = Annotated[
    int | None, option("partitions", "For topics that are yet to be made.", min=1)
]
Replicas = Annotated[int | None, option("replicas", "For topics that are yet to be made.", min=1)]


def _address(
    data: Annotated[
        Path, option("data", "The store, or with --brokers a worker's local copy.")
    ] = Path("foldbox-data"),
    brokers: Annotated[
        str | None, option("brokers", "The store is on Kafka: host:port, with commas between.")
    ] = None,
    namespace: Annotated[
        str, option("namespace", "Begins the topics' names, and names the group.")
    ] = "foldbox",
    topic_format: Annotated[
        Literal["json", "avro"],
        option("topic-format", "How rows and results are written to the topics."),
    ] = "json",
    schema_registry: Annotated[
        str | None,
        option("schema-registry", "For commands in the Confluent framing.", metavar="URL"),
    ] = None,
    kafka_tls: Annotated[bool, option("kafka-tls", "Use TLS.")] = False,
    kafka_ca: Annotated[
        Path | None, file("kafka-ca", "Who signed the brokers' certificates.")
    ] = None,
    kafka_cert: Annotated[
        Path | None, file("kafka-cert", "A certificate to show the brokers.")
    ] = None,
    kafka_key: Annotated[Path | None, file("kafka-key", "That one's key.")] = None,
    kafka_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"],
        option("kafka-mechanism", "How to log in.", case_sensitive=False),
    ] = "SCRAM-SHA-512",
    kafka_username: Annotated[
        str | None, option("kafka-username", "Log in with SASL as this user.")
    ] = None,
    kafka_password: Annotated[str | None, option("kafka-password", "That user's password.")] = None,
) -> "Address":
    from foldbox.streams.kafka.cluster import Cluster, Security
    from foldbox.streams.tools.sites import Address

    if not brokers:
        return Address(data.expanduser())
    security = Security(
        tls=kafka_tls,
        ca_file=kafka_ca,
        cert_file=kafka_cert,
        key_file=kafka_key,
        mechanism=kafka_mechanism,
        username=kafka_username,
        password=kafka_password,
    )
    cluster = Cluster(brokers, namespace, security, topic_format, schema_registry)
    return Address(data.expanduser(), cluster)


def named(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags above. Its first parameter gets the `Address` that they name."""
    flags = inspect.signature(_address).parameters
    _, *own = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def run(**given: Any) -> None:
        command(_address(**{name: given.pop(name) for name in flags}), **given)

    # typer reads both of these, and has no other way to share a group of options.
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *flags.values())]
    vars(run)["__signature__"] = inspect.Signature(parameters)
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def run(work: Coroutine[Any, Any, T]) -> T:
    """Run a tool to its end. Being told to stop is like Ctrl-C, so scratch files are removed."""
    import asyncio

    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # what matters is raised
    gc.set_threshold(100_000, 20, 20)  # a fetch is thousands of objects with no cycles
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return asyncio.run(work)
