"""`foldbox serve` as a process: its sockets, its signals, and its workers if it has several.

Several workers are several processes. All accept on the one public socket, and each also has a
socket of its own, which is the address that it gives the cluster.
"""

import asyncio
import contextlib
import gc
import logging
import multiprocessing
import multiprocessing.connection
import signal
import socket
import ssl
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Final

from yarl import URL

from foldbox.http.access import Access
from foldbox.http.peers import Peers
from foldbox.http.remote import check_address
from foldbox.http.server import Server, address_of, bind, check_exposure
from foldbox.http.throttle import Throttle
from foldbox.http.transport import Transport
from foldbox.router import Router
from foldbox.schemas.errors import FoldboxError, StoreError
from foldbox.serving import Kafka, make_host
from foldbox.streams.calls.settings import Calls
from foldbox.streams.folder import check_vacant

logger = logging.getLogger("foldbox.serve")

_STOP_SIGNALS: Final = (signal.SIGTERM, signal.SIGINT)


@dataclass(frozen=True)
class Tls:
    cert_file: Path
    key_file: Path | None = None
    ca_file: Path | None = None
    """Who vouches for the other workers. By default: the system's authorities, and `cert_file`."""

    def contexts(self) -> tuple[ssl.SSLContext, ssl.SSLContext]:
        """One to listen with, and one to call other workers with."""
        try:
            server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            server.load_cert_chain(self.cert_file, self.key_file, password="")
            client = ssl.create_default_context(cafile=self.ca_file)
            if self.ca_file is None:
                client.load_verify_locations(self.cert_file)
                client.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        except OSError as error:
            raise StoreError(
                f"{self.cert_file} and its key cannot be loaded: {error}. They must be PEM files "
                "that belong together, and the key must have no passphrase."
            ) from None
        return server, client


@dataclass(frozen=True, kw_only=True)
class Settings:
    folder: Path
    kafka: Kafka | None = None
    host: str = "127.0.0.1"
    port: int = 8080
    advertise: str | None = None
    workers: int = 1
    worker_port: int = 0
    access: Access = field(default_factory=Access)
    tls: Tls | None = None
    calls: Calls = field(default_factory=Calls)
    load_app: Callable[[], object] | None = None
    """Imports users' modules. Each process calls it."""
    log_level: str = "info"
    keep_ms: int | None = None
    """Commands older than this are trimmed."""


def run(settings: Settings) -> None:
    """Serve until SIGTERM or SIGINT. Raises `StoreError`, with the fix, if that cannot begin."""
    _prepare(settings)
    check_exposure(settings.host, settings.access)
    if settings.kafka and not settings.access.is_shared:
        raise StoreError(
            "workers need a secret that no caller can work out. Set --worker-secret, or add a "
            "token with admin rights and no prefix."
        )
    with bind(settings.host, settings.port) as public:
        if settings.workers == 1:
            _work(settings, [public], _advertised(settings, public), [])
        else:
            check_vacant(settings.folder)
            _Supervisor(settings, public).run()


def _prepare(settings: Settings) -> None:
    level, handler = settings.log_level.upper(), logging.StreamHandler()
    if level != "DEBUG":
        handler.addFilter(Throttle("aiokafka"))
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(name)s: %(message)s", handlers=[handler]
    )
    logging.getLogger("foldbox").setLevel(level)
    for library in "faust", "mode", "aiokafka":  # they warn of much that is routine
        logging.getLogger(library).setLevel("INFO" if level == "DEBUG" else "ERROR")
    # A checkpoint is thousands of objects with no cycles, which the default threshold would have
    # searched again and again.
    gc.set_threshold(100_000, 20, 20)
    if settings.load_app:
        settings.load_app()


def _advertised(settings: Settings, listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if settings.advertise:
        url = check_address(settings.advertise)
        return url if settings.workers == 1 else str(URL(url).with_port(port))
    if host not in ("0.0.0.0", "::"):
        host = settings.host
    elif settings.kafka:
        try:
            host = socket.getaddrinfo(socket.gethostname(), None, listener.family)[0][4][0]
        except OSError:
            raise StoreError("this machine's address is not known; set --advertise") from None
    return address_of(host, port, tls=settings.tls is not None)


def _work(settings: Settings, sockets: list[socket.socket], url: str, siblings: list[str]) -> None:
    if sys.platform == "win32":
        asyncio.run(_serve(settings, sockets, url, siblings))
    else:
        import resource

        import uvloop

        # Each connection takes a file, and the usual soft limit of 1,024 would starve the store.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, hard), hard))
        uvloop.run(_serve(settings, sockets, url, siblings))


async def _serve(
    settings: Settings, sockets: list[socket.socket], url: str, siblings: list[str]
) -> None:
    listening_tls, calling_tls = settings.tls.contexts() if settings.tls else (None, None)
    peers = Peers(Transport(settings.access.worker_secret, calling_tls))
    router = Router(
        make_host(settings.folder, settings.kafka, url, settings.calls, settings.keep_ms), peers
    )
    server = Server(router, settings.access, url, siblings)
    stop = _on_signals()
    try:
        starting = asyncio.ensure_future(router.host.start())
        await asyncio.wait([starting, stop], return_when=asyncio.FIRST_COMPLETED)
        if starting.cancel():
            await asyncio.wait([starting])
            return
        starting.result()
        async with server.listening(*sockets, tls=listening_tls) as address:
            logger.info("serving %s, with the API and console at %s", _store(settings), address)
            await stop
            await server.drain()
            # Keep refusing cleanly until the partitions have gone. To another worker, a connection
            # that just closes would leave the outcome unknown.
            await router.host.stop()
    finally:
        await router.close()


def _store(settings: Settings) -> str:
    if settings.kafka is None:
        return f"the folder {settings.folder}"
    cluster = settings.kafka.cluster
    brokers = ",".join(cluster.hosts)
    return f"the namespace {cluster.namespace} on {brokers} (cached in {settings.folder})"


def _on_signals() -> asyncio.Future[None]:
    loop = asyncio.get_running_loop()
    stop = loop.create_future()

    def request_stop() -> None:
        if not stop.done():
            stop.set_result(None)

    for number in _STOP_SIGNALS if sys.platform != "win32" else ():
        loop.add_signal_handler(number, request_stop)
    if parent := multiprocessing.parent_process():  # a worker must not outlive its supervisor
        loop.add_reader(parent.sentinel, request_stop)
        stop.add_done_callback(lambda _: loop.remove_reader(parent.sentinel))
    return stop


class _Supervisor:
    """Replaces a worker that was killed. One that gives up by itself ends them all."""

    def __init__(self, settings: Settings, public: socket.socket) -> None:
        self._settings, self._public = settings, public
        first = settings.worker_port
        self._own = [bind(settings.host, first and first + n) for n in range(settings.workers)]
        self._urls = [_advertised(settings, each) for each in self._own]

    def run(self) -> None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        workers: list[BaseProcess] = []
        try:
            workers.extend(map(self._start, range(self._settings.workers)))
            while True:
                multiprocessing.connection.wait([worker.sentinel for worker in workers])
                workers[:] = [self._keep(n, worker) for n, worker in enumerate(workers)]
        except KeyboardInterrupt:
            pass
        finally:
            for number in _STOP_SIGNALS:
                signal.signal(number, signal.SIG_IGN)
            for worker in multiprocessing.active_children():
                worker.terminate()
            for worker in multiprocessing.active_children():
                worker.join()

    def _keep(self, number: int, worker: BaseProcess) -> BaseProcess:
        if worker.exitcode is None:
            return worker
        if worker.exitcode > 0:
            raise StoreError(f"worker {number} could not go on, for the reason logged above")
        logger.warning("worker %d ended with %d, and starts again", number, worker.exitcode)
        return self._start(number)

    def _start(self, number: int) -> BaseProcess:
        settings = replace(self._settings, folder=self._settings.folder / f"worker-{number}")
        arguments = settings, [self._public, self._own[number]], self._urls[number], self._urls
        worker = multiprocessing.get_context("spawn").Process(target=_child, args=arguments)
        worker.start()
        logger.info("worker %d is process %d, at %s", number, worker.pid, self._urls[number])
        return worker


def _child(settings: Settings, sockets: list[socket.socket], url: str, siblings: list[str]) -> None:
    try:
        _prepare(settings)
        _work(settings, sockets, url, siblings)
    except FoldboxError as error:
        logger.error("%s", error)
        sys.exit(1)
