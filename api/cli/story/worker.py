"""A real `foldbox serve` process, for the demo to kill."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Final, Self

from foldbox.schemas.errors import StoreError

_HOST: Final = "127.0.0.1"
_POLL_SECONDS: Final = 0.02


class Worker:
    _process: subprocess.Popen[bytes]

    def __init__(self, folder: Path, port: int) -> None:
        self._folder = folder
        try:
            with socket.create_server((_HOST, port)) as probe:
                self._port: int = probe.getsockname()[1]
        except OSError as error:
            raise StoreError(f"port {port} cannot be used: {error.strerror}") from None
        self.url = f"http://{_HOST}:{self._port}"

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def pid(self) -> int:
        return self._process.pid

    def start(self) -> None:
        """The user's own settings stay out, or the story could end up in their real store."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("FOLDBOX_")}
        serve = ["serve", f"--data={self._folder}", f"--port={self._port}", "--log-level=error"]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "foldbox", *serve], env=env, stdout=subprocess.DEVNULL
        )
        while not self._listens():
            if self._process.poll() is not None:
                raise StoreError("the demo's worker did not start")
            time.sleep(_POLL_SECONDS)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def wait(self) -> None:
        self._process.wait()

    def _listens(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((_HOST, self._port)) == 0
