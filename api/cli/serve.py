"""`foldbox serve`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from foldbox.cli.kit import options
from foldbox.cli.kit.exits import fail
from foldbox.streams.calls.settings import CONCURRENCY, Calls


def _option(name: str, meaning: str, **more: Any) -> Any:
    variable = f"FOLDBOX_{name.upper().replace('-', '_')}"
    return typer.Option(f"--{name}", envvar=variable, help=meaning, **more)


def _file(name: str, meaning: str) -> Any:
    return _option(name, meaning, exists=True, dir_okay=False, metavar="FILE")


def serve(
    data: Annotated[
        Path, _option("data", "The store, or with --brokers this worker's local copy.")
    ] = Path("foldbox-data"),
    app: options.App = None,
    allow: Annotated[
        list[str] | None, _option("allow", "A destination that machines may call.", metavar="URL")
    ] = None,
    secret: Annotated[
        list[str] | None,
        _option("secret", "Where FOLDBOX_SECRET_NAME may be sent.", metavar="NAME=DESTINATION"),
    ] = None,
    call_concurrency: Annotated[
        int, _option("call-concurrency", "Calls at once, per destination and partition.", min=0)
    ] = CONCURRENCY,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        _option("log-level", "How much to log.", case_sensitive=False),
    ] = "info",
    host: Annotated[
        str, _option("host", "Where to listen. Beyond loopback it takes a token.")
    ] = "127.0.0.1",
    port: Annotated[int, _option("port", "0 takes a free one.", min=0, max=65535)] = 8080,
    token: Annotated[str | None, _option("token", "A secret with admin rights.")] = None,
    tokens: Annotated[
        Path | None, _file("tokens", "A TOML file of tokens, with rights and key prefixes.")
    ] = None,
    tls_cert: Annotated[
        Path | None, _file("tls-cert", "Serve HTTPS with this PEM certificate.")
    ] = None,
    tls_key: Annotated[Path | None, _file("tls-key", "The certificate's key.")] = None,
    workers: Annotated[
        int, _option("workers", "Processes to run on this machine.", min=1, max=256)
    ] = 1,
    advertise: Annotated[
        str | None, _option("advertise", "Where other workers reach this one.", metavar="URL")
    ] = None,
    worker_port: Annotated[
        int,
        _option("worker-port", "The first of the processes' own ports.", min=0, max=65000),
    ] = 0,
    worker_secret: Annotated[
        str | None, _option("worker-secret", "What workers show each other, if tokens differ.")
    ] = None,
    worker_ca: Annotated[
        Path | None, _file("worker-ca", "Who signed the other workers' certificates.")
    ] = None,
    standbys: Annotated[int, _option("standbys", "Warm copies of each partition.", min=0)] = 1,
    session_timeout_ms: Annotated[
        int, _option("session-timeout-ms", "When a silent worker is gone.", min=1000)
    ] = 6000,
    brokers: Annotated[
        str | None, _option("brokers", "Run on Kafka: host:port, with commas between.")
    ] = None,
    namespace: Annotated[
        str, _option("namespace", "Begins the topics' names, and names the group.")
    ] = "foldbox",
    partitions: Annotated[
        int | None, _option("partitions", "For topics that are yet to be made.", min=1)
    ] = None,
    replicas: Annotated[
        int | None, _option("replicas", "For topics that are yet to be made.", min=1)
    ] = None,
    kafka_tls: Annotated[bool, _option("kafka-tls", "Use TLS.")] = False,
    kafka_ca: Annotated[
        Path | None, _file("kafka-ca", "Who signed the brokers' certificates.")
    ] = None,
    kafka_cert: Annotated[
        Path | None, _file("kafka-cert", "A certificate to show the brokers.")
    ] = None,
    kafka_key: Annotated[Path | None, _file("kafka-key", "That one's key.")] = None,
    kafka_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"],
        _option("kafka-mechanism", "How to log in.", case_sensitive=False),
    ] = "SCRAM-SHA-512",
    kafka_username: Annotated[
        str | None, _option("kafka-username", "Log in with SASL as this user.")
    ] = None,
    kafka_password: Annotated[
        str | None, _option("kafka-password", "That user's password.")
    ] = None,
) -> None:
    """Run a worker with its HTTP API, on a folder or on Kafka."""
    from foldbox.http import process
    from foldbox.http.access import Access, Token, read_tokens
    from foldbox.serving import Kafka
    from foldbox.streams.kafka.cluster import Cluster, Security

    if not brokers and max(partitions or 1, workers) > 1:
        fail("a folder is one partition with one worker; --partitions and --workers need --brokers")
    if not tls_cert and (tls_key or worker_ca):
        fail("--tls-key and --worker-ca need --tls-cert")
    named = read_tokens(tokens) if tokens else {}
    if token is not None and named.setdefault("admin", Token(token, "admin")).secret != token:
        fail(f"--token makes a token named 'admin', and {tokens} has another")
    security = Security(
        tls=kafka_tls,
        ca_file=kafka_ca,
        cert_file=kafka_cert,
        key_file=kafka_key,
        mechanism=kafka_mechanism,
        username=kafka_username,
        password=kafka_password,
    )
    kafka = None
    if brokers:
        cluster = Cluster(brokers, namespace, security)
        kafka = Kafka(cluster, partitions, replicas, standbys, session_timeout_ms)
    process.run(
        process.Settings(
            folder=data,
            kafka=kafka,
            host=host,
            port=port,
            advertise=advertise,
            workers=workers,
            worker_port=worker_port,
            access=Access(named, worker_secret),
            tls=process.Tls(tls_cert, tls_key, worker_ca) if tls_cert else None,
            calls=Calls.from_environment(allow or (), secret or (), call_concurrency),
            load_app=partial(options.load_app, app),
            log_level=log_level,
        )
    )
