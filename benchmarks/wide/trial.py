"""Taking one part's measurements at one size, and setting two sizes side by side."""

import contextlib
import gc
import resource
import sys
import time
from dataclasses import dataclass
from typing import NamedTuple

import psutil

from benchmarks.rig import Child, Rig

_CALLS = 100
_SAMPLE_SECONDS = 0.02


class Cost(NamedTuple):
    cpu: float
    wall: float
    items: int | None
    """None for a job that should take constant time."""
    peak_mb: float | None = None


@dataclass
class Trial:
    rig: Rig
    part: str
    size: int
    costs: dict
    counts_children: bool = True
    """Whether the CPU time of workers and browsers counts with this process's."""

    @contextlib.contextmanager
    def linear(self, work, items=None):
        """Times a block that handles `items`, by default `size` of them."""
        with self._timing(work, items or self.size):
            yield

    def constant(self, work, call, calls=_CALLS):
        """Times one of several calls, each given its number."""
        call(calls)
        with self._timing(work, None, calls):
            for number in range(calls):
                call(number)

    def process(self, work, arguments, folder, items=None):
        """Times a Python process from its start to its exit, and returns what it printed."""
        began, before = time.monotonic(), _cpu_of_ended_children()
        # An installed program has its bytecode, even where the environment says to write none.
        with Child([sys.executable, *arguments], folder, {"PYTHONDONTWRITEBYTECODE": ""}) as child:
            peak = 0
            while child.process.poll() is None:
                with contextlib.suppress(psutil.NoSuchProcess):
                    peak = max(peak, child.process.memory_info().rss)
                time.sleep(_SAMPLE_SECONDS)
        if child.process.returncode:
            raise RuntimeError(f"{work} failed:\n{child.log.read_text()[-3000:]}")
        cpu = _cpu_of_ended_children() - before
        self.note(work, Cost(cpu, time.monotonic() - began, items, peak / 1e6))
        return child.log.read_text()

    def note(self, work, cost):
        self.costs[f"{self.part}: {work}"] = cost
        print(f"{self.part}: {work} | {self.size:,}: {_ms(cost.cpu)} ms", file=sys.stderr)

    @contextlib.contextmanager
    def _timing(self, work, items, calls=1):
        gc.collect()
        theirs, ours, began = self._cpu_of_children(), time.process_time(), time.monotonic()
        yield
        wall, cpu = time.monotonic() - began, time.process_time() - ours
        cpu += sum(used - theirs.get(pid, 0) for pid, used in self._cpu_of_children().items())
        self.note(work, Cost(cpu / calls, wall / calls, items))

    def _cpu_of_children(self):
        """By process id. The broker's is left out."""
        children = psutil.Process().children(recursive=True) if self.counts_children else []
        used = {}
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess, OSError):
                if child.name() != "java":
                    used[child.pid] = _cpu_of(child)
        return used


def expect(found, wanted):
    if found != wanted:
        raise AssertionError(f"expected {wanted!r}, and found {found!r}")


def count(items):
    return sum(1 for _ in items)


def markdown(small, large):
    lines = [
        "| Work | CPU ms, 1x | CPU ms, 10x | Growth | Needs | µs an item | Elapsed ms, 10x | MB |",
        "|---|--:|--:|--:|---|--:|--:|--:|",
    ]
    for work, cost in large.items():
        first = small[work]
        cells = (
            work,
            _ms(first.cpu),
            _ms(cost.cpu),
            f"{cost.cpu / first.cpu:.1f}",
            "linear" if cost.items else "constant",
            f"{cost.cpu / cost.items * 1e6:,.1f}" if cost.items else "",
            _ms(cost.wall),
            f"{first.peak_mb:.0f} to {cost.peak_mb:.0f}" if cost.peak_mb else "",
        )
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _ms(seconds):
    return f"{1000 * seconds:,.0f}" if seconds >= 0.1 else f"{1000 * seconds:.3g}"


def _cpu_of(process):
    """Linux has an exact clock for each process. What psutil reads moves in steps of 10 ms."""
    if sys.platform == "linux":
        return time.clock_gettime(~process.pid << 3 | 2)
    return sum(process.cpu_times()[:2])


def _cpu_of_ended_children():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
