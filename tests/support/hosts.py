"""Real hosts for tests: `foldbox serve` processes, and the three set-ups of the contract suite."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
import urllib.request

import foldbox

# Only loopback is ever asked, so no proxy applies.
_open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


def wait_for(condition, seconds=60, what=None):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(0.02)
    return value


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def clean_env(**extra):
    """This process's environment, without the developer's own Foldbox settings."""
    return {k: v for k, v in os.environ.items() if not k.startswith("FOLDBOX_")} | extra


def run_cli(*arguments, input=None, env=None, cwd=None):
    """Run `foldbox ...` to its end, with its output in pipes."""
    return subprocess.run(
        [sys.executable, "-m", "foldbox", *map(str, arguments)],
        input=input,
        env=clean_env(**env or {}),
        cwd=cwd,
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )


class Server:
    """One `foldbox serve` process. It keeps its folder and port through restarts."""

    def __init__(self, folder, *arguments, env=None):
        self.folder, self.arguments, self.env = folder, arguments, env or {}
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = folder.with_name(f"{folder.name}.log")
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self, wait=True):
        command = ["serve", "--data", self.folder, "--port", self.port, *self.arguments]
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "foldbox", *map(str, command)],
                env=clean_env(**self.env),
                stdout=log,
                stderr=log,
            )
        return self.wait_until_ready() if wait else self

    def wait_until_ready(self):
        try:
            wait_for(self.is_ready, what=f"{self.url}, whose log is {self.log}")
        except BaseException:
            self.kill()
            raise
        return self

    def is_ready(self):
        assert self.process.poll() is None, f"the server has exited:\n{self.log.read_text()}"
        try:
            with _open(f"{self.url}/readyz", timeout=5):
                return True
        except OSError:
            return False

    def stop(self):
        """Ask it to stop, and return its exit code."""
        if self.process is None:
            return None
        self.process.terminate()
        self.process.send_signal(signal.SIGCONT)  # in case a test left it paused
        try:
            return self.process.wait(30)
        finally:
            self.kill()

    def kill(self):
        """kill -9."""
        self.process.kill()
        self.process.wait()

    def restart(self, kill=False):
        self.kill() if kill else self.stop()
        return self.start()


class Cluster:
    """Workers on Kafka, in a namespace of their own."""

    def __init__(self, folder, brokers, *arguments, workers=2, partitions=4, env=None):
        self.brokers, self.namespace = brokers, f"test-{secrets.token_hex(4)}"
        shared = ["--brokers", brokers, "--namespace", self.namespace, "--partitions", partitions]
        self.workers = [
            Server(folder / f"worker-{number}", *shared, *arguments, env=env)
            for number in range(workers)
        ]
        self.url = self.workers[0].url

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        try:
            for worker in self.workers:
                worker.start(wait=False)
            wait_for(lambda: all(worker.is_ready() for worker in self.workers), what="the workers")
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self):
        for worker in self.workers:
            worker.stop()

    def kill(self):
        for worker in self.workers:
            if worker.process:
                worker.kill()

    def restart(self, kill=False):
        self.kill() if kill else self.stop()
        return self.start()


class Deployment:
    """A store and a client of it. `server` is a `Server`, a `Cluster`, or None for a folder."""

    def __init__(self, kind, target, server=None):
        self.kind, self.target, self.server = kind, target, server
        self.client = foldbox.connect(target)

    def restart(self, kill=False):
        """Stop everything and start it again. A folder in this process can only be closed."""
        self.client.close()
        if self.server:
            self.server.restart(kill)
        self.client = foldbox.connect(self.target)


class Db:
    """One test's view of a shared deployment: its current client, plus `key` and `restart`."""

    def __init__(self, deployment):
        self.deployment, self.restart = deployment, deployment.restart
        self.prefix = f"t{secrets.token_hex(4)}-"

    def key(self, name="key"):
        """A key that no other test uses."""
        return f"{self.prefix}{name}"

    def __getattr__(self, name):
        return getattr(self.deployment.client, name)
