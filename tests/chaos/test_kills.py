"""kill -9 under load, again and again: what was acknowledged is there, and what was not, is not."""

import asyncio
from random import Random

from chaos import topics
from chaos.publisher import Publisher
from chaos.traffic import Traffic
from foldbox.streams.kafka.cluster import Cluster
from support import hosts


async def test_a_folder_keeps_every_acknowledged_write_and_no_rejected_one(tmp_path):
    with hosts.Server(tmp_path / "data") as server:
        traffic = Traffic([server.url], Random(1), pause_seconds=0.001)
        async with traffic.flowing():
            for _ in range(6):
                await traffic.more_writes(300)
                await asyncio.to_thread(server.restart, kill=True)
    assert traffic.violations == []
    assert traffic.counts["retries"] and traffic.counts["rejections"]


async def test_kafka_keeps_every_acknowledged_write_and_no_rejected_or_aborted_one(
    tmp_path, brokers
):
    with hosts.Cluster(tmp_path, brokers, "--session-timeout-ms", 2000) as workers:
        cluster = Cluster(brokers, workers.namespace)
        traffic = Traffic([each.url for each in workers.workers], Random(1), pause_seconds=0.005)
        publisher = Publisher(cluster, Random(1))
        async with traffic.flowing(), publisher.publishing(traffic):
            for victim in *workers.workers, workers:
                await traffic.more_writes(300)
                await asyncio.to_thread(victim.restart, kill=True)
    assert traffic.violations == []
    assert traffic.counts["retries"] and traffic.counts["rejections"] and publisher.aborted
    assert list(topics.Copy(cluster, 4).violations(traffic.lanes)) == []
