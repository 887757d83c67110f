# /// script
# requires-python = ">=3.11"
# dependencies = ["dbos>=3.4,<4"]
# ///
"""Workflows a second on DBOS with SQLite, given the number of steps, of callers, and of seconds."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

from dbos import DBOS

steps, callers, seconds = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
DBOS(
    config={"name": "bench", "system_database_url": "sqlite:///bench.sqlite", "log_level": "ERROR"}
)


@DBOS.step()
def increment(number):
    return number + 1


@DBOS.workflow()
def workflow():
    number = 0
    for _ in range(steps):
        number = increment(number)
    return number


def caller(deadline):
    done = 0
    while time.monotonic() < deadline:
        assert workflow() == steps
        done += 1
    return done


DBOS.launch()
workflow()
began = time.monotonic()
with ThreadPoolExecutor(callers) as pool:
    total = sum(pool.map(caller, [began + seconds] * callers))
print(total / (time.monotonic() - began))
DBOS.destroy()
