"""Workers' reports in Prometheus's text format."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Final

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
    SummaryMetricFamily,
)
from prometheus_client.registry import Collector

from foldbox.http.reports import ANSWER_BUCKETS_SECONDS, PartitionReport, WorkerReport

CONTENT_TYPE: Final = "text/plain; version=0.0.4; charset=utf-8"

_Measure = Callable[[PartitionReport], float | None]
_GAUGES: Final[list[tuple[str, str, _Measure]]] = [
    ("partition_ready", "1 while the partition answers.", lambda p: p.status == "ready"),
    ("partition_stalled", "1 while it fails and retries.", lambda p: "stalled" in p.status),
    ("lag_records", "Records in the log that are not folded yet.", lambda p: p.lag),
    ("timers_late_seconds", "How overdue the next timer is.", lambda p: p.timers_late_ms / 1000),
    ("reused_shas", "Swaps that reused a sha, since the last reset.", lambda p: p.reused_shas),
]
_COUNTERS: Final[list[tuple[str, str, _Measure]]] = [
    ("commands", "Commands folded.", lambda p: p.commands),
    ("rejections", "Commands rejected by a fold.", lambda p: p.rejections),
    ("dead_letters", "Records parked.", lambda p: p.dead_letters),
    ("restarts", "Times the partition started again after a failure.", lambda p: p.restarts),
]


def render(workers: Sequence[WorkerReport]) -> bytes:
    registry = CollectorRegistry()
    if len(workers) == 1:  # with several behind one port, each scrape would see another process
        ProcessCollector(registry=registry)
    registry.register(_Reports(workers))
    return generate_latest(registry)


class _Reports(Collector):
    def __init__(self, workers: Sequence[WorkerReport]) -> None:
        self._workers = workers
        self._partitions = [
            ([str(each.partition), worker.url], each)
            for worker in workers
            for each in worker.partitions
        ]

    def collect(self) -> Iterator[Metric]:
        yield from self._of_partitions()
        yield from self._of_requests()

    def _of_partitions(self) -> Iterator[Metric]:
        labels = ["partition", "worker"]
        names = sorted({name for _, each in self._partitions for name in each.others})
        others = [(re.sub(r"\W", "_", name), f"Total of {name}.", _other(name)) for name in names]
        for kind, table in (GaugeMetricFamily, _GAUGES), (CounterMetricFamily, _COUNTERS + others):
            for name, meaning, measure in table:
                family = kind(f"foldbox_{name}", meaning, labels=labels)
                for values, partition in self._partitions:
                    if (value := measure(partition)) is not None:
                        family.add_metric(values, value)
                yield family
        times = SummaryMetricFamily("foldbox_checkpoint_seconds", "Checkpoints.", labels=labels)
        for values, partition in self._partitions:
            times.add_metric(values, partition.checkpoints, partition.checkpoint_seconds)
        yield times

    def _of_requests(self) -> Iterator[Metric]:
        labels = ["route", "worker"]
        watches = GaugeMetricFamily("foldbox_watches", "Open watches.", labels=["worker"])
        counts = CounterMetricFamily("foldbox_requests", "Answers.", labels=[*labels, "status"])
        times = HistogramMetricFamily("foldbox_answer_seconds", "Time to answer.", labels=labels)
        bounds = [*map(str, ANSWER_BUCKETS_SECONDS), "+Inf"]
        for worker in self._workers:
            watches.add_metric([worker.url], worker.watches)
            for route, timing in worker.routes.items():
                for status, count in timing.statuses.items():
                    counts.add_metric([route, worker.url, str(status)], count)
                buckets = list(zip(bounds, itertools.accumulate(timing.buckets), strict=True))
                times.add_metric([route, worker.url], buckets, timing.seconds)
        yield from (watches, counts, times)


def _other(name: str) -> _Measure:
    return lambda partition: partition.others.get(name, 0)
