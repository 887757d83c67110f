"""A real `redis-server`, on a socket of its own."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import redis

from foldbox import LWWSet
from support.hosts import wait_for


@pytest.fixture(scope="session")
def redis_socket():
    if not (program := shutil.which("redis-server")):
        reason = "redis-server is not installed (on Debian: apt-get install redis-server)"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    # pytest's own folders can be too deep for a socket's path.
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder) / "redis"
        options = ["--port", "0", "--unixsocket", socket, "--save", "", "--dir", folder]
        with subprocess.Popen([program, *options], stdout=subprocess.DEVNULL) as server:
            try:
                wait_for(lambda: _answers(socket), what="redis-server")
                yield str(socket)
            finally:
                server.terminate()


@pytest.fixture
def redis_client(redis_socket):
    """A client of an empty database."""
    with redis.Redis(unix_socket_path=redis_socket) as client:
        client.flushall()
        yield client


def _answers(socket):
    try:
        with redis.Redis(unix_socket_path=str(socket)) as client:
            return socket.exists() and client.ping()
    except redis.ConnectionError:
        return False


@pytest.fixture(params=["memory", "redis"])
def new_lwwset(request):
    """Makes empty sets on each backend."""
    if request.param == "memory":
        return LWWSet
    client, numbers = request.getfixturevalue("redis_client"), itertools.count()
    return lambda **options: LWWSet.in_redis(client, f"set{next(numbers)}", **options)
