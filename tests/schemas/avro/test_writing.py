import json

import msgspec
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from foldbox.schemas import codec
from foldbox.schemas.avro import writing
from foldbox.schemas.avro.catalog import SCHEMAS
from foldbox.schemas.base import ROWS
from foldbox.schemas.sets import SetElement
from support import avro
from support.samples import samples

TABLE_ROWS = {name: ROWS[*name[5:].split(".", 1)] for name in SCHEMAS if name.startswith("rows/")}


@pytest.mark.parametrize("name", TABLE_ROWS)
@settings(max_examples=15)
@given(data=st.data())
def test_every_row_is_written_under_its_schema_and_comes_back_byte_for_byte(name, data):
    kind = TABLE_ROWS[name]
    try:
        row = codec.encode(kind.decode(codec.encode(data.draw(samples(kind)))))
    except msgspec.ValidationError:
        assume(False)
    row = codec.encode(kind.decode(row))
    written = writing.row(kind, row)
    avro.read(name, written)
    assert writing.row_json(kind, written) == row


def test_a_row_that_its_schema_cannot_hold_exactly_is_written_as_json_text():
    row = codec.encode(SetElement("tea", 2**70, True))
    written = writing.row(SetElement, row)
    assert avro.read("json", written) == {"text": row.decode()}
    assert writing.row_json(SetElement, written) == row


def test_a_command_that_is_too_large_only_as_avro_is_written_as_json_text():
    fields = {f"{number:x}": 0.5 for number in range(80_000)}
    command, data = codec.checked({"op": "atomic", "key": "k", "commands": [fields]})
    written = writing.command("atomic", data)
    assert avro.read("json", written)
    assert codec.decode_record(written) == [command]


@pytest.mark.parametrize(
    "verdict",
    [
        {"outcome": "applied"},
        {"outcome": "rejected", "code": "too_late", "message": "why"},
        {"outcome": "applied", "version": 3, "results": [{"outcome": "no_change"}]},
    ],
)
def test_a_result_keeps_every_field_of_its_verdict(verdict):
    result = {"id": None, "key": "k", "position": "0:1", "time": 5} | verdict
    written = writing.result(codec.encode(result))
    assert avro.read("result", written)["outcome"] == verdict["outcome"]
    assert json.loads(writing.result_json(written)) == result
