import subprocess
import sys

import pytest

from foldbox.processors.language import check, mermaid, outline
from foldbox.schemas import limits


def in_handler(statements):
    return f"state s [start] {{ @go {{ {statements} }} }}"


def test_an_error_shows_its_line_and_column():
    (error,) = check("state a [start] {\n\t@go -> paied\n}\nstate paid {}").diagnostics[:1]
    assert str(error) == (
        "line 2, column 9: there is no state 'paied'; did you mean 'paid'?\n"
        "  \t@go -> paied\n"
        "  \t       ^"
    )


def test_the_caret_stays_under_the_fault_in_a_very_long_line():
    (error,) = check(in_handler("= 1;" * 500 + "$" + "= 1;" * 500)).diagnostics
    line, caret = error.excerpt().splitlines()
    assert line[len(caret) - 1] == "$"
    assert len(line) < 200


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        # F10
        ("state a [start] { @go -> b }", "no state 'b'"),
        ("state a [start] {} state a {}", "defined twice"),
        ("state a [start] { @go {} @go -> a }", "already has a handler for 'go'"),
        ("state a [start] {} state b [start]{}", "'a' is already the start state"),
        ("state a [start, start] {}", "given twice"),
        ("state a {}", "no state is flagged [start]"),
        ("state a [first] {}", "unknown flag"),
        # Habits from other languages
        (in_handler("if (ctx.a) { = 1; }"), "starts with '?'"),
        (in_handler("if ctx.a { = 1; }"), "starts with '?'"),
        (in_handler("// note"), "starts with '#'"),
        (in_handler("= 1 // note"), "starts with '#'"),
        ("/* note */ state a [start] {}", "starts with '#'"),
        ("state a [start] { @pay-now {} }", "use '_'"),
        ("state on-hold [start] {}", "use '_'"),
        # F1, F5, F11
        (in_handler("amqp 'u', 'e', 'key, {};"), "never closed"),
        (in_handler(r'= "C:\dir";'), "unknown escape"),
        (in_handler(r'= "\ud83d";'), "surrogate"),
        (in_handler('= ctx.state = "paid";'), "cannot be written"),
        (in_handler("= 1<-1;"), "found '<-'"),
        (in_handler("ctx.a = 1;"), "an assignment starts with '='"),
        (in_handler("trigger('a', {});"), "no parentheses"),
        (in_handler("? true {} else {}"), "there is no else"),
        (in_handler("= \u201ca\u201d;"), "straight quote"),
        (in_handler("= ctx.a = 1 + action.http('u');"), "must be a whole statement"),
        (in_handler("? action.http('u').ok {}"), "must be a whole statement"),
        (in_handler("http action.mine();"), "must be a whole statement"),
        (in_handler("= ctx[action.mine()] = 1;"), "must be a whole statement"),
        (in_handler("= ctx.a = secret('S');"), "only in an outside call"),
        (in_handler("trigger 'a', {k: secret('S')};"), "only in an outside call"),
        (in_handler("http 'u', 'GET', secret('S').length;"), "only in an outside call"),
        (in_handler("= ctx.a = action.mine()[secret('S')];"), "only in an outside call"),
        (in_handler("http secret(ctx.name);"), 'write secret("NAME")'),
        (in_handler("http 'u' with {timeOut: 1};"), "unknown option 'timeOut'"),
        (in_handler("trigger 'a' with {timeout: 1};"), "only an outside call"),
        (in_handler("= " + "-" * 5000 + "1;"), "nested more than"),
        (in_handler("? true {" * 3000 + "}" * 3000), "nested more than"),
        ("#" * limits.source_bytes_max + "\n", "larger than"),
    ],
    ids=lambda text: text[-40:],
)
def test_a_broken_graph_is_refused_with_the_cause(source, cause):
    program, diagnostics = check(source)
    assert program is None
    assert cause in diagnostics[0].message


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        (in_handler("= ctx.a = cxt.b;"), "did you mean 'ctx'?"),  # F6
        (in_handler("? ctx.a + 1 {}"), "exactly true"),  # F6
        (in_handler("starTimer 'a', 1;"), "did you mean 'startTimer'?"),  # F10
        (in_handler("startTimer 'a';"), "startTimer name, interval"),
        (in_handler("= a = 1;"), "only a member"),
        (in_handler("= floor(1);"), "can be called"),
        ("state a [start] {} state b {}", "nothing leads to 'b'"),
        ("state a [start, finish] { @go {} }", "never run"),
    ],
)
def test_a_doubtful_graph_is_accepted_with_a_warning(source, advice):
    program, (warning,) = check(source)
    assert program is not None
    assert warning.severity == "warning"
    assert advice in warning.message


def test_a_control_character_is_named_but_not_echoed():
    (error,) = check("\x1b[31mstate a {}").diagnostics
    assert "'\\x1b'" in error.message
    assert "\x1b" not in str(error)


def test_f1_end_means_finish_and_the_last_semicolon_is_optional():
    program, found = check("state a [start] { -> { trigger 'next' } @next -> z } state z [end] {}")
    assert not found
    assert program.states["z"].finish


def test_f4_names_may_hold_digits_and_the_word_state():
    program, _ = check("state state [start] { @2fa {} @pay.2.1 -> state.02 } state state.02 {} # x")
    assert [move.trigger for move in outline(program)[0].moves] == ["2fa", "pay.2.1"]
    assert list(program.states) == ["state", "state.02"]


def test_a_drawing_has_every_state_and_handler():
    program, _ = check("state a [start] { @note {} @go -> end.x } state end.x [finish] {}")
    assert [line.strip() for line in mermaid(outline(program)).splitlines()] == [
        "stateDiagram-v2",
        'state "a" as s0',
        'state "end.x" as s1',
        "[*] --> s0",
        "s0 : @note",
        "s0 --> s1 : go",
        "s1 --> [*]",
    ]


def test_importing_the_folds_does_not_load_the_parser():
    code = "import sys, foldbox.processors.tables; sys.exit('lark' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
