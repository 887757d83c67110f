import signal
from pathlib import Path

import hypothesis
import pytest

from foldbox.streams.store import Store
from support import vectors
from support.bench import Bench
from support.hosts import Cluster, Db, Deployment, Server

pytest_plugins = ["foldbox.testing", "support.rabbit", "support.redis_server", "support.brokers"]

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--vectors",
        type=Path,
        default=vectors.DEFAULT,
        metavar="DIR",
        help="the folder of conformance cases (default: the copy in tests/conformance)",
    )


def pytest_configure(config):
    # A background job ignores Ctrl-C, and so would every process that a test sends it to.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "vectors(name, where=): run for each case in name.jsonl")


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store")
    yield store
    store.close()


@pytest.fixture
def bench(store):
    return Bench(store)


@pytest.fixture(params=["embedded", "http", "kafka"])
def db(request):
    """A client of each kind of host. The store is shared, so name keys with `db.key(...)`."""
    return Db(request.getfixturevalue(f"{request.param}_deployment"))


@pytest.fixture(scope="session")
def embedded_deployment(tmp_path_factory):
    deployment = Deployment("embedded", tmp_path_factory.mktemp("embedded"))
    yield deployment
    deployment.client.close()


@pytest.fixture(scope="session")
def http_deployment(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("http") / "data") as server:
        deployment = Deployment("http", server.url, server)
        yield deployment
        deployment.client.close()


@pytest.fixture(scope="session")
def kafka_deployment(tmp_path_factory, brokers):
    with Cluster(tmp_path_factory.mktemp("kafka"), brokers) as cluster:
        deployment = Deployment("kafka", cluster.url, cluster)
        yield deployment
        deployment.client.close()
