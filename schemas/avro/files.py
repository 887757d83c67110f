"""The `.avsc` files, which are generated from the declared types."""

import json
from pathlib import Path
from typing import Final

from foldbox.schemas.avro.catalog import ANY_COMMAND, RETIRED, SCHEMAS, header_of
from foldbox.schemas.avro.mapping import Schema

_UNION: Final = "any-command.avsc"
_INDEX: Final = "fingerprints.json"


def render(schemas: dict[str, Schema] = SCHEMAS) -> dict[str, str]:
    """The text of every current file, by its path in the folder."""
    files = {f"{name}.avsc": schemas[name] for name in sorted(schemas)}
    index = {header_of(schema)[2:].hex(): path for path, schema in files.items()}
    files |= {_UNION: ANY_COMMAND, _INDEX: index}
    return {path: json.dumps(content, indent=2) + "\n" for path, content in files.items()}


def write(folder: Path, schemas: dict[str, Schema] = SCHEMAS, *, reset: bool = False) -> None:
    """Bring `folder` up to date, retiring each schema that changes. `reset` forgets them all."""
    current = {header_of(schema) for schema in schemas.values()}
    (folder / RETIRED).mkdir(parents=True, exist_ok=True)
    for path in sorted(folder.rglob("*.avsc")):
        header = header_of(json.loads(path.read_bytes()))
        if reset or header in current or path.name == _UNION:
            path.unlink()
        elif path.parent.name != RETIRED:
            path.rename(folder / RETIRED / f"{path.stem}.{header[2:].hex()}.avsc")
    for name, text in render(schemas).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
