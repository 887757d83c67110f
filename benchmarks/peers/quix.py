# /// script
# requires-python = ">=3.11"
# dependencies = ["quixstreams==3.28.1"]
# ///
"""The set workload on Quix Streams: RocksDB, exactly once, one state entry for each element."""

import sys

from quixstreams import Application

brokers, namespace, commit_seconds = sys.argv[1:]


def fold(command, state):
    mark = 2 * command["at"] + (command["op"] == "set.add")
    if mark > state.get(command["element"], 0):
        state.set(command["element"], mark)


app = Application(
    broker_address=brokers,
    consumer_group=namespace,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    commit_interval=float(commit_seconds),
    consumer_extra_config={"fetch.queue.backoff.ms": 10},
    loglevel="WARNING",
)
app.dataframe(app.topic(f"{namespace}.commands")).update(fold, stateful=True)
app.run()
