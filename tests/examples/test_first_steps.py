"""The README and the tutorial, followed as they are written."""

import os
import re
import secrets
import subprocess
import sys
from pathlib import Path

import pytest

from support.hosts import Server, clean_env

ROOT = Path(__file__).parents[2]
README = (ROOT / "README.md").read_text("utf-8")
TUTORIAL = (ROOT / "docs" / "tutorial.md").read_text("utf-8")


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page, re.DOTALL)


def transcript(page):
    """Each command after a `$`, with the lines that follow it."""
    text = "".join(blocks(page, "console"))
    return re.findall(r"^\$ (?:uv run )?(.*)\n((?:[^$].*\n)*)", text, re.MULTILINE)


class Terminal:
    """Runs a page's commands, with free ports for its 808x and the tests' broker for its own."""

    def __init__(self, folder, brokers):
        self.folder, self.brokers, self.workers = folder, brokers, []
        self.ports = {}
        self.namespace = f"test-{secrets.token_hex(4)}"

    def moved(self, text):
        return re.sub(r"(?<=127.0.0.1:)808\d", lambda port: str(self.ports[port[0]]), text)

    def run(self, command):
        if command == "foldbox kafka":
            return ""
        if command.startswith("foldbox serve"):
            self.serve(command.split()[2:])
            return ""
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        done = subprocess.run(
            self.moved(command),
            shell=True,
            cwd=self.folder,
            env=clean_env(PATH=path, no_proxy="*"),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def serve(self, words):
        options = dict(zip(words[::2], words[1::2], strict=True))
        folder, port = self.folder / options.pop("--data"), options.pop("--port", "8080")
        if "--brokers" in options:
            options |= {"--brokers": self.brokers, "--namespace": self.namespace}
        arguments = [word for option in options.items() for word in option]
        worker = Server(folder, *arguments, env={"PYTHONPATH": str(self.folder)})
        self.ports[port] = worker.port
        self.workers.append(worker)
        worker.start()


@pytest.fixture
def terminal(tmp_path, brokers):
    yield (terminal := Terminal(tmp_path, brokers))
    for worker in terminal.workers:
        worker.stop()


def test_the_readme_prints_its_output_on_a_folder_and_on_kafka(terminal):
    (program,), (output,) = blocks(README, "python"), blocks(README, "text")
    (terminal.folder / "first.py").write_text(program)
    assert terminal.run("python first.py") == output

    for command, _ in transcript(README):
        terminal.run(command)
    (address,) = re.findall(r'`foldbox.connect\("(http.*?)"\)`', README)
    (terminal.folder / "first.py").write_text(program.replace("shop-data", terminal.moved(address)))
    assert terminal.run("python first.py") == output


def test_the_tutorial_prints_what_it_shows(terminal):
    for file in blocks(TUTORIAL, "(?:python|graph)"):
        (terminal.folder / file.partition("\n")[0].removeprefix("# ")).write_text(file)
    *steps, (after_the_crash, output) = transcript(TUTORIAL)

    for command, shown in steps:
        assert terminal.run(command).splitlines() == shown.splitlines(), command
    _, first_on_kafka, _ = terminal.workers
    first_on_kafka.kill()
    assert terminal.run(after_the_crash) == output
