"""The users: callers who ask any worker that claims a partition, and a publisher. All is noted."""

import asyncio
import contextlib
import itertools
import json
from typing import NamedTuple

from foldbox.schemas import codec
from foldbox.schemas.boxes import BoxValue
from foldbox.schemas.errors import OutcomeUnknown, StoreError, Unavailable
from foldbox.schemas.logs import LogList
from foldbox.schemas.machines import MachineGet
from foldbox.schemas.names import partition_of
from foldbox.schemas.records import RecordCounters
from foldbox.schemas.sets import SetMembers
from simulator.model import COIN, KEYS
from support.records import counter
from support.workload import JUNK, Workload

_READS = {
    "sets": (SetMembers, lambda page: page.members if page else []),
    "boxes": (BoxValue, lambda box: box.value if box else 0),
    "records": (RecordCounters, lambda page: page.counters["n"] if page else 0),
    "logs": (LogList, lambda page: len(page.logs) if page else 0),
    "machines": (MachineGet, lambda machine: machine and machine.ctx["n"]),
}


class Reading(NamedTuple):
    key: str
    table: str
    low: int
    high: int
    value: object


class Callers:
    def __init__(self, world):
        self.answers = {}
        """Results by `actor`, which is different for each attempt."""
        self.turned_away = []
        """The attempts that were promised that nothing had been written."""
        self.readings = []
        self._world, self._random = world, world.random
        self._workload = Workload(world.random, ["w0", "w1"])
        self._serial = itertools.count()

    async def call(self, count):
        for _ in range(count):
            await asyncio.sleep(self._random.choice([0, 0.01, 0.1]))
            key, chance = self._random.choice(KEYS), self._random.random()
            if chance < 0.35:
                await self.look(key, self._random.choice(list(_READS)))
            elif chance < 0.8:
                await self.insist([self._modelled(key) for _ in range(self._random.randint(1, 3))])
            else:
                command = self._workload.command()
                for result in await self.attempt([command]) or ():
                    self._workload.learn(command, json.loads(result))

    async def publish(self, count):
        """Straight to the topic: to any partition, some of it junk, and some in transactions."""
        world, draw = self._world, self._random
        for _ in range(count):
            await asyncio.sleep(draw.choice([0, 0.02, 0.15]))
            number, chance = draw.randrange(len(world.topics)), draw.random()
            commands = [self._modelled(draw.choice(KEYS)), self._workload.command()]
            value = codec.encode(self._signed(commands))
            if chance < 0.15:
                record = world.topics[number].begin(world.now_ms(), value)
                await asyncio.sleep(0.05)
                world.topics[number].finish(record, committed=draw.random() < 0.5)
            else:
                world.append(number, draw.choice(JUNK) if chance < 0.25 else value)

    async def insist(self, commands):
        """Try until there is an answer, as a client does with the commands that have an `id`."""
        while commands and not await self.attempt(commands):
            commands = [command for command in commands if "id" in command]
            await asyncio.sleep(0.05)

    async def attempt(self, commands):
        worker, owner = await self._claimant(commands[0]["key"])
        signed = [codec.to_command(command) for command in self._signed(commands)]
        try:
            results = await owner.submit(signed)
        except Unavailable:
            self.turned_away += [command.actor for command in signed if worker.alive]
            return None
        except OutcomeUnknown:
            return None
        if worker.alive:
            self.answers |= {each.actor: got for each, got in zip(signed, results, strict=True)}
        return results if worker.alive else None

    async def look(self, key, table):
        await self._note(key, table, self.read)

    async def greet(self):
        """Put reads to every tenure in its first moment, when it is likeliest to be wrong."""

        async def ask(tenure, key, table):
            with contextlib.suppress(Unavailable, StoreError, TimeoutError):
                await self._note(key, table, tenure.read)

        async with asyncio.TaskGroup() as reads:
            while True:
                tenure = await self._world.openings.get()
                for key, table in itertools.product(KEYS, _READS):
                    if self._home(key) == tenure.log.partition and self._random.random() < 0.4:
                        reads.create_task(ask(tenure, key, table))

    async def look_everywhere(self):
        for key, table in itertools.product(KEYS, _READS):
            await self.look(key, table)

    async def read(self, query):
        while True:
            worker, owner = await self._claimant(query.key)
            try:
                answer = await owner.read(query)
                if worker.alive:
                    return answer
            except (Unavailable, StoreError):
                await asyncio.sleep(0.05)

    async def _note(self, key, table, read):
        topics, (query, value_of) = self._world.topics[self._home(key)], _READS[table]
        low = topics.stable_end
        answer = await read(query(key=key))
        self.readings.append(Reading(key, table, low, topics.end, value_of(answer)))

    async def _claimant(self, key):
        """Any worker that would answer for the key at once, rightly or not."""
        while True:
            if found := [pair for pair in self._world.owners(self._home(key)) if pair[1].tenure]:
                return self._random.choice(found)
            await asyncio.sleep(0.02)

    def _home(self, key):
        return partition_of(key, len(self._world.topics))

    def _signed(self, commands):
        return [command | {"actor": f"try-{next(self._serial)}"} for command in commands]

    def _modelled(self, key):
        draw, id = self._random, {"id": f"id-{next(self._serial)}"}
        write = {"element": draw.choice("abc"), "at": draw.randrange(20)}
        choices = {
            "set.add": (3, write),
            "set.remove": (3, write),
            "box.modify": (3, {"ops": [["inc", 1]]}),
            "record.transact": (3, {"ops": [counter("n", "e", "n")]}),
            "log.alloc": (2, {}),
            "machine.launch": (2, {"graph": "tally"}),
            "machine.trigger": (3, {"trigger": "bump"}),
            "erase": (0.3, {}),
        }
        (op,) = draw.choices(list(choices), [weight for weight, _ in choices.values()])
        if draw.random() < 0.08:
            return {"op": "set.add", "key": key, **write, "element": COIN, **id}
        return {"op": op, "key": key, **choices[op][1], **(id if draw.random() < 0.7 else {})}
