"""`foldbox history` and `foldbox dead-letters`."""

import json

import pytest
from typer.testing import CliRunner

import foldbox
from foldbox import cli
from foldbox.cli.kit import output
from support.junk import put_in_folder

BROKEN = '{"op": "set.add", "key": "k", "element": "thé\x1b[2J"'
FIXED = '{"op": "set.add", "key": "k", "element": "thé"}\r\n'


@pytest.fixture
def run(tmp_path):
    def run(*arguments, input=None):
        env = {"FOLDBOX_TARGET": str(tmp_path / "data"), "COLUMNS": "200"}
        arguments = [*map(str, arguments)]
        return CliRunner().invoke(
            cli.build(arguments), arguments, input, env, catch_exceptions=False
        )

    return run


@pytest.fixture
def letter(tmp_path, run):
    put_in_folder(tmp_path / "data", BROKEN.encode())
    return json.loads(run("dead-letters", "list").stdout)["id"]


def on_terminal(monkeypatch):
    monkeypatch.setattr(output, "wants_json", lambda asked=False: asked)


def test_history_is_json_in_a_pipe_and_a_table_on_a_terminal(tmp_path, run, monkeypatch):
    with foldbox.connect(tmp_path / "data") as db:
        db.erase("k")
        db.graph("g").define("state a [start] { @go -> b } state b [finish] {}")
        db.machine("k").launch("g")
        db.machine("k").trigger("go")
    ops = [json.loads(line)["op"] for line in run("history", "k").stdout.splitlines()]
    assert ops == ["machine.trigger", "machine.launch", "erased"]
    on_terminal(monkeypatch)
    shown = run("history", "k")
    assert "applied, a -> b on go (finished)" in shown.stdout
    assert "The key was erased at 0:" in shown.stderr
    assert "raise --limit" in run("history", "k", "--limit", 1).stderr


def test_a_letter_is_shown_byte_for_byte(run, letter):
    shown = run("dead-letters", "show", letter)
    assert (shown.stdout_bytes, "bad_request" in shown.stderr) == (BROKEN.encode(), True)
    assert run("dead-letters", "show", "nothing").exit_code == 1


def test_a_failed_replay_exits_with_1_and_a_corrected_one_applies(tmp_path, run, letter):
    assert run("dead-letters", "replay", letter).exit_code == 1
    assert "is empty" in run("dead-letters", "replay", letter, "--corrected", "-", input="").stderr
    (file := tmp_path / "fixed.json").write_text(FIXED, encoding="utf-16")
    assert "not UTF-8" in run("dead-letters", "replay", letter, "--corrected", file).stderr
    file.write_text(FIXED, encoding="utf-8-sig")
    assert run("dead-letters", "replay", letter, "--corrected", file).exit_code == 0
    again = run("dead-letters", "replay", letter, "--corrected", "-", input=FIXED)
    assert json.loads(again.stdout)["outcome"] == "no_change"
    assert json.loads(run("get", "sets", "k").stdout)["members"] == ["thé"]


def test_a_terminal_gets_sentences(run, letter, monkeypatch):
    on_terminal(monkeypatch)
    assert letter in run("dead-letters", "list").stdout
    assert run("dead-letters", "drop", letter).stdout == f"{letter}: dropped\n"
    assert run("dead-letters", "list").stderr == "(nothing)\n"
