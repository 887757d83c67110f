import asyncio
import contextlib
import json
import os
import re
import signal
import ssl

import pytest
import trustme

from foldbox.backend import Watch
from foldbox.http.server import bind
from foldbox.schemas.errors import Rejected, StoreError, Unavailable
from foldbox.schemas.keys import Keys
from foldbox.schemas.sets import SetMembers
from support.hosts import Cluster, Server, run_cli, wait_for
from support.serving import Mirror, add, remote_at, submit, submit_until_done, until_shared

KEYS = sorted(f"k{n}" for n in range(24))
QUICK = ("--session-timeout-ms", 2000)


@pytest.fixture
def tls(tmp_path):
    """The flags for a certificate, and a context that trusts it."""
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "key.pem")
    return ("--tls-cert", tmp_path / "cert.pem", "--tls-key", tmp_path / "key.pem"), context


async def read(remote, query):
    return json.loads(await remote.read(query))


def listening(server):
    found = wait_for(lambda: re.search(r"serving .* at (\S+)", server.log.read_text()))
    return found[1]


async def test_sigterm_stops_it_cleanly_even_under_a_watch(tmp_path):
    with Server(tmp_path / "data") as server:
        async with remote_at(server.url) as remote, Mirror(remote.watch(Watch())):
            await submit(remote, add("k"))
            assert server.stop() == 0
            server.start()
            assert (await read(remote, SetMembers(key="k")))["members"] == [1]
    assert "Traceback" not in server.log.read_text()


async def test_settings_come_from_the_environment_and_apps_are_imported(tmp_path):
    (tmp_path / "my_app.py").write_text("print('my_app is loaded', flush=True)")
    env = {"FOLDBOX_TOKEN": "hush", "FOLDBOX_APP": "my_app", "PYTHONPATH": str(tmp_path)}
    with Server(tmp_path / "data", env=env) as server:
        async with remote_at(server.url) as stranger, remote_at(server.url, "hush") as admin:
            with pytest.raises(Rejected, match="unauthorized"):
                await submit(stranger, add("k"))
            assert (await submit(admin, add("k")))[0]["outcome"] == "applied"
    assert "my_app is loaded" in server.log.read_text()
    assert "hush" not in server.log.read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--host", "0.0.0.0"], "Set --token"),
        (["--workers", 2], "need --brokers"),
        (["--app", "no_such_module"], "no_such_module"),
        (["--token", ""], "ASCII"),
        (["--tls-cert", __file__], "PEM"),
        (["--advertise", "worker:80"], "not an address"),
    ],
)
def test_a_mistake_is_one_line_and_makes_no_store(tmp_path, arguments, cause):
    run = run_cli("serve", "--data", tmp_path / "data", "--port", 0, *arguments)
    assert run.returncode > 0
    (line,) = run.stderr.splitlines()
    assert cause in line
    assert not (tmp_path / "data").exists()


def test_on_kafka_lesser_tokens_alone_need_a_secret_for_the_workers(tmp_path, brokers):
    (tokens := tmp_path / "tokens.toml").write_text('a = { secret = "hush", rights = "read" }')
    run = run_cli("serve", "--data", tmp_path / "data", "--brokers", brokers, "--tokens", tokens)
    assert run.returncode > 0
    assert "--worker-secret" in run.stderr


def test_several_workers_make_no_folders_among_other_files(tmp_path, brokers):
    (tmp_path / "notes.txt").touch()
    run = run_cli("serve", "--data", tmp_path, "--port", 0, "--brokers", brokers, "--workers", 2)
    assert "holds other files" in run.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_port_in_use_is_named():
    with bind("127.0.0.1", 0) as taken, pytest.raises(StoreError, match="another --host or --port"):
        bind(*taken.getsockname())


async def test_any_worker_takes_any_request_through_a_pause_and_a_stop(tmp_path, brokers):
    with Cluster(tmp_path, brokers, *QUICK) as cluster:
        first, second = cluster.workers
        async with remote_at(first.url) as one, remote_at(second.url) as other:
            report = await until_shared(one, workers=2)
            assert {each["url"] for each in report["workers"]} == {first.url, second.url}
            results = await submit(one, *map(add, KEYS))
            assert len({each["position"].split(":")[0] for each in results}) == 4
            assert (await read(other, Keys(table="sets", limit=7)))["keys"] == KEYS[:7]

            second.process.send_signal(signal.SIGSTOP)
            await asyncio.gather(*(read_until_done(one, key) for key in KEYS))
            await submit_until_done(one, *(add(key, 2) for key in KEYS))
            second.process.send_signal(signal.SIGCONT)
            assert [await read_until_done(other, key) for key in KEYS] == [[1, 2]] * len(KEYS)

            assert first.stop() == 0
            assert [await read_until_done(other, key) for key in KEYS] == [[1, 2]] * len(KEYS)


async def read_until_done(remote, key):
    while True:
        with contextlib.suppress(Unavailable):
            return (await read(remote, SetMembers(key=key)))["members"]


async def test_several_workers_share_a_port_with_tls_and_tokens(tmp_path, cluster, tls):
    flags, trust = tls
    kafka = "--brokers", cluster.brokers, "--namespace", cluster.namespace, "--partitions", 4
    server = Server(tmp_path / "data", *kafka, *QUICK, *flags, "--workers", 2, "--token", "hush")
    try:
        url = listening(server.start(wait=False))
        assert f"namespace {cluster.namespace} on {cluster.brokers}" in server.log.read_text()
        assert "_App" not in server.log.read_text()
        async with remote_at(url, "hush", trust) as remote, remote_at(url, "hush") as wary:
            with pytest.raises(Rejected, match="tls_failed"):
                await submit(wary, add("k"))
            await until_shared(remote, workers=2)
            await submit(remote, *map(add, KEYS))
            assert (await remote.get("/metrics")).count(b"\nfoldbox_partition_ready{") == 4

            os.kill(int(re.search(r"is process (\d+)", server.log.read_text())[1]), signal.SIGKILL)
            wait_for(lambda: server.log.read_text().count("serving ") == 3)
            await submit_until_done(remote, *(add(key, 2) for key in KEYS))
            assert [await read_until_done(remote, key) for key in KEYS] == [[1, 2]] * len(KEYS)
    finally:
        assert server.stop() == 0
    bind("127.0.0.1", server.port).close()  # no worker is left holding it
