"""A real RabbitMQ node of the tests' own, on loopback, with all its files in one folder."""

import asyncio
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import aio_pika
import pytest

from foldbox.broker import free_ports
from support.hosts import wait_for

# Debian's command of that name is a wrapper, which switches user and ignores our folder.
DEBIAN_SCRIPT = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")
USER, PASSWORD = "shop", "p@ss/w0rd+4f9c"


class Rabbit:
    def __init__(self, script, folder):
        self.script, self.folder = script, folder
        self.port, self.node_port, self.epmd_port = free_ports(3)
        self.origin = f"amqp://127.0.0.1:{self.port}"
        self.processes = []

    def start(self):
        folder = self.folder
        (folder / "enabled_plugins").write_text("[].")
        (folder / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = 127.0.0.1:{self.port}\n"
            "distribution.listener.interface = 127.0.0.1\n"
            f"default_user = {USER}\ndefault_pass = {PASSWORD}\n"
        )
        # Erlang would otherwise start a port mapper that listens everywhere and outlives the node.
        self._spawn("epmd", "-address", "127.0.0.1", "-port", str(self.epmd_port))
        self._spawn(self.script)
        wait_for(self._is_up, what=f"RabbitMQ, whose files are in {folder}")

    def stop(self):
        """kill -9."""
        while self.processes:
            if (process := self.processes.pop()).poll() is None:
                os.killpg(process.pid, signal.SIGKILL)  # the script and the node below it
            process.wait()
        wait_for(lambda: not self._is_listening())

    def bind(self, exchange):
        """Make a queue of the same name that gets all of an exchange's messages."""

        async def bind(channel):
            await channel.declare_exchange(exchange, "topic", durable=True)
            await (await channel.declare_queue(exchange, durable=True)).bind(exchange, "#")

        self.run(bind)

    def take(self, name):
        """All the messages in a queue."""

        async def take(channel):
            queue, messages = await channel.get_queue(name), []
            while message := await queue.get(no_ack=True, fail=False):
                messages.append(message)
            return messages

        return self.run(take)

    def run(self, work):
        async def connected():
            login = {"port": self.port, "login": USER, "password": PASSWORD}
            async with await aio_pika.connect(host="127.0.0.1", **login) as connection:
                return await work(await connection.channel())

        return asyncio.run(connected())

    def _spawn(self, *command):
        folder = self.folder
        settings = {
            "PATH": os.environ["PATH"],
            "HOME": folder,
            "LANG": "C.UTF-8",
            "ERL_EPMD_PORT": self.epmd_port,
            "RABBITMQ_NODENAME": f"foldbox{self.port}@localhost",
            "RABBITMQ_DIST_PORT": self.node_port,
            "RABBITMQ_CONF_ENV_FILE": folder / "none",
            "RABBITMQ_CONFIG_FILE": folder / "rabbitmq.conf",
            "RABBITMQ_ADVANCED_CONFIG_FILE": folder / "advanced.config",
            "RABBITMQ_ENABLED_PLUGINS_FILE": folder / "enabled_plugins",
            "RABBITMQ_MNESIA_BASE": folder / "data",
            "RABBITMQ_LOG_BASE": folder / "log",
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-start_epmd false +S 1 +sbwt none",
        }
        with (folder / "output.log").open("ab") as log:
            process = subprocess.Popen(
                command,
                env={name: str(value) for name, value in settings.items()},
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.processes.append(process)

    def _is_up(self):
        assert self.processes[-1].poll() is None, (self.folder / "output.log").read_text()
        return self._is_listening()

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture(scope="session")
def rabbit(tmp_path_factory):
    script = DEBIAN_SCRIPT if DEBIAN_SCRIPT.exists() else shutil.which("rabbitmq-server")
    if not (script and shutil.which("epmd")):
        reason = "RabbitMQ is not installed; on Debian, apt-get install rabbitmq-server"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    node = Rabbit(script, tmp_path_factory.mktemp("rabbit"))
    try:
        node.start()
        yield node
    finally:
        node.stop()
