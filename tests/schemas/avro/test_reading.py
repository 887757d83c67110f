import json
import tracemalloc

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foldbox.schemas import codec
from foldbox.schemas.avro import catalog, reading, writing
from foldbox.schemas.avro.catalog import ANY_COMMAND, BATCH, SCHEMAS
from foldbox.schemas.catalog import COMMANDS
from foldbox.schemas.sets import SetAdd, SetHeader, SetRemove
from support import avro
from support.samples import samples

TEA = SetAdd("tea", key="k")


def adding(element, **fields):
    return avro.single("commands/set.add", {"key": "k", "element": element, **fields})


def registered(schema, datum):
    return codec.decode_record(avro.framed(7, schema, datum), {7: json.dumps(schema)}.__getitem__)


def shown(found):
    if isinstance(found, codec.Unreadable):
        return found.error.code, found.error.message, found.key, found.id
    return codec.encode(found)  # unlike `==`, this tells 1 from 1.0 and True


@pytest.mark.parametrize("op", COMMANDS)
@settings(max_examples=15)
@given(data=st.data())
def test_every_command_reads_the_same_from_avro_as_from_json(op, data):
    fields = data.draw(samples(COMMANDS[op]))
    usual = {field.encode_name: field.default for field in msgspec.structs.fields(COMMANDS[op])}
    text = codec.encode({name: v for name, v in fields.items() if v != usual.get(name, ...)})
    written = writing.command(op, text)
    avro.read(f"commands/{op}", written)
    assert [*map(shown, codec.decode_record(written))] == [*map(shown, codec.decode_record(text))]


@pytest.mark.parametrize(
    ("datum", "element"),
    [("tea", "tea"), (None, None), (1.5, 1.5), ({"text": '{"a": [1]}'}, {"a": [1]})],
)
def test_a_json_value_is_a_scalar_or_json_text(datum, element):
    assert codec.decode_record(adding(datum, at=5)) == [SetAdd(element, 5, key="k")]


@pytest.mark.parametrize(
    ("element", "code", "cause"),
    [
        (float("nan"), "bad_request", "no nan"),
        ({"text": "[NaN]"}, "bad_request", "NaN"),
        ({"text": "tea"}, "bad_request", "one JSON value"),
        ({"text": '1,"key":"other"'}, "bad_request", "one JSON value"),
        ({"text": "18446744073709551616"}, "bad_request", "64 bits"),
        ({"text": r'"\ud800"'}, "bad_request", "one JSON value"),
        ({"text": "[" * 65 + "]" * 65}, "too_deep", "64 levels"),
        ({"text": "[" * 100_000}, "too_deep", "64 levels"),
        ("\0" * 200_000, "too_large", "900,000"),
    ],
    ids=lambda value: str(value)[:20].replace("\0", "0"),
)
def test_a_bad_value_is_refused_and_spoils_no_other_in_its_batch(element, code, cause):
    bad = adding(element, id="i")
    (alone,) = codec.decode_record(bad)
    batch = avro.single("batch", {"commands": [adding("tea"), bad, adding("tea")]})
    before, among, after = codec.decode_record(batch)
    assert before == after == TEA
    assert shown(alone) == shown(among)
    assert (alone.error.code, alone.key, alone.id, alone.data) == (code, "k", "i", bad)
    assert cause in alone.error.message


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (adding("tea")[10:], "bare Avro"),
        (adding("tea")[:-2], "cut short"),
        (adding("tea") + b"\0", "left over"),
        (adding("tea").replace(b"tea", b"t\xe9a"), "not UTF-8"),
        (b"\xc3\x01" + bytes(range(8)), "fingerprint 0001020304050607"),
        (b"\xc3\x01", "single-object header"),
        (b"\0\0", "too short"),
        (b"\0\0\0\0\7\2k", "no schema registry is set"),
        (writing.row(SetHeader, b"{}"), "missing required field `op`"),
        (avro.single("batch", {"commands": [b""]}), "single-object header"),
    ],
)
def test_avro_that_cannot_be_read_names_the_cause(data, cause):
    (found,) = codec.decode_record(data)
    assert cause in found.error.message


@pytest.mark.parametrize("length", [2**31 - 1, 2**40, 2**62, -1, -(2**62)])
def test_a_length_that_the_record_cannot_hold_allocates_nothing(length):
    claim = avro.bare("long", length)
    starts = [
        avro.header(SCHEMAS["commands/set.add"]),
        avro.header(SCHEMAS["commands/atomic"]) + b"\2k\0\0",
        avro.header(BATCH),
    ]
    codec.decode_record(adding("the schemas are loaded"))
    tracemalloc.start()
    found = [codec.decode_record(start + claim + b"\2k") for start in starts]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [each.error.code for (each,) in found] == ["bad_request"] * 3
    assert peak < 1_000_000


def test_a_retired_schema_stays_readable(monkeypatch):
    old = avro.record("foldbox.sets.SetAdd", key="string", element="string")
    monkeypatch.setattr(catalog, "retired", lambda: [old])
    monkeypatch.setattr(reading, "_published", reading._published.__wrapped__)
    data = avro.header(old) + avro.bare(old, {"key": "k", "element": "tea"})
    assert codec.decode_record(data) == [TEA]


def test_an_older_writer_leaves_fields_at_their_defaults_and_has_its_types_promoted():
    older = avro.record("com.shop.SetAdd", element="int", key="bytes")
    assert registered(older, {"key": b"k", "element": 3}) == [SetAdd(3, key="k")]


def test_a_newer_writers_extra_fields_are_dropped_and_its_timestamps_stay_numbers():
    millis = {"type": "long", "logicalType": "timestamp-millis"}
    plain = avro.record("SetAdd", key="string", trace="double", element="string", at="long")
    newer = avro.record("SetAdd", key="string", trace="double", element="string", at=millis)
    data = avro.framed(7, plain, {"key": "k", "trace": float("nan"), "element": "tea", "at": 5})
    assert codec.decode_record(data, lambda _: json.dumps(newer)) == [SetAdd("tea", 5, key="k")]


def test_a_misspelt_field_in_a_writers_schema_is_refused_by_name():
    misspelt = avro.record("SetAdd", key="string", element="string", Id="string")
    (found,) = registered(misspelt, {"key": "k", "element": "tea", "Id": "i"})
    assert "no field `Id`" in found.error.message


def test_a_writers_own_records_and_enums_are_plain_json():
    size = {"type": "enum", "name": "Size", "symbols": ["S", "L"]}
    item = avro.record("Item", size=size, other=["null", "Size"])
    schema = avro.record("SetAdd", key="string", element=item)
    found = registered(schema, {"key": "k", "element": {"size": "L", "other": "S"}})
    assert found == [SetAdd({"size": "L", "other": "S"}, key="k")]


def test_a_registry_may_hold_the_union_of_all_commands_or_an_array_of_it():
    def branch(name, element):
        index = [each["name"] for each in ANY_COMMAND].index(f"foldbox.sets.{name}")
        return avro.bare("long", index) + adding(element)[10:]

    def decode(schema, body):
        return codec.decode_record(b"\0\0\0\0\7" + body, lambda _: json.dumps(schema))

    assert decode(ANY_COMMAND, branch("SetRemove", "tea")) == [SetRemove("tea", key="k")]
    body = b"\4" + branch("SetAdd", float("inf")) + branch("SetAdd", "tea") + b"\0"
    bad, good = decode({"type": "array", "items": ANY_COMMAND}, body)
    assert (bad.error.code, bad.key, good) == ("bad_request", "k", TEA)


def nested(depth):
    return avro.record(f"R{depth}", inner=nested(depth - 1) if depth else "long")


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (avro.record("Link", next=["null", "Link"]), "recursive"),
        ({"type": "array", "items": "null"}, "takes no bytes"),
        ({"type": "array", "items": avro.record("Empty")}, "takes no bytes"),
        ({"type": "array", "items": {"type": "fixed", "name": "F", "size": 0}}, "cannot be used"),
        (nested(5), "nests more than"),
        (avro.record("SetAdd", **{"x" * 101: "long"}), "field name"),
        (avro.record("foldbox.Batch", commands="long"), "differs from"),
        (avro.record("SetAdd", key="Missing"), "cannot be used"),
        ({"fields": 3}, "not valid Avro"),
    ],
)
def test_a_schema_under_which_few_bytes_could_exhaust_a_worker_is_refused(schema, cause):
    data = b"\0\0\0\0\7" + avro.bare("long", 2**60)
    (found,) = codec.decode_record(data, lambda _: json.dumps(schema))
    assert found.error.code == "unknown_schema"
    assert cause in found.error.message


def test_a_retry_in_the_other_format_is_a_duplicate(bench):
    assert bench.send("set.add", "k", element="tea", id="i")["outcome"] == "applied"
    assert bench.append(adding("tea", id="i"))[0]["outcome"] == "duplicate"
