"""The routes that say how the workers are.

Counts and the causes of trouble tell of everyone's keys, so they are for callers who may read all.
"""

import asyncio
import bisect
from collections.abc import Iterable, Iterator, Sequence
from typing import Final

import msgspec
from aiohttp import web

from foldbox.http import metrics, reports
from foldbox.http.access import Right
from foldbox.http.reports import ANSWER_BUCKETS_SECONDS, Health, Timing, WorkerReport
from foldbox.http.routes import HEADERS, Call, Route, json_response
from foldbox.router import Router
from foldbox.schemas.codec import encode
from foldbox.schemas.errors import FoldboxError
from foldbox.streams.log import wall_clock

_REPORT_SECONDS_MAX: Final = 2.0
_HEALTH_SECONDS_MAX: Final = 0.3  # a slow neighbour must not make a liveness probe time out


class Monitor:
    """`siblings` are the workers behind the same port. Any of them answers probes for all."""

    def __init__(self, router: Router, url: str, siblings: Sequence[str]) -> None:
        self.url = url
        self.stopping = False
        self.watches = 0
        self._router, self._siblings = router, siblings
        self._timings: dict[str, Timing] = {}

    def routes(self) -> Iterator[Route]:
        yield Route("GET", "/healthz", self._health, Right.NONE, counted=False)
        yield Route("GET", "/readyz", self._readiness, Right.NONE, counted=False)
        yield Route("GET", "/metrics", self._metrics, Right.READ, counted=False)
        yield Route("GET", "/v1/cluster", self._cluster, Right.READ)
        yield Route("GET", "/peer/report", self._own_report, Right.WORKER, counted=False)

    def count(self, route: str, status: int, seconds: float) -> None:
        timing = self._timings.get(route)
        if timing is None:
            timing = self._timings[route] = Timing({}, [0] * (len(ANSWER_BUCKETS_SECONDS) + 1))
        timing.statuses[status] = timing.statuses.get(status, 0) + 1
        timing.buckets[bisect.bisect_left(ANSWER_BUCKETS_SECONDS, seconds)] += 1
        timing.seconds += seconds

    async def _health(self, _: Call) -> web.Response:
        workers = await self._gather(self._everyone(), _HEALTH_SECONDS_MAX)
        reused = sum(each.reused_shas for worker in workers for each in worker.partitions)
        return json_response(encode(Health("degraded" if reused else "ok", reused)))

    async def _readiness(self, call: Call) -> web.Response:
        workers = await self._gather(self._siblings)
        readiness = reports.readiness(workers, with_causes=call.caller.reads_every_key)
        return json_response(encode(readiness), 200 if readiness.ready else 503)

    async def _metrics(self, call: Call) -> web.Response:
        call.caller.require_every_key("/metrics")
        body = metrics.render(await self._gather(self._siblings))
        return web.Response(body=body, headers=HEADERS | {"Content-Type": metrics.CONTENT_TYPE})

    async def _cluster(self, call: Call) -> web.Response:
        call.caller.require_every_key("/v1/cluster")
        host = self._router.host
        workers = await self._gather(self._everyone())
        summary = reports.summarise(workers, host.partitions, host.addresses, wall_clock())
        return json_response(encode(summary))

    async def _own_report(self, _: Call) -> web.Response:
        return json_response(encode(self._report()))

    def _report(self) -> WorkerReport:
        host = self._router.host
        status = "stopping" if self.stopping else "ready" if host.joined else "joining"
        partitions = [reports.report_on(host.owners[n], self.url) for n in sorted(host.owners)]
        return WorkerReport(self.url, status, partitions, self._timings, self.watches)

    def _everyone(self) -> list[str]:
        return [*self._router.host.addresses.values(), *self._siblings]

    async def _gather(
        self, urls: Iterable[str], seconds: float = _REPORT_SECONDS_MAX
    ) -> list[WorkerReport]:
        others = await asyncio.gather(*(self._ask(url, seconds) for url in set(urls) - {self.url}))
        return sorted([self._report(), *others], key=lambda worker: worker.url)

    async def _ask(self, url: str, seconds: float) -> WorkerReport:
        try:
            async with asyncio.timeout(seconds):
                return msgspec.json.decode(await self._router.peers.report(url), type=WorkerReport)
        except (FoldboxError, TimeoutError, msgspec.DecodeError):
            return WorkerReport(url, "unreachable")
