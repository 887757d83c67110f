"""What more workers and more partitions cost, and how long a hand-over and a restore take."""

import asyncio
import contextlib
import itertools
import time

import foldbox
from benchmarks import backlog, workloads
from benchmarks.rig import Worker
from foldbox.streams.kafka.needs import REQUIRED

_COMMANDS = 1_500_000
_ROWS = 1_000_000
_IDLE_SECONDS = 15


def run(rig):
    records = list(backlog.as_records(workloads.set_commands(rig.size(_COMMANDS), 1000)))
    for _ in range(rig.runs):
        for workers, partitions in (1, 4), (2, 4), (4, 4), (1, 64):
            if rig.wants(work := f"{workers} workers, {partitions} partitions"):
                _cost(rig, work, records, workers, partitions)
        if rig.wants("hand-over"):
            _hand_over(rig)


def _cost(rig, work, records, count, partitions):
    """CPU time for each command, summed over workers that have settled before the input comes."""
    with backlog.new_topics(rig, partitions) as cluster, _workers(rig, cluster, count) as workers:
        if partitions == 64:
            _idle(rig, cluster, workers[0], partitions)
        before = sum(worker.cpu_seconds() for worker in workers)
        with _paused(workers):
            asyncio.run(backlog.publish(cluster, records, partitions))
        rate = asyncio.run(backlog.drain(cluster, workers, partitions=partitions))
        cpu = sum(worker.cpu_seconds() for worker in workers) - before
        peak = max(worker.peak_mb for worker in workers)
    rig.note(work, "Foldbox", cpu_us=cpu / len(records) * 1e6, rate=rate, mb=peak)


def _idle(rig, cluster, worker, partitions):
    def written():
        return sum(asyncio.run(backlog.ends(cluster, REQUIRED, partitions)).values())

    time.sleep(3)  # lets the take-over's last transaction markers land
    records, cpu = written(), worker.cpu_seconds()
    time.sleep(_IDLE_SECONDS)
    share = 100 * (worker.cpu_seconds() - cpu) / _IDLE_SECONDS
    rig.note("idle, 64 partitions", "Foldbox", core_percent=share, records=written() - records)


def _hand_over(rig):
    rows = rig.size(_ROWS)
    commands = (
        {"op": "set.add", "key": f"k{n // 10}", "element": f"e{n}", "at": 1} for n in range(rows)
    )
    with backlog.new_topics(rig) as cluster, rig.folder() as folder:
        asyncio.run(backlog.publish(cluster, backlog.as_records(commands)))
        with Worker(folder, cluster) as first:
            asyncio.run(backlog.drain(cluster, [first]))
            for number, (how, end) in enumerate([("clean stop", Worker.stop), ("kill -9", _kill)]):
                with Worker(folder, cluster, data=f"second-{number}") as second:
                    second.ready()
                    _wait_until_quiet(first, second)
                    rig.note(f"hand-over, {how}", "Foldbox", seconds=_outage(first, second, end))
            first.stop()
        with Worker(folder, cluster, data="empty") as cold:
            while "owning partitions" not in cold.log.read_text():
                cold.check()
                time.sleep(0.005)
            began = time.monotonic()
            cold.ready()
            rig.note("cold restore", "Foldbox", rate=rows / (time.monotonic() - began))


def _outage(staying, leaving, end):
    """From the signal until a write to every partition has been answered."""
    with foldbox.connect(staying.url) as db:
        commands = [{"op": "set.add", "key": f"k{n}", "element": "probe"} for n in range(40)]
        began = time.monotonic()
        end(leaving)
        db.batch(commands)
        return time.monotonic() - began


def _kill(worker):
    worker.process.kill()


def _wait_until_quiet(*workers):
    """Until the standbys have caught up."""
    used = (sum(worker.cpu_seconds() for worker in workers) for _ in itertools.count())
    for before, after in itertools.pairwise(time.sleep(1) or each for each in used):
        if after - before < 0.1:
            return


@contextlib.contextmanager
def _workers(rig, cluster, count):
    with rig.folder() as folder, contextlib.ExitStack() as stack:
        workers = [stack.enter_context(Worker(folder, cluster, data=f"d{n}")) for n in range(count)]
        for worker in workers:
            worker.ready()
        _wait_until_quiet(*workers)
        yield workers


@contextlib.contextmanager
def _paused(workers):
    """For less than the session time-out, so that they wake to a backlog in the same group."""
    for worker in workers:
        worker.process.suspend()
    yield
    for worker in workers:
        worker.process.resume()
