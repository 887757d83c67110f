"""Foldbox on a folder, with every write synced, beside DBOS on SQLite."""

import asyncio
import subprocess
import sys
import time

import msgspec

import foldbox
from benchmarks import throughput, workloads
from benchmarks.rig import peer_python

_SECONDS = 5
_CALLERS = 64
_WORKFLOWS = 20_000
_STEPS = """
state one [start] { -> { = ctx.n = action.increment(0); trigger "next" } @next -> two }
state two { -> { = ctx.n = action.increment(ctx.n); trigger "next" } @next -> three }
state three { -> { = ctx.n = action.increment(ctx.n); trigger "next" } @next -> done }
state done [finish] { }
"""


@foldbox.action
async def increment(number):
    return number + 1


def run(rig):
    for _ in range(rig.runs):
        if rig.wants(work := "embedded, one caller"):
            rig.note(work, "Foldbox", rate=_one_caller(rig))
            rig.note(work, "DBOS", rate=_dbos(rig, steps=0, callers=1))
        if rig.wants(work := "embedded, three steps"):
            rig.note(work, "Foldbox", rate=asyncio.run(_workflows(rig)))
            # SQLite has one writer, so more callers need not help. It gets the better of the two.
            rig.note(work, "DBOS", rate=max(_dbos(rig, 3, callers) for callers in (1, 8)))
        if rig.wants(work := "embedded, foldbox apply"):
            rig.note(work, "Foldbox", rate=_apply(rig))


def _one_caller(rig):
    with rig.folder() as folder, foldbox.connect(folder) as db:
        began, count = time.monotonic(), 0
        while (seconds := time.monotonic() - began) < _SECONDS * rig.scale:
            db.set(f"key-{count % 1000}").add(f"e{count}")
            count += 1
    return count / seconds


async def _workflows(rig):
    """Callers launch machines as fast as they are answered. The clock stops when all have ended."""
    count = rig.size(_WORKFLOWS)
    keys = (f"order-{number}" for number in range(count))

    async def caller():
        for key in keys:
            await db.machine(key).launch("steps")

    with rig.folder() as folder:
        async with foldbox.connect_async(folder) as db:
            await db.graph("steps").define(_STEPS)
            began = time.monotonic()
            await asyncio.gather(*(caller() for _ in range(_CALLERS)))
            while active := await anext(db.machines("steps", status="active"), None):
                await db.machine(active.key).wait("done")
            seconds = time.monotonic() - began
            finished = [each async for each in db.machines("steps", status="finished")]
            last = await db.get("machines", f"order-{count - 1}")
    if len(finished) != count or last["ctx"] != {"n": 3}:
        raise AssertionError("not every workflow took its three steps")
    return count / seconds


def _apply(rig):
    """The whole command, from its start to its exit, with a result line written for each."""
    count = rig.size(throughput.SET_COMMANDS)
    with rig.folder() as folder:
        commands = workloads.set_commands(count, throughput.HOT_KEYS)
        (folder / "in.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(list(commands)))
        command = [sys.executable, "-m", "foldbox", "apply", "in.jsonl", "--to", "store"]
        began = time.monotonic()
        subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
        return count / (time.monotonic() - began)


def _dbos(rig, steps, callers):
    command = [*peer_python("dbos_sqlite.py"), str(steps), str(callers), str(_SECONDS * rig.scale)]
    with rig.folder() as folder:
        return float(subprocess.check_output(command, cwd=folder).split()[-1])
