"""A data folder, and the stamp that says what kind it is."""

import re
from pathlib import Path
from typing import Final, Literal

import msgspec

from foldbox.schemas.errors import StoreError
from foldbox.schemas.system import FORMAT
from foldbox.streams.store import Store

Role = Literal["embedded", "kafka"]

_OURS: Final = r"foldbox\.new|rocksdb|faust|worker-\d+"
_LITTER: Final = r"\..*|lost\+found|desktop\.ini|Thumbs\.db|\$RECYCLE.BIN|System Volume Information"


class Stamp(msgspec.Struct):
    format: int
    role: Role


def is_store(folder: Path) -> bool:
    return (folder / "foldbox.json").is_file()


def open_folder(folder: Path, role: Role, snapshot: bool = False) -> Store:
    """An embedded folder is the only copy of its data, so no worker may take it for a cache."""
    path = folder / "foldbox.json"
    try:
        if is_store(folder):
            _check(folder, msgspec.json.decode(path.read_bytes(), type=Stamp), role)
        else:
            check_vacant(folder)
            folder.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(".new")
            draft.write_bytes(msgspec.json.encode(Stamp(FORMAT, role)) + b"\n")
            draft.replace(path)
    except (OSError, msgspec.DecodeError) as error:
        raise StoreError(f"{folder} cannot be used as a data folder: {error}") from error
    return Store(folder / "rocksdb", snapshot, copy=role == "kafka")


def check_vacant(folder: Path) -> None:
    """Refuse to scatter a new store among someone's files."""
    names = sorted(path.name for path in folder.iterdir()) if folder.is_dir() else []
    others = [name for name in names if not re.fullmatch(f"{_OURS}|{_LITTER}", name, re.I)]
    if others and not is_store(folder):  # asked last, since another process may be making it
        raise StoreError(
            f"{folder} is not a store, and holds other files, such as {others[0]!r}. Name a new "
            f"or empty folder, such as {folder / 'foldbox-data'}"
        )


def _check(folder: Path, stamp: Stamp, role: Role) -> None:
    if stamp.format > FORMAT:
        raise StoreError(
            f"{folder} has format {stamp.format}, and this release of Foldbox reads up to "
            f"{FORMAT}; upgrade Foldbox"
        )
    if stamp.role == "embedded" != role:
        raise StoreError(
            f"{folder} holds a store of its own. Give the worker another folder, and move the "
            "data to Kafka with `foldbox export` and `foldbox import`."
        )
    if stamp.role == "kafka" != role:
        raise StoreError(
            f"{folder} is a Kafka worker's local copy. Serve it with --brokers, and connect to "
            "the worker's address."
        )
