"""The compiled decoder against Apache's, on schemas and values drawn from a seed."""

import io
import itertools
import json
import random
import struct

import pytest
from avro.io import BinaryDecoder, DatumReader

from foldbox.schemas.avro.decoding import Compiler, encode
from foldbox.schemas.errors import Rejected
from support import avro

SEEDS = range(0, 400, 50)
SCALARS = ["boolean", "int", "long", "float", "double", "string", "bytes", "enum", "fixed"]
NESTED = ["array", "map", "record"]


class Draw(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.names = (f"N{number}" for number in itertools.count())

    def schema(self, depth=0, kind=None):
        kinds = SCALARS + NESTED * 3 if depth < 3 else SCALARS
        match kind or self.choice([*kinds, "union", "union", "union"]):
            case "union":
                branches = self.sample(["null", *dict.fromkeys(kinds)], self.randint(1, 5))
                return [self.schema(depth, branch) for branch in branches]
            case "array":
                return {"type": "array", "items": self.schema(depth + 1)}
            case "map":
                return {"type": "map", "values": self.schema(depth + 1)}
            case "record":
                fields = {next(self.names): self.schema(depth + 1) for _ in range(3)}
                return avro.record(next(self.names), **fields)
            case "enum":
                symbols = [f"S{number}" for number in range(self.choice([1, 100]))]
                return {"type": "enum", "name": next(self.names), "symbols": symbols}
            case "fixed":
                return {"type": "fixed", "name": next(self.names), "size": self.randint(1, 3)}
            case primitive:
                return primitive

    def written(self, schema):
        """Bytes under a schema, in every form that Avro allows and not only one writer's."""
        match schema:
            case list():
                index = self.randrange(len(schema))
                return long(index) + self.written(schema[index])
            case {"items": items}:
                return self.blocks(lambda: self.written(items))
            case {"values": items}:
                return self.blocks(lambda: self.written("string") + self.written(items))
            case {"fields": fields}:
                return b"".join(self.written(field["type"]) for field in fields)
            case {"symbols": symbols}:
                return long(self.randrange(len(symbols)))
            case {"size": size}:
                return bytes(self.choices(b"xyz", k=size))
        return self.primitive(schema)

    def primitive(self, kind):
        match kind:
            case "boolean":
                return self.choice([b"\0", b"\1"])
            case "int" | "long":
                edge = 2 ** self.randrange(32 if kind == "int" else 64)
                return long(self.choice([-edge, edge - 1, self.randrange(-edge, edge)]))
            case "float" | "double":
                return struct.pack("<f" if kind == "float" else "<d", self.uniform(-1e9, 1e9))
            case "string" | "bytes":
                text = self.choice(["", "\0", "thé 🍵", "x" * 63, "x" * 64, "é" * 100]).encode()
                return long(len(text)) + text
        return b""

    def blocks(self, item):
        data = b""
        for _ in range(self.randrange(3)):
            count = self.randint(1, 2)
            block = b"".join(item() for _ in range(count))
            data += self.choice([long(count), long(-count) + long(len(block))]) + block
        return data + b"\0"


def long(number):
    return avro.bare("long", number)


def compiled(schema):
    return Compiler({}).compile(schema)


def cases(seed):
    for draw in map(Draw, range(seed, seed + SEEDS.step)):
        schema = draw.schema()
        yield draw, schema, draw.written(schema)


def by_apache(schema, data):
    stream = io.BytesIO(data)
    found = DatumReader(avro.parse(schema)).read(BinaryDecoder(stream))
    return json.dumps(found, default=bytes.decode), stream.tell()


@pytest.mark.parametrize("seed", SEEDS)
def test_it_reads_what_apache_reads(seed):
    for _, schema, data in cases(seed):
        found, end = compiled(schema)(data, 0)
        assert (json.dumps(found), end) == by_apache(schema, data)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_value_that_is_cut_short_is_refused(seed):
    for draw, schema, data in cases(seed):
        decode = compiled(schema)
        for size in draw.sample(range(len(data)), min(len(data), 20)):
            with pytest.raises(LookupError):
                decode(data[:size], 0)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_damaged_value_is_refused_or_read_as_apache_reads_it(seed):
    for draw, schema, data in cases(seed):
        if "boolean" in str(schema):  # any byte but 0 is true here, and only 1 for Apache
            continue
        decode = compiled(schema)
        for _ in range(10):
            at = draw.randrange(len(data))
            damaged = data[:at] + draw.randbytes(draw.randint(1, 2)) + data[at + 1 :]
            try:
                found, end = decode(damaged, 0)
                encode(found)
            except (LookupError, UnicodeError, Rejected, TypeError):
                continue
            assert (json.dumps(found), end) == by_apache(schema, damaged)


def test_a_union_may_have_more_branches_than_a_byte_can_name():
    union = [{"type": "enum", "name": f"E{n}", "symbols": [f"S{n}"]} for n in range(70)]
    decode = compiled(avro.record("R", field=union))
    found = [decode(long(index) + b"\0", 0) for index in (63, 64)]
    assert found == [({"field": "S63"}, 2), ({"field": "S64"}, 3)]
