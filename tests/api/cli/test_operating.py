"""verify, export, import and trim as an operator runs them, on a folder and on Kafka."""

import contextlib
import itertools
import json
import random
import secrets
import stat
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

import foldbox
from foldbox.streams.folder import open_folder
from support.hosts import Cluster, Server, run_cli, wait_for
from support.records import put
from support.tools import KEYS, EveryTable, last_line
from support.workload import definitions

TABLES = "boxes", "sets", "records", "logs", "machines"
OPS = """
import foldbox

@foldbox.box_op("double", initial=1)
def double(value):
    return value * 2
"""


def flags(host):
    if isinstance(host, Server):
        return ["--data", host.folder]
    return ["--brokers", host.brokers, "--namespace", host.namespace]


@pytest.fixture(params=["folder", "kafka"])
def make_host(request, tmp_path):
    if request.param == "folder":
        return lambda *arguments: Server(tmp_path / "data", *arguments)
    brokers = request.getfixturevalue("brokers")
    return lambda *arguments: Cluster(tmp_path, brokers, *arguments, workers=1, partitions=2)


def fill(db):
    db.batch(definitions())
    db.atomic(
        "all",
        [
            {"op": "box.modify", "ops": [["store", "x", 1]]},
            {"op": "set.add", "element": "tea"},
            {"op": "record.transact", "ops": [put("r", v=1)]},
            {"op": "log.alloc"},
            {"op": "machine.launch", "graph": "tally"},
        ],
    ).check()
    return contents(db)


def contents(db):
    found = {table: db.get(table, "all") for table in TABLES}
    assert all(found.values())
    return found


@contextlib.contextmanager
def busy(db):
    """Keeps all five tables changing. Gives a list of the numbers that have been acknowledged."""
    done, acknowledged = Event(), []

    def write():
        workload = EveryTable(random.Random(0), KEYS)
        for number in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            db.batch([workload.command() for _ in range(5)])
            db.set("numbers").add(number)
            acknowledged.append(number)
            done.wait(0.01)

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            wait_for(lambda: len(acknowledged) > 20 or writer.done())
            yield acknowledged
        finally:
            done.set()
        writer.result()


def test_a_busy_store_is_verified_and_backed_up(make_host, tmp_path):
    backup, copy = tmp_path / "backup.jsonl", tmp_path / "copy"
    with make_host() as host, foldbox.connect(host.url) as db:
        expected = fill(db)
        with busy(db) as acknowledged:
            assert last_line(run_cli("verify", *flags(host)))["rows"] > 50
            before = list(acknowledged)
            assert last_line(run_cli("export", backup, *flags(host)))["missing"] == []
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    last_line(run_cli("import", backup, "--data", copy))
    with foldbox.connect(copy) as db:
        assert contents(db) == expected
        assert db.get("sets", "numbers")["members"][: len(before)] == before
    assert last_line(run_cli("verify", "--data", copy))["differences"] == 0


def test_a_folder_moves_to_kafka_and_on_to_another_partition_count(tmp_path, brokers):
    retried = {"op": "set.add", "key": "k", "element": 1, "id": "once"}
    with foldbox.connect(tmp_path / "data") as db:
        expected = fill(db)
        db.apply(retried)
    source = ["--data", tmp_path / "data"]
    for partitions, topic_format in (2, "avro"), (3, "json"):
        host = Cluster(tmp_path / secrets.token_hex(4), brokers, workers=1, partitions=partitions)
        piped = run_cli("export", "-", *source).stdout
        options = "--partitions", partitions, "--topic-format", topic_format
        last_line(run_cli("import", "-", *flags(host), *options, input=piped))
        source = flags(host)
    with host, foldbox.connect(host.url) as db:
        assert contents(db) == expected
        assert db.apply(retried).outcome == "duplicate"
        assert db.apply({"op": "machine.launch", "key": "new", "graph": "tally"}).ok
        assert last_line(run_cli("verify", *source))["differences"] == 0
    assert "is not empty" in run_cli("import", "-", *source, input=piped).stderr


def test_a_store_trimmed_to_nothing_goes_on_from_its_next_offset(make_host):
    host = make_host()
    with host, foldbox.connect(host.url) as db:
        expected = fill(db)
        before = db.set("k").add(1).position
    done = run_cli("trim", "--keep", "1h", *flags(host))
    assert {json.loads(line)["dropped"] for line in done.stdout.splitlines()} == {0}
    done = run_cli("trim", "--keep", "0", *flags(host))
    assert sum(json.loads(line)["dropped"] for line in done.stdout.splitlines()) >= 3
    assert last_line(run_cli("verify", *flags(host)))["offsets"] == 0
    with host, foldbox.connect(host.url) as db:
        after = db.set("k").add(2).position
        assert int(after.split(":")[1]) > int(before.split(":")[1])
        assert contents(db) == expected
    assert last_line(run_cli("verify", *flags(host)))["offsets"] > 0


def test_serve_keeps_a_busy_log_trimmed(make_host, tmp_path):
    with make_host("--keep-commands", "1s") as host, foldbox.connect(host.url) as db:
        expected = fill(db)
        with busy(db):
            for _ in range(2):
                assert last_line(run_cli("verify", *flags(host)))["differences"] == 0
            assert last_line(run_cli("export", tmp_path / "b", *flags(host)))["missing"] == []
        for key in KEYS:  # so that no timer adds to the log
            db.erase(key)
        wait_for(lambda: last_line(run_cli("verify", *flags(host)))["offsets"] == 0)
        assert contents(db) == expected


def test_a_trim_leaves_no_byte_of_an_erased_key_in_a_folder(tmp_path):
    secret = secrets.token_hex(16)

    def is_on_disk():
        files = (path for path in tmp_path.rglob("*") if path.is_file())
        return any(secret[8:].encode() in path.read_bytes() for path in files)

    with foldbox.connect(tmp_path) as db:
        db.batch([{"op": "set.add", "key": "user", "element": [n, secret]} for n in range(3000)])
        db.erase("user")
    assert is_on_disk()
    last_line(run_cli("trim", "--keep", "0", "--data", tmp_path))
    assert not is_on_disk()


def test_verify_names_a_changed_row_and_needs_the_users_ops(tmp_path):
    (tmp_path / "shop.py").write_text(OPS)
    command = '{"op": "box.modify", "key": "k", "ops": [["double"]]}'
    last_line(run_cli("apply", "-", "--to", "data", "--app", "shop", input=command, cwd=tmp_path))
    assert "--app" in run_cli("verify", "--data", "data", cwd=tmp_path).stderr
    with contextlib.closing(open_folder(tmp_path / "data", "embedded")) as store:
        store.shelf(0).write([(b"sforged 0 set", b"{}")])
    done = run_cli("verify", "--app", "shop", env={"FOLDBOX_DATA": "data"}, cwd=tmp_path)
    difference, totals = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, totals["differences"]) == (1, 1)
    assert (difference["kind"], difference["key"]) == ("extra", "forged")


def test_mistakes_are_refused_and_change_nothing(tmp_path):
    with foldbox.connect(tmp_path / "data") as db:
        fill(db)
    last_line(run_cli("export", "b", "--data", "data", cwd=tmp_path))
    (tmp_path / "half").write_bytes((tmp_path / "b").read_bytes()[:500])
    for arguments, code, cause in [
        ("export b --data data", 2, "--force replaces it"),
        ("export c --data typo", 3, "there is no store in typo"),
        ("import half --data new", 2, "cut short"),
        ("import b --data data", 3, "is not empty"),
        ("trim --keep 30 --data data", 2, "such as 30d"),
        ("trim --keep 0 --data typo", 3, "there is no store in typo"),
    ]:
        done = run_cli(*arguments.split(), cwd=tmp_path)
        assert (done.returncode, cause in done.stderr) == (code, True), done.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"data", "b", "half"}
