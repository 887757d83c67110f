"""Write the .avsc files for the declared commands, results and rows."""

import argparse
from pathlib import Path

from foldbox.schemas.avro import files

parser = argparse.ArgumentParser(prog="python -m foldbox.schemas.avro", description=__doc__)
parser.add_argument("folder", type=Path, help="in a checkout, schemas/avsc")
parser.add_argument(
    "--reset",
    action="store_true",
    help="forget earlier schemas; records written with them can no longer be read",
)
arguments = parser.parse_args()
if not (arguments.folder / "batch.avsc").exists() and any(arguments.folder.rglob("*.avsc")):
    parser.error(f"{arguments.folder} holds other schemas, which would be moved or deleted")
files.write(arguments.folder, reset=arguments.reset)
