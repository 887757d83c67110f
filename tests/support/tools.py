"""Stores for the operators' tools to work on."""

import contextlib
import io
import json
import random

from foldbox.schemas import codec
from foldbox.schemas.system import Tick
from foldbox.streams.log import Batch, Gone
from foldbox.streams.tools import backup, verify
from foldbox.streams.tools.archive import Reader
from foldbox.streams.tools.sites import Address, copied, keep_local, open_site
from support.bench import Bench
from support.workload import Workload, definitions

KEYS = ["a", "b c", "!d", "é", "f", "g"]


class BenchSite:
    """A bench's logs and shelves as a site. Only what it has checkpointed is in the tables."""

    registry = None

    def __init__(self, bench):
        self.bench, self.partitions = bench, len(bench.logs)
        self.starts = [0] * self.partitions

    async def spans(self, stable=True):
        return [
            range(start, len(log)) for start, log in zip(self.starts, self.bench.logs, strict=True)
        ]

    async def read(self, partition, offset):
        if offset < self.starts[partition]:
            raise Gone(f"no offset {offset}")
        records = self.bench.logs[partition][offset : offset + 7]
        return Batch(offset, records, offset + len(records))

    async def tables(self, partition, scratch, only_system=False):
        return self.bench.shelves[partition]

    async def base(self, partition, scratch):
        return self.bench.shelves[partition].store.shelf(f"base-{partition}")

    @contextlib.asynccontextmanager
    async def moving_base(self, partition, scratch):
        yield await self.base(partition, scratch), keep_local

    async def drop(self, partition, below):
        self.starts[partition] = below


class EveryTable(Workload):
    def _fields(self, key):
        return self._pick([self._set, self._box, self._record, self._log, self._machine])(key)


def play(bench, seed, records=60):
    """Fold seeded commands for all five tables, a few to a record, as the clock moves."""
    chance = random.Random(seed)
    workload = EveryTable(chance, KEYS)
    for definition in definitions():
        bench.apply(definition)
    for _ in range(records):
        bench.now += chance.choice([0, 0, 5, 30])
        commands = [workload.command() for _ in range(chance.randint(1, 4))]
        results = bench.append(codec.encode(commands), chance.randrange(len(bench.logs)))
        for command, result in zip(commands, results, strict=False):
            if len(results) == len(commands):
                workload.learn(command, result)


async def exported(site):
    file = io.BytesIO()
    summary = await backup.export(site, file)
    return file.getvalue(), summary


def imported(data, store, partitions, now):
    """A bench in the empty `store` that starts from an export, which is also its base."""
    shelves = [store.shelf(number) for number in range(partitions)]
    backup.lay_out(Reader(io.BytesIO(data)), shelves)
    for number, shelf in enumerate(shelves):
        copied(shelf, store.shelf(f"base-{number}"))
    bench = Bench(store, partitions, now)
    bench.append(codec.encode(Tick()))  # which also carries the mail
    return bench


async def differences(site):
    if isinstance(site, Address):
        async with open_site(site) as opened:
            return await differences(opened)
    return [each async for each in verify.verify(site) if isinstance(each, verify.Difference)]


def last_line(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])
