"""Shapes that a new table might declare."""

import io
import json
from typing import Any, Literal

import fastavro
import msgspec
from hypothesis import given
from msgspec import UNSET, Struct, UnsetType

from foldbox.schemas.avro.lifting import Lifter
from foldbox.schemas.avro.lowering import Lowerer
from foldbox.schemas.avro.mapping import Mapper
from support import avro
from support.samples import samples


class Left(Struct, tag="left"):
    size: int = 3


class Right(Struct, tag="right"):
    size: int = 3


class Tree(Struct):
    children: "list[Tree]"


class Pair(Struct, array_like=True):
    name: str
    value: Any


class Everything(Struct):
    sides: list[Left | Right]
    tree: Tree
    pair: Pair
    mixed: tuple[str, int, list[str], list[int]]
    source: str = msgspec.field(name="from", default="here")
    given: Any = UNSET
    limit: int | UnsetType | None = UNSET
    mode: Literal["a", "b"] | None = "b"
    ratio: float = 0.5
    either: dict[str, Left] | list[Right] | None = None
    context: Any = msgspec.field(default_factory=dict)
    side: Left = msgspec.field(default_factory=Left)


MAPPER = Mapper()
SCHEMA = MAPPER.schema(Everything)


@given(samples(Everything))
def test_a_value_of_any_shape_survives_avro(value):
    stream = io.BytesIO()
    fastavro.schemaless_writer(stream, SCHEMA, Lowerer(MAPPER.structs).compile(SCHEMA)(value))
    stream.seek(0)
    found = fastavro.schemaless_reader(stream, SCHEMA, return_record_name=True)
    lift = Lifter(MAPPER.structs).compile(json.loads(avro.parse(SCHEMA).canonical_form))
    before, after = (
        msgspec.json.decode(msgspec.json.encode(each), type=Everything)
        for each in (value, lift(found))
    )
    assert msgspec.json.encode(after) == msgspec.json.encode(before)
