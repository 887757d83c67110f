import pytest
from typer.testing import CliRunner

import foldbox
from foldbox.cli.graph import app

GOOD = "# café\nstate a [start] {\n  @go -> b\n}\nstate b [finish] {}\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(data, *arguments):
        (tmp_path / "x.graph").write_bytes(data)
        return CliRunner().invoke(app, [*arguments, "x.graph"])

    monkeypatch.chdir(tmp_path)
    return run


@pytest.mark.parametrize("text", [GOOD, "\ufeff" + GOOD.replace("\n", "\r\n")])
def test_a_good_graph_passes_however_it_was_saved(run, text):
    result = run(text.encode(), "check")
    assert (result.exit_code, result.output) == (0, "x.graph: ok, 2 states\n")


@pytest.mark.parametrize("command", ["check", "draw"])
def test_an_error_gives_file_line_and_column(run, command):
    result = run(GOOD.replace("-> b", "-> zz").encode(), command)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("x.graph:3:10: error: there is no state 'zz'\n    @go -> zz\n")


def test_a_warning_fails_only_a_strict_check(run):
    data = (GOOD + "state c {}").encode()
    assert [run(data, "check", *flags).exit_code for flags in ([], ["--strict"])] == [0, 1]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_as_the_cause(run, encoding):
    assert "UTF-8" in run(GOOD.encode(encoding), "check").stderr


def test_draw_prints_mermaid(run):
    assert "s0 --> s1 : go" in run(GOOD.encode(), "draw").stdout


def test_a_file_is_defined_under_its_name_and_keeps_its_version_however_it_is_saved(run):
    for text in GOOD, "\ufeff" + GOOD.replace("\n", "\r\n"):
        result = run(text.encode(), "define", "--to", "data")
        assert (result.exit_code, '"version":1' in result.stdout) == (0, True)
    run(GOOD.encode(), "define", "--to", "data", "--name", "door")
    with foldbox.connect("data") as db:
        assert db.graph("x").get().source == db.graph("door").get().source == GOOD


def test_a_file_with_an_error_is_not_defined(run, tmp_path):
    result = run(GOOD.replace("-> b", "-> zz").encode(), "define", "--to", "data")
    assert (result.exit_code, result.stderr[:12]) == (1, "x.graph:3:10")
    assert not (tmp_path / "data").exists()
