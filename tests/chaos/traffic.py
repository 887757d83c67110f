"""Clients that keep all five tables busy through any worker, and check all that they are told."""

import asyncio
import contextlib
import json
import time
from collections import Counter

from chaos.lanes import KINDS
from foldbox.http.remote import Remote
from foldbox.schemas import codec
from foldbox.schemas.errors import OutcomeUnknown, Unavailable
from foldbox.schemas.machines import MachineGet
from support.workload import definitions

PATIENCE_SECONDS = 120
"""A request with no answer from any worker for this long fails the run."""

_ATTEMPT_SECONDS = 2
_KEYS_PER_TABLE = 3
_READERS = 8
_REFUSED = {"op": "set.add", "element": 0, "at": 10**17}


class Traffic:
    def __init__(self, urls, random, pause_seconds=0.1):
        self.lanes = [
            kind(f"{table}-{number}")
            for table, kind in KINDS.items()
            for number in range(_KEYS_PER_TABLE)
        ]
        self.counts = Counter()
        self.longest_wait = 0.0
        self._remotes = {Remote(url): 1.0 for url in urls}
        """How likely each is to be asked. One that has just failed still gets a few requests."""
        self._random, self._pause_seconds = random, pause_seconds
        self._families, self._violations = [], []
        self._stopping = False
        self._answered = asyncio.Event()

    @property
    def violations(self):
        return self._violations + [each for lane in self.lanes for each in lane.violations]

    @contextlib.asynccontextmanager
    async def flowing(self):
        """On leaving, every write is seen through, and must then be there exactly once."""
        try:
            await self._open()
            async with asyncio.TaskGroup() as clients:
                for lane in self.lanes:
                    clients.create_task(self._keep(self._write, lane))
                for _ in range(_READERS):
                    clients.create_task(self._keep(self._check_any))
                clients.create_task(self._keep(self._found_family))
                yield self
                self._stopping = True
            for lane in self.lanes:
                await self.check(lane)
            await self._check_families()
        finally:
            for remote in self._remotes:
                await remote.close()

    async def more_writes(self, count):
        goal = self.counts["writes"] + count
        while self.counts["writes"] < goal:
            self._answered.clear()
            await self._answered.wait()

    async def check(self, lane):
        floor = lane.floor
        return lane.check_read(floor, await self.read(lane.query()))

    async def read(self, query):
        answer, _ = await self._insist(lambda remote: remote.read(query))
        self.counts["reads"] += 1
        return json.loads(answer)

    async def submit(self, *commands):
        """The last result, and whether an earlier attempt may have been logged."""
        checked = [codec.to_command(command) for command in commands]
        results, in_doubt = await self._insist(lambda remote: remote.submit(checked))
        return json.loads(results[-1]), in_doubt

    async def _open(self):
        for command in definitions():
            await self.submit(command)
        for lane in self.lanes:
            if lane.opening:
                result, _ = await self.submit(lane.opening | {"key": lane.key, "id": "opening"})
                lane.opened(result)

    async def _keep(self, act, *arguments):
        while not self._stopping:
            await act(*arguments)
            await asyncio.sleep(self._random.uniform(0, 2 * self._pause_seconds))

    async def _check_any(self):
        await self.check(self._random.choice(self.lanes))

    async def _write(self, lane):
        write = lane.write(lane.begun + 1)
        if self._random.random() < 0.1:
            await self._write_in_vain(lane, write)
        lane.begun += 1
        command = write | {"key": lane.key, "id": str(lane.begun)}
        result, in_doubt = await self.submit(command)
        lane.check_result(result, in_doubt)
        self.counts["writes"] += 1
        self._answered.set()
        if self._random.random() < 0.1:
            again, _ = await self.submit(command)
            if again != result | {"outcome": "duplicate"}:
                lane.complain(f"a retry of {result} was answered with {again}")

    async def _write_in_vain(self, lane, write):
        """The same write, in an `atomic` whose last command calls it off."""
        commands = [*write.get("commands", [write]), _REFUSED]
        result, _ = await self.submit({"op": "atomic", "key": lane.key, "commands": commands})
        self.counts["rejections"] += 1
        if result.get("code") != "future_time":
            lane.complain(f"a write that cannot apply was answered with {result}")

    async def _found_family(self):
        """A timer makes three children, mostly in other partitions, and each reports back once."""
        self._families.append(key := f"family-{len(self._families)}")
        await self.submit(
            {"op": "machine.launch", "key": key, "id": "launch", "graph": "parent"},
            {"op": "machine.trigger", "key": key, "id": "go", "trigger": "go"},
        )
        self.counts["families"] += 1
        await asyncio.sleep(4 * self._pause_seconds)

    async def _check_families(self):
        deadline = time.monotonic() + PATIENCE_SECONDS
        for key in self._families:
            while (heard := (await self.read(MachineGet(key=key)))["ctx"]["heard"]) < 3:
                if time.monotonic() > deadline:
                    break
                await asyncio.sleep(0.1)
            if heard != 3:
                self._violations.append(f"{key}: three children made {heard} reports")

    async def _insist(self, request):
        began, in_doubt, trouble = time.monotonic(), False, None
        while (waited := time.monotonic() - began) < PATIENCE_SECONDS:
            self.longest_wait = max(self.longest_wait, waited)
            (remote,) = self._random.choices(list(self._remotes), self._remotes.values())
            try:
                async with asyncio.timeout(_ATTEMPT_SECONDS):
                    answer = await request(remote)
            except (Unavailable, OutcomeUnknown, TimeoutError) as error:
                in_doubt, trouble = in_doubt or not isinstance(error, Unavailable), error
                self._remotes[remote] = 0.03
                self.counts["retries"] += 1
                await asyncio.sleep(0.05)
            else:
                self._remotes[remote] = 1.0
                return answer, in_doubt
        raise AssertionError(f"no worker answered in {PATIENCE_SECONDS} s; last: {trouble!r}")
