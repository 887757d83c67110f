"""A real Apache Kafka for the tests. They never skip for want of one."""

import os
import uuid

import pytest

from foldbox.broker import LocalKafka, free_ports
from foldbox.streams.kafka.cluster import Cluster

EAGER = {"log.cleaner.backoff.ms": 500, "log.retention.check.interval.ms": 1000}


@pytest.fixture(scope="session")
def brokers(tmp_path_factory):
    """The address of a broker: the one in FOLDBOX_TEST_BROKERS, or else a new one."""
    if address := os.environ.get("FOLDBOX_TEST_BROKERS"):
        yield address
        return
    with LocalKafka(tmp_path_factory.mktemp("kafka"), free_ports(1), EAGER) as kafka:
        yield kafka.address
        kafka.brokers[0].stop(gently=False)


@pytest.fixture
def cluster(brokers):
    """A namespace that no other test uses."""
    return Cluster(brokers, f"test-{uuid.uuid4().hex[:12]}")
