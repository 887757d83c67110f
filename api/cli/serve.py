"""`foldbox serve`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from foldbox.cli.kit import options, stores
from foldbox.cli.kit.exits import fail
from foldbox.cli.kit.stores import file, option
from foldbox.streams.calls.settings import CONCURRENCY, Calls

if TYPE_CHECKING:
    from foldbox.streams.tools.sites import Address


@stores.named
def serve(
    store: "Address",
    app: options.App = None,
    allow: Annotated[
        list[str] | None, option("allow", "A destination that machines may call.", metavar="URL")
    ] = None,
    secret: Annotated[
        list[str] | None,
        option("secret", "Where FOLDBOX_SECRET_NAME may be sent.", metavar="NAME=DESTINATION"),
    ] = None,
    call_concurrency: Annotated[
        int, option("call-concurrency", "Calls at once, per destination and partition.", min=0)
    ] = CONCURRENCY,
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        option("log-level", "How much to log.", case_sensitive=False),
    ] = "info",
    host: Annotated[
        str, option("host", "Where to listen. Beyond loopback it takes a token.")
    ] = "127.0.0.1",
    port: Annotated[int, option("port", "0 takes a free one.", min=0, max=65535)] = 8080,
    token: Annotated[str | None, option("token", "A secret with admin rights.")] = None,
    tokens: Annotated[
        Path | None, file("tokens", "A TOML file of tokens, with rights and key prefixes.")
    ] = None,
    tls_cert: Annotated[
        Path | None, file("tls-cert", "Serve HTTPS with this PEM certificate.")
    ] = None,
    tls_key: Annotated[Path | None, file("tls-key", "The certificate's key.")] = None,
    workers: Annotated[
        int, option("workers", "Processes to run on this machine.", min=1, max=256)
    ] = 1,
    advertise: Annotated[
        str | None, option("advertise", "Where other workers reach this one.", metavar="URL")
    ] = None,
    worker_port: Annotated[
        int,
        option("worker-port", "The first of the processes' own ports.", min=0, max=65000),
    ] = 0,
    worker_secret: Annotated[
        str | None, option("worker-secret", "What workers show each other, if tokens differ.")
    ] = None,
    worker_ca: Annotated[
        Path | None, file("worker-ca", "Who signed the other workers' certificates.")
    ] = None,
    standbys: Annotated[int, option("standbys", "Warm copies of each partition.", min=0)] = 1,
    session_timeout_ms: Annotated[
        int, option("session-timeout-ms", "When a silent worker is gone.", min=1000)
    ] = 6000,
    keep_commands: Annotated[
        int | None,
        option(
            "keep-commands",
            "Trim the commands older than this, such as 30d. By default all are kept.",
            parser=stores.milliseconds,
            metavar="AGE",
        ),
    ] = None,
    partitions: stores.Partitions = None,
    replicas: stores.Replicas = None,
) -> None:
    """Run a worker with its HTTP API, on a folder or on Kafka."""
    from foldbox.http import process
    from foldbox.http.access import Access, Token, read_tokens
    from foldbox.serving import Kafka

    if not store.cluster and max(partitions or 1, workers) > 1:
        fail("a folder is one partition with one worker; --partitions and --workers need --brokers")
    if not tls_cert and (tls_key or worker_ca):
        fail("--tls-key and --worker-ca need --tls-cert")
    named = read_tokens(tokens) if tokens else {}
    if token is not None and named.setdefault("admin", Token(token, "admin")).secret != token:
        fail(f"--token makes a token named 'admin', and {tokens} has another")
    kafka = None
    if store.cluster:
        kafka = Kafka(store.cluster, partitions, replicas, standbys, session_timeout_ms)
    process.run(
        process.Settings(
            folder=store.folder,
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
            keep_ms=keep_commands,
        )
    )
