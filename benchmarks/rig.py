"""What every suite runs on: a broker, a scratch folder, processes, and a place for samples."""

import contextlib
import itertools
import os
import shutil
import subprocess
import sys
import time
import urllib.request
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from foldbox.broker import free_ports
from foldbox.streams.kafka.cluster import Cluster

PEERS = Path(__file__).parent / "peers"
_numbers = itertools.count()


@dataclass
class Rig:
    brokers: str
    scratch: Path
    runs: int
    scale: float
    only: str = ""
    samples: dict = field(default_factory=lambda: defaultdict(list))
    """Lists of measurements, by (work, system, unit)."""

    def size(self, full):
        return max(1, int(full * self.scale))

    def wants(self, work):
        return any(word in work for word in self.only.split(","))

    def note(self, work, system, **measured):
        for unit, value in measured.items():
            self.samples[work, system, unit].append(value)
        figures = ", ".join(f"{unit} {value:,.2f}" for unit, value in measured.items())
        print(f"{work} | {system}: {figures}", file=sys.stderr, flush=True)

    def new_cluster(self):
        return Cluster(self.brokers, f"bench-{os.getpid()}-{next(_numbers)}")

    @contextlib.contextmanager
    def folder(self):
        path = self.scratch / f"folder-{next(_numbers)}"
        path.mkdir()
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)


class Child:
    """A process and all that it starts, for the length of a `with` block."""

    def __init__(self, command, folder, env=None):
        self.log = folder / f"process-{next(_numbers)}.log"
        self.peak_mb = 0.0
        with self.log.open("wb") as log:
            self.process = psutil.Popen(
                [str(word) for word in command],
                cwd=folder,
                env=os.environ | (env or {}),
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._family():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    def check(self):
        """Fails if it has exited, and notes how much memory it holds."""
        if self.process.poll() is not None:
            raise RuntimeError(f"a process has exited:\n{self.log.read_text()[-3000:]}")
        held = sum(process.memory_info().rss for process in self._family())
        self.peak_mb = max(self.peak_mb, held / 1e6)

    def cpu_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in self._family())

    def wait_for(self, url, seconds=300):
        deadline = time.monotonic() + seconds
        while not _answers(url):
            self.check()
            if time.monotonic() > deadline:
                raise TimeoutError(f"{url} never answered:\n{self.log.read_text()[-3000:]}")
            time.sleep(0.02)

    def _family(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            return [self.process, *self.process.children(recursive=True)]
        return []


class Worker(Child):
    """`foldbox serve`, with its defaults."""

    def __init__(self, folder, cluster=None, *options, data="data"):
        (port,) = free_ports(1)
        self.url = f"http://127.0.0.1:{port}"
        command = [sys.executable, "-m", "foldbox", "serve", "--data", data, "--port", port]
        if cluster:
            command += ["--brokers", cluster.brokers, "--namespace", cluster.namespace]
        super().__init__([*command, *options], folder)

    def ready(self):
        self.wait_for(f"{self.url}/readyz")
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait()


def peer_python(script):
    """The interpreter of a peer's own environment, which its script's header describes."""
    sync = ["uv", "sync", "--quiet", "--python", sys.executable, "--script", PEERS / script]
    subprocess.run(sync, check=True, env=_no_venv())
    find = ["uv", "python", "find", "--script", PEERS / script]
    return [subprocess.check_output(find, text=True, env=_no_venv()).strip(), PEERS / script]


def _no_venv():
    return {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}


def _answers(url):
    try:
        with urllib.request.urlopen(url, timeout=5):
            return True
    except OSError:
        return False
