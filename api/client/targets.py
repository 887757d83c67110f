"""From a folder or an address to its backend. Each kind imports only what it needs."""

import contextlib
import os
import re
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from ssl import SSLContext
from urllib.parse import urlsplit

from foldbox.backend import Backend
from foldbox.client.link import Link
from foldbox.schemas.errors import StoreError
from foldbox.streams.calls.settings import Calls

Target = str | os.PathLike[str]


def is_url(target: Target) -> bool:
    return isinstance(target, str) and target.lower().startswith(("http://", "https://"))


def check_target(target: Target) -> None:
    """Refuse what is surely a mistyped address, rather than make a folder of that name."""
    if isinstance(target, str) and not (_has_host(target) if is_url(target) else _is_path(target)):
        raise StoreError(
            f"{target!r} is neither a folder nor a worker's address, such as http://127.0.0.1:8080"
        )


def _has_host(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _is_path(text: str) -> bool:
    return not re.fullmatch(r"\s*|\w+://.*|https?:.*|[\w.-]*:\d+(,.*)?/?", text)


def link_to(
    target: Target, token: str | None, tls: SSLContext | None, calls: Calls | None = None
) -> Link:
    check_target(target)
    if is_url(target):
        if calls:
            raise StoreError("`calls` is for a folder; a worker has its own settings for calls")
        token = token or os.environ.get("FOLDBOX_TOKEN")
        return Link(partial(_remote, str(target), token, tls), survives_fork=True)
    return Link(
        partial(_embedded, Path(target).expanduser().absolute(), calls), survives_fork=False
    )


@contextlib.asynccontextmanager
async def _remote(url: str, token: str | None, tls: SSLContext | None) -> AsyncIterator[Backend]:
    from foldbox.http.remote import Remote

    remote = Remote(url, token, tls)
    try:
        yield remote
    finally:
        await remote.close()


@contextlib.asynccontextmanager
async def _embedded(folder: Path, calls: Calls | None) -> AsyncIterator[Backend]:
    from foldbox.router import Router
    from foldbox.serving import make_host

    host = make_host(folder, calls=calls)
    router = Router(host)
    try:
        await host.start()
        yield router
    finally:
        await router.close()
