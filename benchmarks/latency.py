"""From an HTTP write to its answer, one command a request: Foldbox on Kafka, and Restate."""

import asyncio
import contextlib
import itertools
import json
import re
import statistics
import subprocess
import time
import urllib.request

import uvloop

from benchmarks import backlog, workloads
from benchmarks.rig import Child, Worker, peer_python
from foldbox.broker import free_ports

RESTATE = "@restatedev/restate-server@1.8.1"
_WARM_SECONDS, _SECONDS = 4, 6


def run(rig):
    subprocess.run(["npm", "install", "--silent", "--prefix", rig.scratch, RESTATE], check=True)
    commands = list(workloads.set_commands(200_000, 1000))
    for _ in range(rig.runs):
        for name, serving in ("Foldbox", _foldbox), ("Restate", _restate):
            with rig.folder() as folder, serving(rig, folder) as (port, path):
                requests = itertools.cycle([_request(port, path, each) for each in commands])
                for callers in 64, 1:  # the load comes first, and warms the servers up
                    uvloop.run(_load(port, requests, callers, _WARM_SECONDS * rig.scale))
                    waits = uvloop.run(_load(port, requests, callers, _SECONDS * rig.scale))
                    cuts = statistics.quantiles(waits, n=100)
                    rate = len(waits) / (_SECONDS * rig.scale)
                    work = "HTTP, one caller" if callers == 1 else f"HTTP, {callers} callers"
                    rig.note(work, name, rate=rate, p50_ms=cuts[49] * 1000, p99_ms=cuts[98] * 1000)


@contextlib.contextmanager
def _foldbox(rig, folder):
    with backlog.new_topics(rig) as cluster, Worker(folder, cluster) as worker:
        yield int(worker.ready().url.rpartition(":")[2]), "/v1/commands"


@contextlib.contextmanager
def _restate(rig, folder):
    node, admin, ingress, service = free_ports(4)
    settings = {
        "RESTATE_DISABLE_TELEMETRY": "true",
        "RESTATE_LISTEN_MODE": "tcp",
        "RESTATE_BIND_ADDRESS": f"127.0.0.1:{node}",
        "RESTATE_ADVERTISED_ADDRESS": f"http://127.0.0.1:{node}",
        "RESTATE_ADMIN__BIND_ADDRESS": f"127.0.0.1:{admin}",
        "RESTATE_INGRESS__BIND_ADDRESS": f"127.0.0.1:{ingress}",
        "RESTATE_DEFAULT_NUM_PARTITIONS": str(backlog.PARTITIONS),
        "RESTATE_LOG_FILTER": "warn",
    }
    with (
        Child([*peer_python("restate_sets.py"), service], folder) as handlers,
        Child([rig.scratch / "node_modules/.bin/restate-server"], folder, settings) as server,
    ):
        handlers.wait_for(f"http://127.0.0.1:{service}/health")
        server.wait_for(f"http://127.0.0.1:{admin}/health")
        body = json.dumps({"uri": f"http://127.0.0.1:{service}"}).encode()
        url, headers = f"http://127.0.0.1:{admin}/deployments", {"Content-Type": "application/json"}
        urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=60).close()
        server.wait_for(f"http://127.0.0.1:{ingress}/restate/health")
        yield ingress, "/sets/{key}/write"


def _request(port, path, command):
    body = json.dumps(command)
    return (
        f"POST {path.format(key=command['key'])} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    ).encode()


async def _load(port, requests, callers, seconds):
    """How long each request took. A full HTTP client would use more CPU than either server."""

    async def caller():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (sent := time.perf_counter()) < deadline:
            writer.write(next(requests))
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            if not head.startswith(b"HTTP/1.1 20"):
                raise RuntimeError(f"a write failed: {head + body!r}")
            waits.append(time.perf_counter() - sent)
        writer.close()

    waits, deadline = [], time.perf_counter() + seconds
    await asyncio.gather(*(caller() for _ in range(callers)))
    return waits
