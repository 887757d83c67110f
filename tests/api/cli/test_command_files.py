import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from foldbox.cli.kit.command_files import ITEM_CHARS_MAX, items

COMMANDS = [
    {"op": "set.add", "key": "é", "element": {"text": 'a "]}" \\ \u2028 b', "list": [[], 1]}},
    {"op": "set.remove", "key": "k", "element": None},
]
LINES = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in COMMANDS)
FORMS = {
    "lines": LINES,
    "byte-order mark": "\ufeff" + LINES,
    "crlf": LINES.replace("\n", "\r\n"),
    "cr": LINES.replace("\n", "\r"),
    "blank lines": "\n \n" + LINES.replace("\n", "\n\t\n"),
    "no last newline": LINES.rstrip("\n"),
    "array": json.dumps(COMMANDS),
    "indented array": "\ufeff\r\n" + json.dumps(COMMANDS, indent=2).replace("\n", "\r\n"),
    "indented objects": "\n".join(json.dumps(each, indent=2) for each in COMMANDS),
    "an array a line": "\n".join(json.dumps([each]) for each in COMMANDS),
}


def cut(data, size=1 << 16):
    data = data if isinstance(data, bytes) else data.encode()
    blocks = (data[start : start + size] for start in range(0, len(data), size))
    return [item for batch in items(blocks) for item in batch]


@pytest.mark.parametrize("form", FORMS)
@given(size=st.integers(1, 200))
def test_every_form_gives_the_same_commands_wherever_blocks_end(form, size):
    assert [json.loads(item.content) for item in cut(FORMS[form], size)] == COMMANDS


@pytest.mark.parametrize("text", ["", "\n\n", "\ufeff", "[]", " [\n]\n"])
def test_an_empty_file_has_no_commands(text):
    assert cut(text) == []


@pytest.mark.parametrize("size", [1, 1000])
def test_items_know_their_lines(size):
    assert cut('\r\n{}\r\n\r\n{"a\r\n{}', size) == [(2, "{}"), (4, '{"a'), (5, "{}")]
    assert cut('[\n{\n},\n\n 12, "a,b",\n{}]', size) == [
        (2, "{\n}"),
        (5, "12"),
        (5, '"a,b"'),
        (6, "{}"),
    ]


@pytest.mark.parametrize("broken", ['{"a": "b},\n{}]', '{"a": [1},\n{}]', '{"a": 1,\n{}]', '{"a'])
def test_reading_stops_where_brackets_or_quotes_do_not_pair(broken):
    first, last = cut("[{},\n" + broken)
    assert first == (1, "{}")
    assert last.line == 2
    assert "nothing after it was read" in last.content.message


def test_an_array_that_was_cut_short_is_reported():
    assert "never closed" in cut("[{},\n{},\n")[-1].content.message


def test_a_huge_line_is_refused_and_the_next_one_read():
    _, huge, after = cut("{}\n" + "x" * (2 * ITEM_CHARS_MAX) + "\n{}")
    assert (huge.line, huge.content.code, after) == (2, "too_large", (3, "{}"))


def test_utf_16_is_named():
    (item,) = cut(LINES.encode("utf-16"))
    assert "UTF-16" in item.content.message


@pytest.mark.parametrize(("first", "rest"), [(b"{}\n", b"{}\n"), (b"[{},\n", b"{},\n")])
def test_a_file_is_not_read_ahead(first, rest):
    blocks = iter([first, rest, rest])
    assert next(items(blocks)) == [(1, "{}")]
    assert len(list(blocks)) == 2
