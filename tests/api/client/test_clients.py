"""Opening, sharing and closing a client."""

import asyncio
import subprocess
import sys
import textwrap

import pytest

import foldbox


def run_python(source, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_a_folder_has_one_owner_at_a_time(tmp_path):
    with foldbox.connect(tmp_path), pytest.raises(foldbox.StoreError, match="foldbox serve"):
        foldbox.connect(tmp_path)
    foldbox.connect(tmp_path).close()


def test_a_closed_client_says_so(tmp_path):
    db = foldbox.connect(tmp_path)
    db.close()
    db.close()
    with pytest.raises(foldbox.StoreError, match="closed"):
        db.set("k").add(1)


@pytest.mark.parametrize("target", ["", "localhost:8080", "kafka://broker", "a:9092,b:9092"])
def test_a_mistyped_address_does_not_become_a_folder(target, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(foldbox.StoreError, match="neither a folder"):
        foldbox.connect(target)


async def test_the_blocking_client_works_inside_an_event_loop(tmp_path):
    with foldbox.connect(tmp_path) as db:
        db.set("k").add(1)
        assert list(db.set("k").members()) == [1]


def test_an_asyncio_client_outlives_an_event_loop(tmp_path):
    db = foldbox.connect_async(tmp_path)
    asyncio.run(db.set("k").add(1))
    assert asyncio.run(db.set("k").contains(1))
    asyncio.run(db.close())


async def test_a_cancelled_call_leaves_the_client_working(tmp_path):
    db = await foldbox.connect_async(tmp_path)
    call = asyncio.create_task(db.set("k").add(1))
    await asyncio.sleep(0)
    call.cancel()
    await db.set("k").add(2)
    assert await db.set("k").contains(2)
    await db.close()


def test_a_draft_cannot_read():
    with pytest.raises(TypeError, match="only builds commands"):
        foldbox.draft.set("k").contains(1)


def test_a_folder_needs_no_closing_and_loads_no_network_library(tmp_path):
    loaded = run_python(
        """
        import sys, foldbox
        foldbox.connect(sys.argv[1]).set("k").add(1)
        print(sorted({"faust", "aiokafka", "aiohttp"} & set(sys.modules)))
        """,
        tmp_path,
    )
    assert loaded == "[]\n"
    with foldbox.connect(tmp_path) as db:
        assert db.set("k").contains(1)


FORK = """
    import os, sys, warnings, foldbox
    warnings.filterwarnings("ignore", ".*multi-threaded.*")
    db = foldbox.connect(sys.argv[1])
    who = db.set(sys.argv[2])
    who.add("before")
    if os.fork() == 0:
        try:
            who.add("child")
        except foldbox.StoreError as error:
            print(error, flush=True)
            os._exit(0)
        sys.exit()
    os.wait()
    who.add("parent")
    print(*who.members())
"""


def test_a_url_client_survives_a_fork(http_deployment, tmp_path):
    assert run_python(FORK, http_deployment.target, tmp_path.name) == "before child parent\n"


def test_a_forked_child_is_refused_its_parents_folder(tmp_path):
    refusal, members = run_python(FORK, tmp_path, "k").splitlines()
    assert "forked child" in refusal
    assert members == "before parent"
