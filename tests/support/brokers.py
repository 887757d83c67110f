"""A real Apache Kafka for the tests. They never skip for want of one."""

import contextlib
import os
import tempfile
import uuid
from pathlib import Path

import pytest

from foldbox.broker import LocalKafka, free_ports
from foldbox.streams.kafka.cluster import Cluster

EAGER = {"log.cleaner.backoff.ms": 500, "log.retention.check.interval.ms": 1000}


@contextlib.contextmanager
def broker():
    """The address of a broker: the one in FOLDBOX_TEST_BROKERS, or else a new one."""
    if address := os.environ.get("FOLDBOX_TEST_BROKERS"):
        yield address
        return
    with (
        tempfile.TemporaryDirectory(prefix="foldbox-kafka-") as folder,
        LocalKafka(Path(folder), free_ports(1), EAGER) as kafka,
    ):
        yield kafka.address
        kafka.brokers[0].stop(gently=False)


def pytest_xdist_setupnodes(config):
    """Parallel test processes share one broker."""
    stack = contextlib.ExitStack()
    config.add_cleanup(stack.close)
    os.environ["FOLDBOX_TEST_BROKERS"] = stack.enter_context(broker())


@pytest.fixture(scope="session")
def brokers():
    with broker() as address:
        yield address


@pytest.fixture
def cluster(brokers):
    """A namespace that no other test uses."""
    return Cluster(brokers, f"test-{uuid.uuid4().hex[:12]}")
