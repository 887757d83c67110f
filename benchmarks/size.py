"""The cold set workload, at its own size and at ten times that."""

from benchmarks import backlog, throughput, workloads
from benchmarks.systems import FOLDBOX


def run(rig):
    for work, times in ("size: sets cold", 1), ("size: sets cold, ten times", 10):
        count = rig.size(times * throughput.SET_COMMANDS)
        for _ in range(rig.runs):
            with backlog.new_topics(rig) as cluster:
                throughput.fill_json(cluster, workloads.set_commands(count, count // 2))
                throughput.fold(rig, work, FOLDBOX, cluster, count)
