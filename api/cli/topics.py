"""`foldbox topics`: what to ask for on a cluster where Foldbox may not create topics."""

import shlex
from typing import Annotated

import typer


def topics(
    namespace: Annotated[str, typer.Option(envvar="FOLDBOX_NAMESPACE")] = "foldbox",
    brokers: Annotated[str, typer.Option(envvar="FOLDBOX_BROKERS")] = "localhost:9092",
    partitions: Annotated[int | None, typer.Option(envvar="FOLDBOX_PARTITIONS", min=1)] = None,
    replicas: Annotated[int, typer.Option(envvar="FOLDBOX_REPLICAS", min=1)] = 3,
    user: Annotated[
        str, typer.Option(envvar="FOLDBOX_KAFKA_USERNAME", help="Who the workers log in as.")
    ] = "foldbox",
) -> None:
    """Print the topics, settings and ACLs that a store needs, as commands for Kafka's own tools.

    It connects to nothing.
    """
    from foldbox.streams.kafka import needs
    from foldbox.streams.kafka.cluster import Cluster

    cluster = Cluster(brokers, namespace)
    server = ["--bootstrap-server", brokers]
    count = str(partitions or needs.PARTITIONS_DEFAULT)
    for name, settings in needs.settings(replicas).items():
        words = ["--create", "--topic", cluster.topic(name), "--partitions", count]
        words += ["--replication-factor", str(replicas)]
        words += [
            word for key, value in settings.items() for word in ("--config", f"{key}={value}")
        ]
        print(shlex.join(["kafka-topics.sh", *server, *words]))
    for right in needs.rights(namespace):
        words = ["--add", "--allow-principal", f"User:{user}", f"--{right.resource}", right.name]
        words += ["--resource-pattern-type", right.pattern]
        words += [word for operation in right.operations for word in ("--operation", operation)]
        print(shlex.join(["kafka-acls.sh", *server, *words]))
