"""The brokers, the consumer group, and everything that goes wrong, all drawn from one seed."""

import asyncio
import contextlib
from collections import Counter

from foldbox.streams.waiting import Pulse
from simulator.broker import Fenced, Topics
from simulator.worker import Files, Worker
from support.bench import START

_SESSION_SECONDS = 0.15
_TRAP_SECONDS = 10  # or one that is ready for every retry would let nothing settle

# How much likelier than elsewhere a fault is at a point. Rare points would otherwise be missed.
_ODDS = {"disk read": 0.1, "during restore": 4, "after fence": 4, "after claim": 4}


class World:
    def __init__(self, random, trap=None):
        """`trap` is a point and a fault, which keeps coming there, beside the usual ones."""
        self.random, self.loop = random, asyncio.get_running_loop()
        self.topics = [Topics() for _ in range(random.choice([1, 2, 2, 3]))]
        self.assigned = [None] * len(self.topics)
        self.regrouped = Pulse()
        self.openings = asyncio.Queue()
        """Each tenure as it begins."""
        self.calls = []
        """What the outside service got: an argument, its key, and whether that was committed."""
        self.faults = Counter()
        self._fault_rate = random.choice([0.003, 0.01, 0.02])
        self.is_calm = False
        self._trap, self._trap_ready = trap, 0.0
        self.workers = []
        for _ in range(random.randint(2, 3)):
            self._start([Files() for _ in self.topics])

    def now_ms(self):
        return START + int(self.loop.time() * 1000)

    def latency(self):
        return self.random.uniform(0.0002, 0.04 if self.random.random() < 0.03 else 0.003)

    def owners(self, number):
        """Each worker that takes itself for the partition's owner, with its `Owner`."""
        return [
            (worker, worker.owners[number])
            for worker in self.workers
            if worker.alive and number in worker.owners
        ]

    def append(self, number, value):
        record = self.topics[number].append(self.now_ms() - self.random.choice([0, 0, 40]), value)
        for _ in range(self.random.choice([0, 1, 1, 2])):
            start = max(0, record.offset - self.random.choice([0, 0, 1, 5]))
            self.loop.call_later(self.latency(), self._hint, number, start)
        return record

    def maybe_later(self, effect):
        def arrive():
            with contextlib.suppress(Fenced):
                effect()

        if not self.is_calm and self.random.random() < 0.5:
            self.loop.call_later(self.random.choice([0, 0.01, 0.3]), arrive)

    def strike(self, worker, point):
        """Perhaps bring a fault upon a worker at this point. Returns whether its call fails."""
        if self.is_calm:
            return False
        if (
            self._trap
            and point == self._trap[0]
            and self._trap_ready <= self.loop.time() < _TRAP_SECONDS
        ):
            fault, self._trap_ready = self._trap[1], self.loop.time() + self.random.uniform(0.3, 2)
        elif self.random.random() < self._fault_rate * _ODDS.get(point, 1):
            fault = self.random.choice(["error", "error", "crash", "pause", "pause", "move"])
        else:
            return False
        self.faults[point, fault] += 1
        if fault == "crash":
            self._crash(worker)
        elif fault == "pause":
            self._pause(worker)
        elif fault == "move":
            self._regroup(shunned=worker)
        return fault == "error"

    async def stop(self):
        self.is_calm = True
        for worker in self.workers:
            worker.alive = False
        self.regrouped.beat()
        await asyncio.gather(*(task for worker in self.workers for task in worker.tasks))

    def _hint(self, number, start):
        for _, owner in self.owners(number):
            owner.intake.hint(self.topics[number].read(start, self.random.choice([1, 2, 1000])))

    def _start(self, disk):
        self.workers.append(Worker(self, disk))
        self._regroup()

    def _crash(self, worker):
        worker.alive = False
        self.regrouped.beat()
        share = self.random.choice([1, 1, self.random.random(), 0])
        for files in worker.disk:
            files.keep_only(share)
        self.loop.call_later(_SESSION_SECONDS, self._list, worker, False)
        self.loop.call_later(self.random.choice([0.02, 0.4]), self._start, worker.disk)

    def _pause(self, worker):
        seconds = self.random.choice([0.05, 0.3, 0.6])
        worker.frozen_until = max(worker.frozen_until, self.loop.time() + seconds)
        if seconds > _SESSION_SECONDS:
            self.loop.call_later(_SESSION_SECONDS, self._list, worker, False)
            self.loop.call_later(seconds + 0.3, self._list, worker, True)

    def _list(self, worker, listed):
        worker.listed = listed and worker.alive
        self._regroup()

    def _regroup(self, shunned=None):
        members = [worker for worker in self.workers if worker.listed]
        members = [worker for worker in members if worker is not shunned] or members
        for number, worker in enumerate(self.assigned):
            if worker not in members or self.random.random() < 0.2:
                self.assigned[number] = self.random.choice(members) if members else None
        self.regrouped.beat()
