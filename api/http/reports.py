"""What a worker says about itself. Readiness, the metrics and `/v1/cluster` all come from it."""

from collections.abc import Mapping, Sequence
from typing import Final, Literal

from msgspec import Struct

from foldbox.schemas.records import ReusedShas
from foldbox.streams.owner import Owner

ANSWER_BUCKETS_SECONDS: Final = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 20.0)


class PartitionReport(Struct):
    """Totals count from when the present worker was given the partition."""

    partition: int
    status: str
    """`ready`, `restoring`, `stopped`, `unassigned`, `unreachable`, or `stalled: ` and why."""
    worker: str | None = None
    position: int | None = None
    lag: int | None = None
    timers_late_ms: int = 0
    commands: int = 0
    rejections: int = 0
    dead_letters: int = 0
    checkpoints: int = 0
    checkpoint_seconds: float = 0.0
    restarts: int = 0
    reused_shas: int = 0
    others: dict[str, int] = {}


class Timing(Struct):
    """The answers on one route: how many had each status, and how many fell in each bucket."""

    statuses: dict[int, int]
    buckets: list[int]
    seconds: float = 0.0


class WorkerReport(Struct):
    url: str
    status: str
    """`ready`, `joining`, `stopping` or `unreachable`."""
    partitions: list[PartitionReport] = []
    routes: dict[str, Timing] = {}
    watches: int = 0


class WorkerSummary(Struct):
    url: str
    status: str
    partitions: list[int]


class Totals(Struct):
    commands: int
    rejections: int
    dead_letters: int
    lag: int


class ClusterReport(Struct):
    """Every partition, and every worker that owns one or was asked."""

    time: int
    workers: list[WorkerSummary]
    partitions: list[PartitionReport]
    totals: Totals


class Health(Struct):
    """`degraded` means that a sha was reused. That is a caller's bug, which no restart cures."""

    status: Literal["ok", "degraded"]
    reused_shas: int


class Readiness(Struct):
    """`waiting` names each worker or partition that does not answer yet, with its status."""

    ready: bool
    waiting: list[str]


def report_on(owner: Owner, url: str) -> PartitionReport:
    tally = owner.tally
    report = PartitionReport(
        owner.log.partition,
        owner.status,
        url,
        commands=tally.commands,
        rejections=tally.rejections,
        dead_letters=tally.dead_letters,
        checkpoints=tally.checkpoints,
        checkpoint_seconds=tally.checkpoint_seconds,
        restarts=tally.restarts,
        others=dict(tally.others),
    )
    if owner.tenure:
        partition = owner.tenure.partition
        report.position = partition.position
        report.lag = max(0, owner.intake.known_end - partition.position)
        report.commands += partition.folded  # the tally counts up to the last checkpoint
        report.rejections += partition.dispatcher.rejections
        report.dead_letters += len(partition.dispatcher.dead_letters)
        report.reused_shas = sum(reuse.count for _, reuse in partition.read(ReusedShas()).items)
        if first := partition.step.timers.first():
            report.timers_late_ms = max(0, owner.log.now() - first[1].due)
    return report


def readiness(workers: Sequence[WorkerReport], *, with_causes: bool) -> Readiness:
    waiting = [f"worker {each.url} is {each.status}" for each in workers if each.status != "ready"]
    waiting += [
        f"partition {each.partition} is {each.status if with_causes else each.status.split(':')[0]}"
        for worker in workers
        for each in worker.partitions
        if each.status != "ready"
    ]
    return Readiness(not waiting, waiting)


def summarise(
    workers: Sequence[WorkerReport], count: int, addresses: Mapping[int, str], now: int
) -> ClusterReport:
    silent = {worker.url for worker in workers if worker.status == "unreachable"}
    by_number = {number: PartitionReport(number, "unassigned") for number in range(count)}
    by_number |= {
        number: PartitionReport(number, "unreachable", url)
        for number, url in addresses.items()
        if url in silent
    }
    claims = [each for worker in workers for each in worker.partitions]
    # During a hand-over two workers may claim one partition. The one that answers for it wins.
    by_number |= {each.partition: each for each in sorted(claims, key=lambda c: c.lag is not None)}
    partitions = list(by_number.values())
    return ClusterReport(
        now,
        [
            WorkerSummary(w.url, w.status, [p.partition for p in partitions if p.worker == w.url])
            for w in workers
        ],
        partitions,
        Totals(
            sum(each.commands for each in partitions),
            sum(each.rejections for each in partitions),
            sum(each.dead_letters for each in partitions),
            sum(each.lag or 0 for each in partitions),
        ),
    )
