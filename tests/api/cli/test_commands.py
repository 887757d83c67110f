"""The command line, run as a user runs it."""

import contextlib
import json
import os
import pty
import subprocess
import sys

import pytest

import foldbox
from support.hosts import clean_env, free_port, run_cli

FOLDBOX = [sys.executable, "-m", "foldbox"]


def add(element, key="cart"):
    return json.dumps({"op": "set.add", "key": key, "element": element}) + "\n"


def lines_of(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    env = clean_env(TERM="xterm", COLUMNS="120")
    with subprocess.Popen([*FOLDBOX, *map(str, arguments)], stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        seen = b""
        with contextlib.suppress(OSError):  # Linux ends a terminal's output with an error
            while block := os.read(ours, 1 << 16):
                seen += block
    os.close(ours)
    return seen.decode()


@pytest.fixture(params=["folder", "url"])
def target(request, tmp_path):
    return request.getfixturevalue("http_deployment").target if request.param == "url" else tmp_path


def test_what_is_applied_can_be_read(target, tmp_path):
    key = tmp_path.name
    applied = run_cli("apply", "-", "--to", target, input=add("tea", key) + add("jam", key))
    got = run_cli("get", "sets", key, "nobody", env={"FOLDBOX_TARGET": str(target)})
    listed = run_cli("keys", "sets", "--from", target, "--prefix", key)

    assert (applied.returncode, applied.stderr) == (0, "")
    assert [result["outcome"] for result in lines_of(applied)] == ["applied", "applied"]
    assert lines_of(got) == [{"members": ["jam", "tea"], "next": None}, None]
    assert lines_of(listed) == [key]


def test_a_bad_line_is_named_and_the_others_apply(tmp_path):
    file = tmp_path / "commands.jsonl"
    late = '{"op": "set.add", "key": "cart", "element": 1, "at": 9000000000000000}\n'
    file.write_bytes(f"{add('a')}\njunk\n{late}".encode() + b'"\xe9"\n' + add("b").encode())
    done = run_cli("apply", file, "--to", tmp_path / "data")

    assert done.returncode == 1
    assert [(result["outcome"], result.get("line")) for result in lines_of(done)] == [
        ("applied", None),
        ("rejected", 3),
        ("rejected", 4),
        ("rejected", 5),
        ("applied", None),
    ]
    assert "line 5: this is not UTF-8" in done.stderr


def test_repeating_a_run_applies_nothing_twice(tmp_path):
    run_cli("apply", "-", "--to", tmp_path, "--run", "monday", input=add("a"))
    again = run_cli("apply", "-", "--to", tmp_path, "--run", "monday", input=add("a") + add("b"))
    assert [result["outcome"] for result in lines_of(again)] == ["duplicate", "applied"]


def test_a_slow_pipe_gets_each_result_at_once(tmp_path):
    command = [*FOLDBOX, "apply", "-", "--to", tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        for element in "ab":
            process.stdin.write(add(element).encode())
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["outcome"] == "applied"


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["apply", "missing.jsonl", "--to", "data"], 2, "missing.jsonl: No such file"),
        (["apply", ".", "--to", "data"], 2, "Is a directory"),
        (["apply", "-", "--to", "localhost:8080"], 2, "neither a folder nor"),
        (["apply", "-", "--to", "data", "--app", "nowhere"], 2, "No module named 'nowhere'"),
        (["apply", "-", "--to", "data", "--app", "./shop.py"], 2, "a module's name"),
        (["get", "sets", "cart", "--from", "typo"], 2, "there is no store in typo"),
        (["get", "sets", "cart", "--from", "http://"], 2, "address"),
        (["get", "set", "cart", "--from", "data"], 2, "'sets'"),
        (["aply"], 2, "apply"),
    ],
)
def test_a_mistake_gets_its_cause_and_leaves_nothing_behind(tmp_path, arguments, code, cause):
    done = run_cli(*arguments, input="", cwd=tmp_path)

    assert (done.returncode, done.stdout) == (code, "")
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_worker_that_is_down_has_its_own_exit_code():
    url = f"http://127.0.0.1:{free_port()}"
    done = run_cli("apply", "-", "--to", url, "--retry-seconds", 0, "--run", "r", input=add("a"))
    assert done.returncode == 3
    assert "--run r" in done.stderr


def test_a_closed_pipe_is_not_taken_for_a_rejection(tmp_path):
    command = [*FOLDBOX, "apply", "-", "--to", tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.close()
        process.stdin.write(add("a").encode())
    assert process.returncode == 141


def test_a_killed_run_can_be_finished(tmp_path):
    draw = {"op": "counter", "name": "n", "ref": "last", "attr": "n"}
    line = json.dumps({"op": "record.transact", "key": "k", "ops": [draw]}) + "\n"
    (tmp_path / "file").write_text(line * 6000)
    arguments = ["apply", tmp_path / "file", "--to", tmp_path / "data", "--run", "once"]
    with subprocess.Popen([*FOLDBOX, *arguments], stdout=subprocess.PIPE) as process:
        process.stdout.readline()  # the full pipe holds it back from going further
        process.kill()
    outcomes = {result["outcome"] for result in lines_of(run_cli(*arguments))}

    assert outcomes == {"duplicate", "applied"}
    with foldbox.connect(tmp_path / "data") as db:
        assert db.records("k").counters() == {"n": 6000}


def test_a_folder_in_use_points_to_serve(tmp_path):
    with foldbox.connect(tmp_path):
        done = run_cli("get", "sets", "cart", "--from", tmp_path)
    assert done.returncode == 3
    assert "foldbox serve" in done.stderr


def test_a_terminal_gets_tables_in_which_users_text_stays_text(tmp_path):
    hostile = "[red]:smile:\x1b]0;title\x07\x9b"
    (tmp_path / "file").write_text(add(hostile, hostile))
    data = tmp_path / "data"
    for arguments in (
        ["apply", tmp_path / "file", "--to", data],
        ["get", "sets", hostile, "--from", data],
        ["get", "sets", hostile, "--from", data, "--json"],
        ["keys", "sets", "--from", data],
    ):
        screen = on_a_terminal(*arguments)
        assert r"[red]:smile:\u001b]0;title\u0007\u009b" in screen
        assert not {"\x07", "\x9b"} & set(screen)


def test_a_progress_bar_shows_on_a_terminal_and_not_in_a_pipe(tmp_path):
    (tmp_path / "file").write_text(add("cart", "tea"))
    arguments = "apply", tmp_path / "file", "--to", tmp_path / "data"
    assert "Applying" in on_a_terminal(*arguments)
    assert run_cli(*arguments).stderr == ""


def test_help_imports_nothing_heavy():
    done = run_cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    assert "typer" in imported
    assert not imported & {"aiohttp", "aiokafka", "faust", "rich", "rocksdict"}
