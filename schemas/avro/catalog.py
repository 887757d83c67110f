"""Every schema that Foldbox publishes, by the name of its file.

Each op has a schema of its own, and a batch holds its commands as bytes. So adding an op changes no
fingerprint. A schema that does change is kept among the retired, and stays readable for ever: the
command log may hold it.
"""

import json
from pathlib import Path
from typing import Any, Final, Union

from fastavro.schema import fingerprint, to_parsing_canonical_form
from msgspec import Struct

from foldbox.schemas.avro.mapping import JSON_TEXT, Mapper, Schema, name_of
from foldbox.schemas.base import ROWS, Outcome
from foldbox.schemas.catalog import COMMANDS
from foldbox.schemas.values import Json

FOLDER: Final = Path(__file__).parent.with_name("avsc")
RETIRED: Final = "retired"

BATCH: Final[Schema] = {
    "type": "record",
    "name": "foldbox.Batch",
    "doc": "Several commands in one record, each in single-object encoding.",
    "fields": [{"name": "commands", "type": {"type": "array", "items": "bytes"}}],
}


class Result(Struct, kw_only=True):
    """The verdict on one command. `details` has the fields that depend on its op."""

    id: str | None
    key: str | None
    position: str | None
    time: int | None
    outcome: Outcome
    code: str | None = None
    message: str | None = None
    details: dict[str, Json] = {}


_mapper = Mapper()
_ANY_COMMAND: Any = Union[tuple(COMMANDS[op] for op in sorted(COMMANDS))]  # noqa: UP007

SCHEMAS: Final[dict[str, Schema]] = {
    "batch": BATCH,
    "json": JSON_TEXT,
    "result": _mapper.schema(Result) | {"name": "foldbox.Result"},
    **{f"commands/{op}": _mapper.schema(cls) for op, cls in COMMANDS.items()},
    **{
        f"rows/{table}.{kind}": _mapper.schema(cls)
        for (table, kind), cls in ROWS.items()
        if table != "system"
    },
}
"""The schemas that a single-object header may name."""

ANY_COMMAND: Final[Schema] = _mapper.schema(_ANY_COMMAND)
"""For a registry, where a topic has one schema. It grows with each op, so no header names it."""

STRUCTS: Final = _mapper.structs | {
    cls.__name__: _mapper.structs[name_of(cls)] for cls in COMMANDS.values()
}
"""What each record stands for. As in Avro, a command is also known without its namespace."""


def header_of(schema: Schema) -> bytes:
    """The ten bytes that begin a value in single-object encoding."""
    return b"\xc3\x01" + bytes.fromhex(
        fingerprint(to_parsing_canonical_form(schema), "CRC-64-AVRO")
    )


def retired(folder: Path = FOLDER) -> list[Schema]:
    return [json.loads(path.read_bytes()) for path in sorted(folder.glob(f"{RETIRED}/*.avsc"))]
