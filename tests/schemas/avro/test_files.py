import json
import subprocess
import sys
from pathlib import Path

import pytest
from avro.compatibility import ReaderWriterCompatibilityChecker

from foldbox.schemas.avro import catalog, files
from foldbox.schemas.avro.catalog import SCHEMAS
from support import avro

FOLDER = Path(__file__).parents[3] / "schemas" / "avsc"
ADD = "commands/set.add"


def current(folder):
    paths = [path for path in folder.rglob("*.*") if path.parent.name != catalog.RETIRED]
    return {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in paths}


def breaks(folder, schemas):
    """Why data written under a schema in `folder` could not be read under `schemas`."""
    readers = {schema["name"]: avro.parse(schema) for schema in schemas.values()}
    causes = []
    for path in folder.rglob("*.avsc"):
        writer = json.loads(path.read_bytes())
        if isinstance(writer, list):
            continue
        if reader := readers.get(writer["name"]):
            found = ReaderWriterCompatibilityChecker().get_compatibility(reader, avro.parse(writer))
            causes += [f"{path.name}: {message}" for message in found.messages]
        else:
            causes.append(f"{path.name}: {writer['name']} is gone")
    return causes


def with_field(field):
    return SCHEMAS | {ADD: SCHEMAS[ADD] | {"fields": [*SCHEMAS[ADD]["fields"], field]}}


def test_the_files_equal_the_types():
    fix = "run `uv run python -m foldbox.schemas.avro schemas/avsc`"
    assert current(FOLDER) == files.render(), fix


def test_whatever_was_written_under_a_published_schema_can_be_read_under_todays():
    assert breaks(FOLDER, SCHEMAS) == []


@pytest.mark.parametrize(
    "changed",
    [
        with_field({"name": "weight", "type": "long"}),
        SCHEMAS | {ADD: avro.record("foldbox.sets.SetAdd", key="long")},
        {name: schema for name, schema in SCHEMAS.items() if name != ADD},
    ],
    ids=["a required field", "another type", "an op removed"],
)
def test_regenerating_does_not_hide_an_incompatible_change_but_a_reset_does(tmp_path, changed):
    files.write(tmp_path)
    files.write(tmp_path, changed)
    assert breaks(tmp_path, changed)
    files.write(tmp_path, changed, reset=True)
    assert not breaks(tmp_path, changed)


def test_a_compatible_change_retires_only_the_schema_that_changed(tmp_path):
    changed = with_field({"name": "weight", "type": "long", "default": 1})
    files.write(tmp_path)
    files.write(tmp_path, changed)
    assert catalog.retired(tmp_path) == [SCHEMAS[ADD]]
    assert not breaks(tmp_path, changed)


def test_apache_avro_computes_the_same_fingerprints():
    for schema in SCHEMAS.values():
        assert catalog.header_of(schema) == avro.header(schema)


def test_the_command_writes_the_files_and_leaves_other_peoples_alone(tmp_path):
    def run(folder):
        command = [sys.executable, "-m", "foldbox.schemas.avro", folder]
        return subprocess.run(command, capture_output=True, text=True)

    assert run(tmp_path / "ours").returncode == 0
    assert current(tmp_path / "ours") == files.render()
    assert "holds other schemas" in run(tmp_path).stderr
