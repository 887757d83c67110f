"""Avro as another team would write and read it: the published files, and Apache's library."""

import io
import json

import avro.io
import avro.schema

from foldbox.schemas.avro.catalog import SCHEMAS


def parse(schema):
    return avro.schema.parse(json.dumps(schema))


def header(schema):
    return b"\xc3\x01" + parse(schema).fingerprint("CRC-64-AVRO")


def bare(schema, datum):
    stream = io.BytesIO()
    avro.io.DatumWriter(parse(schema)).write(datum, avro.io.BinaryEncoder(stream))
    return stream.getvalue()


def single(name, datum):
    return header(SCHEMAS[name]) + bare(SCHEMAS[name], datum)


def framed(schema_id, schema, datum):
    return b"\0" + schema_id.to_bytes(4) + bare(schema, datum)


def read(name, data):
    assert data[:10] == header(SCHEMAS[name])
    stream = io.BytesIO(data[10:])
    datum = avro.io.DatumReader(parse(SCHEMAS[name])).read(avro.io.BinaryDecoder(stream))
    assert not stream.read()
    return datum


def record(name, **types):
    fields = [{"name": field, "type": kind} for field, kind in types.items()]
    return {"type": "record", "name": name, "fields": fields}
