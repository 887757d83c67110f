import asyncio
import contextlib
import json

import pytest

from foldbox.schemas.errors import FoldboxError, OutcomeUnknown, StoreError
from foldbox.schemas.sets import SetAdd, SetMembers
from foldbox.schemas.system import FORMAT
from foldbox.streams.embedded import EmbeddedHost
from foldbox.streams.folder import open_folder


@contextlib.asynccontextmanager
async def opened(folder):
    host = EmbeddedHost(folder)
    await host.start()
    try:
        yield host.owners[0]
    finally:
        await host.stop()


async def add(owner, element, **fields):
    (result,) = await owner.submit([SetAdd(element, key="k", **fields)])
    return json.loads(result)


async def members(owner):
    return (await owner.read(SetMembers(key="k"))).members


async def test_what_was_written_is_there_after_a_restart_and_a_retry_is_known(tmp_path):
    async with opened(tmp_path) as owner:
        await add(owner, "tea", id="1")
    async with opened(tmp_path) as owner:
        assert await members(owner) == ["tea"]
        assert (await add(owner, "tea", id="1"))["outcome"] == "duplicate"


async def test_callers_at_once_share_a_record_and_each_gets_its_own_result(tmp_path):
    async with opened(tmp_path) as owner:
        results = await asyncio.gather(*(add(owner, n, id=str(n)) for n in range(50)))
    assert [result["id"] for result in results] == [str(n) for n in range(50)]
    assert len({result["position"] for result in results}) == 1


async def test_a_batch_larger_than_a_record_keeps_its_order(tmp_path):
    commands = [SetAdd(f"{n}" + "x" * 400_000, key="k", id=str(n)) for n in range(5)]
    async with opened(tmp_path) as owner:
        results = [json.loads(result) for result in await owner.submit(commands)]
    assert [result["id"] for result in results] == list("01234")
    assert [result["position"] for result in results] == ["0:0", "0:0", "0:1", "0:1", "0:2"]


async def test_a_folder_in_use_is_refused_with_the_way_to_share_it(tmp_path):
    async with opened(tmp_path) as owner:
        with pytest.raises(StoreError, match=r"in use.*foldbox serve"):
            await EmbeddedHost(tmp_path).start()
        assert (await add(owner, 1))["outcome"] == "applied"


async def test_a_folder_of_a_newer_format_is_refused(tmp_path):
    (tmp_path / "foldbox.json").write_text(json.dumps({"format": FORMAT + 1, "role": "embedded"}))
    with pytest.raises(StoreError, match="upgrade Foldbox"):
        await EmbeddedHost(tmp_path).start()


@pytest.mark.parametrize(("made", "used"), [("embedded", "kafka"), ("kafka", "embedded")])
def test_a_store_and_a_workers_copy_are_not_taken_for_each_other(tmp_path, made, used):
    open_folder(tmp_path, made).close()
    with pytest.raises(StoreError, match=str(tmp_path)):
        open_folder(tmp_path, used)


@pytest.mark.parametrize("role", ["embedded", "kafka"])
def test_a_folder_of_other_files_is_refused_and_left_alone(tmp_path, role):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(StoreError, match=r"not a store.*'notes.txt'.*new or empty folder"):
        open_folder(tmp_path, role)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("name", ["lost+found", ".git", "System Volume Information", "worker-0"])
def test_what_a_system_leaves_in_a_folder_does_not_count_nor_what_is_added_later(tmp_path, name):
    (tmp_path / name).mkdir()
    open_folder(tmp_path, "embedded").close()
    (tmp_path / "notes.txt").touch()
    open_folder(tmp_path, "embedded").close()


class FullDisk:
    """RocksDB, refusing every write in the words that it uses on a full disk."""

    def __init__(self, db):
        self.db = db

    def __getattr__(self, name):
        return getattr(self.db, name)

    def write(self, *_):
        raise Exception("IO error: No space left on device: While appending to file: 000004.log")


async def test_a_full_disk_is_named_is_no_verdict_and_heals_once_there_is_room(tmp_path):
    async with opened(tmp_path) as owner:
        await add(owner, "before")
        store = owner.log.store
        store.db = FullDisk(store.db)
        with pytest.raises(OutcomeUnknown, match="is full"):
            await add(owner, "during", id="1")
        with pytest.raises(FoldboxError, match="is full"):
            await members(owner)
        store.db = store.db.db
        while owner.status != "ready":  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        assert (await add(owner, "during", id="1"))["outcome"] == "applied"
        assert await members(owner) == ["before", "during"]
