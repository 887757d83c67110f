"""Putting bytes in a log that no client would send."""

import asyncio

from aiokafka import AIOKafkaProducer

import foldbox
from foldbox.streams.embedded import FolderLog
from foldbox.streams.folder import open_folder
from foldbox.streams.log import wall_clock


def put_in_log(deployment, *values):
    """On Kafka they go to partition 0. A folder has to be closed meanwhile."""
    if deployment.kind == "kafka":
        asyncio.run(_publish(deployment.server, values))
        return
    deployment.client.close()
    if server := deployment.server:
        server.stop()
    put_in_folder(server.folder if server else deployment.target, *values)
    if server:
        server.start()
    deployment.client = foldbox.connect(deployment.target)


def put_in_folder(folder, *values):
    store = open_folder(folder, "embedded")
    try:
        log = FolderLog(store.shelf("log"), wall_clock)
        for value in values:
            asyncio.run(log.append(0, value))
    finally:
        store.close()


async def _publish(cluster, values):
    async with AIOKafkaProducer(bootstrap_servers=cluster.brokers) as producer:
        for value in values:
            await producer.send_and_wait(f"{cluster.namespace}.commands", value, partition=0)
