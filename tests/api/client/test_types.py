"""What users' type checkers see."""

import subprocess
import sys

PROGRAM = """
from collections.abc import AsyncIterator, Iterator
from typing import assert_type

import foldbox
from foldbox.schemas.base import Command

db = foldbox.connect("data")
assert_type(db.set("k").add("tea", at=1), foldbox.Result)
assert_type(db.set("k").contains("tea"), bool)
assert_type(db.keys("sets"), Iterator[str])
assert_type(db.logs("k").new().append("hi"), foldbox.Result)
assert_type("tea" in db.set("k"), bool)
assert_type(foldbox.draft.set("k").add("tea"), Command)
db.set("k").add("tea", at="noon")  # type: ignore[arg-type]
db.sett("k")  # type: ignore[attr-defined]
foldbox.conect("data")  # type: ignore[attr-defined]
with foldbox.Publisher("kafka:9092") as publisher, foldbox.View("kafka:9092") as view:
    assert_type(publisher, foldbox.Publisher)
    assert_type(publisher.batch([]), list[foldbox.Result])
    assert_type(view.changes(), Iterator[foldbox.RowChange])
    publisher.keys("sets")  # type: ignore[attr-defined]


async def main() -> None:
    async with foldbox.connect_async("data") as db:
        assert_type(await db.set("k").add("tea"), foldbox.Result)
        assert_type(await db.set("k").contains("tea"), bool)
        assert_type(db.keys("sets"), AsyncIterator[str])
        assert_type(await (await db.logs("k").new()).append("hi"), foldbox.Result)
        db.set("k").add("tea")  # type: ignore[unused-coroutine]
    async with foldbox.AsyncPublisher("kafka:9092") as publisher:
        assert_type(await publisher.apply({}), foldbox.Result)
    assert_type(await foldbox.AsyncView("kafka:9092"), foldbox.AsyncView)
"""


def test_each_client_has_exact_types(tmp_path):
    command = [sys.executable, "-m", "mypy", "--strict", "-c", PROGRAM]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
