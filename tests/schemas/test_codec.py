import json
import random

import pytest

from foldbox.schemas import codec, limits
from foldbox.schemas.avro import writing
from foldbox.schemas.base import Command
from foldbox.schemas.codec import Unreadable
from foldbox.schemas.errors import Rejected
from foldbox.schemas.sets import SetAdd
from foldbox.schemas.splitting import split_array
from foldbox.schemas.system import Tick

GOOD = b'{"op":"set.add","key":"k","element":"tea"}'
TEA = SetAdd("tea", key="k")


def adding(element):
    return b'{"op":"set.add","key":"k","id":"i","element":%b}' % element


BAD_ITEMS = {
    "null": (b"null", "bad_request", "a command is a JSON object"),
    "number": (b"7", "bad_request", "a command is a JSON object"),
    "junk": (b"junk", "bad_request", "not JSON"),
    "no op": (b'{"key":"k"}', "bad_request", "`op`"),
    "unknown op": (b'{"op":"set.ad","key":"k"}', "unknown_op", "did you mean `set.add`"),
    "no key": (b'{"op":"set.add","element":1}', "bad_request", "`key`"),
    "empty key": (b'{"op":"erase","key":""}', "bad_request", "`$.key`"),
    "wrong type": (b'{"op":"erase","key":7}', "bad_request", "Expected `str`, got `int`"),
    "misspelt": (adding(b'1,"att":1'), "bad_request", "no field `att`; did you mean `at`"),
    "seconds": (adding(b'1,"at":1767225600.5'), "bad_request", "looks like seconds"),
    "too large": (adding(b'"%b"' % (b"x" * limits.command_bytes_max)), "too_large", "900,000"),
    "too deep": (adding(b"[" * 65 + b"]" * 65), "too_deep", "64 levels"),
    "far too deep": (adding(b"[" * 100_000 + b"]" * 100_000), "too_deep", "64 levels"),
    "NaN": (adding(b"NaN"), "bad_request", "NaN"),
    "infinity": (adding(b"[-Infinity]"), "bad_request", "Infinity"),
    "beyond a double": (adding(b"1e999"), "bad_request", "out of range"),
    "65 bits": (adding(b"[9223372036854775808]"), "bad_request", "64 bits"),
    "65 bits, negative": (adding(b'{"a":[-9223372036854775809]}'), "bad_request", "64 bits"),
    "objects too deep": (adding(b'{"a":' * 65 + b"1" + b"}" * 65), "too_deep", "64 levels"),
    "thousands of digits": (adding(b"9" * 5000), "bad_request", "out of range"),
    "lone high surrogate": (adding(rb'"\ud83d"'), "bad_request", "lone surrogate"),
    "lone low surrogate": (adding(rb'"a\udc00b"'), "bad_request", "lone surrogate"),
    "not UTF-8": (adding(b'"caf\xe9"'), "bad_request", "UTF-8"),
}


@pytest.mark.parametrize("depth", [300, 2000, 400_000])
@pytest.mark.parametrize("closed", [True, False])
def test_the_refusal_of_deep_nesting_does_not_depend_on_the_size_of_the_stack(depth, closed):
    (item,) = codec.decode_record(adding(b"[" * depth + b"]" * depth * closed))
    assert (item.error.code, item.key, item.id) == ("too_deep", None, None)


@pytest.mark.parametrize(
    "element",
    [[2**63 - 1, -(2**63)], ["9" * 30, "[" * 99], [[]] * 99, json.loads("[" * 64 + "]" * 64)],
)
def test_a_value_that_only_looks_too_long_or_too_deep_is_read(element):
    (command,) = codec.decode_record(adding(json.dumps(element).encode()))
    assert command.element == element


def test_brackets_in_text_are_not_nesting():
    (item,) = codec.decode_record(adding(b'"%b","att":1' % (b"[" * 300)))
    assert (item.error.code, item.key) == ("bad_request", "k")


@pytest.mark.parametrize("case", BAD_ITEMS)
def test_a_bad_command_is_refused_with_its_cause_and_spoils_no_neighbour(case):
    data, code, cause = BAD_ITEMS[case]
    (alone,) = codec.decode_record(data)
    before, among, after = codec.decode_record(b"[%b, %b,%b]" % (GOOD, data, GOOD))
    assert before == after == TEA
    for found in alone, among:
        assert (found.error.code, found.data) == (code, data)
        assert cause in found.error.message


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (None, "no value"),
        (b"", "no value"),
        (b"\x02k\x00\x00\x08\x06tea\x00", "bare Avro"),
        (b"\x00\x02k\x00\x00\x08\x06tea\x00", "bare Avro"),
        (b"Obj\x01\x04", "container file"),
        (GOOD.decode().encode("utf-16"), "UTF-8"),
        (GOOD[:-1], "truncated"),
        (b"[" + GOOD, "Expected `object`"),
        (GOOD + b"\n" + GOOD, "trailing"),
    ],
)
def test_a_record_that_holds_no_command_names_the_cause(data, cause):
    (found,) = codec.decode_record(data)
    assert cause in found.error.message


@pytest.mark.parametrize("dress", [b"\xef\xbb\xbf%b", b"%b\r\n", b"[\r\n  %b\r\n]\r\n", b" \t%b"])
def test_json_as_people_save_it_reads_like_clean_json(dress):
    assert codec.decode_record(dress % GOOD) == [TEA]


def test_an_array_may_be_larger_than_any_command():
    count = limits.command_bytes_max // len(GOOD) + 1
    assert codec.decode_record(b"[%b]" % b",".join([GOOD] * count)) == [TEA] * count


def test_a_refusal_keeps_whichever_of_key_and_id_is_valid():
    (both,) = codec.decode_record(b'{"op":"nope","key":"k","id":"i"}')
    (only_key,) = codec.decode_record(b'{"op":"erase","key":"k","id":7}')
    assert (both.key, both.id, only_key.key, only_key.id) == ("k", "i", "k", None)


def test_the_engines_own_commands_are_read_from_the_log_and_refused_from_callers():
    tick = codec.encode(Tick())
    assert codec.decode_record(tick) == [Tick()]
    assert "engine's own" in codec.decode_request(tick)[0].error.message
    with pytest.raises(Rejected, match="engine's own"):
        codec.to_command(Tick())


@pytest.mark.parametrize(
    "element", [float("nan"), [float("inf")], 2**64, "\ud800", {1: 2}, {"a"}, Ellipsis], ids=ascii
)
def test_a_python_value_that_json_would_change_is_refused(element):
    for source in SetAdd(element, key="k"), {"op": "set.add", "key": "k", "element": element}:
        with pytest.raises(Rejected):
            codec.to_command(source)


def test_splitting_minds_strings_and_nesting():
    assert split_array(b' [1, "a,\\"]", {"b":[2,3]} ]') == [
        (2, b"1"),
        (5, b'"a,\\"]"'),
        (14, b'{"b":[2,3]}'),
    ]
    assert split_array(b"[]") == []
    assert split_array(b"[1") is split_array(b"[1] 2") is split_array(b"{}") is None


def mutate(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        noise = rng.choice(
            [b"", rng.randbytes(1), b"\xff" * 9, b"\xfe\xff\xff\xff\x0f", b'"', b"["]
        )
        data[at : at + rng.randint(0, 2)] = noise
    return bytes(data)


def test_no_damage_to_a_record_raises_and_whatever_is_read_can_be_stored():
    commands = [
        {"op": "set.add", "key": "k", "id": "é", "element": {"a": [1, 2.5, None]}, "at": 5},
        {"op": "atomic", "key": "k", "commands": [{"op": "set.remove", "element": 1.5}]},
    ]
    avro = [writing.command(each["op"], codec.encode(each)) for each in commands]
    seeds = [
        *map(codec.encode, commands),
        json.dumps(commands).encode(),
        *avro,
        writing.batch(avro),
    ]
    rng, read = random.Random(3), 0
    for _ in range(20_000):
        data = mutate(rng, rng.choice(seeds))
        for found in codec.decode_record(data):
            assert isinstance(found, Command | Unreadable), data
            if isinstance(found, Command):
                assert codec.decode_record(codec.encode(found)) == [found], data
                read += 1
    assert read > 1000


def test_json_lines_in_one_record_are_told_to_be_an_array():
    (found,) = codec.decode_record(b'{"op":"erase","key":"a"}\n{"op":"erase","key":"b"}\n')
    assert "several commands go in one array" in found.error.message
