"""The faults. Each takes its victims, harms them, and gives them back once they run again.

So faults overlap, but no two strike one process, and no more than one broker is down at a time.
"""

import asyncio
import shutil
import signal
from asyncio import sleep, to_thread

from chaos import topics
from foldbox.streams.kafka.transactor import TRANSACTION_SECONDS_MAX
from support.hosts import Server, wait_for

SESSION_SECONDS = 3


class Faults:
    def __init__(self, kafka, cluster, workers, random):
        self._kafka, self._cluster, self._workers, self._random = kafka, cluster, workers, random
        self._busy = set()
        self._freed = asyncio.Condition()
        self._newcomers = [
            Server(workers[0].folder.with_name(f"newcomer-{number}"), *workers[0].arguments)
            for number in range(4)
        ]

    def deal(self, count):
        """Every kind in a random order, and then again."""
        kinds = [
            self.kill,
            self.kill_and_stay_away,
            self.pause_past_the_session,
            self.pause_past_the_transaction,
            self.lose_a_disk,
            self.start_four_during_a_restore,
            self.restart_in_turn,
            self.kill_a_broker,
        ]
        rounds = range(0, count, len(kinds))
        return [each for _ in rounds for each in self._random.sample(kinds, len(kinds))][:count]

    async def choose_victim(self, fault):
        """Waits until one is free."""
        return await self._take([self._kafka] if fault == self.kill_a_broker else self._workers)

    async def inflict(self, fault, victim):
        await fault(victim)
        await self._give_back(victim)

    async def kill(self, worker):
        await to_thread(worker.kill)
        await _start(worker)

    async def kill_and_stay_away(self, worker):
        """It returns with a copy so old that the cleaner has dropped tombstones it never saw."""
        await to_thread(worker.kill)
        await sleep(topics.TOMBSTONE_SECONDS + 5)
        await _start(worker)

    async def pause_past_the_session(self, worker):
        await _pause(worker, SESSION_SECONDS + self._random.uniform(0.5, 2))

    async def pause_past_the_transaction(self, worker):
        await _pause(worker, TRANSACTION_SECONDS_MAX + 2)

    async def lose_a_disk(self, worker):
        await to_thread(worker.kill)
        shutil.rmtree(worker.folder)
        await _start(worker)

    async def start_four_during_a_restore(self, worker):
        """All five have empty disks, so each one that joins interrupts the others' restores."""
        await self._take([self])
        try:
            for newcomer in self._newcomers:
                shutil.rmtree(newcomer.folder, ignore_errors=True)
            await asyncio.gather(self.lose_a_disk(worker), *map(self._join, self._newcomers))
            await asyncio.gather(*(to_thread(each.stop) for each in self._newcomers))
        finally:
            for newcomer in self._newcomers:
                if newcomer.process:
                    newcomer.kill()
        await self._give_back(self)

    async def restart_in_turn(self, first):
        """A rolling restart. It passes over a worker that another fault has hold of."""
        await _restart(first)
        for worker in self._workers:
            if worker not in self._busy:
                await self.inflict(_restart, await self._take([worker]))

    async def kill_a_broker(self, kafka):
        broker = self._random.choice(kafka.brokers)
        await to_thread(topics.spare_new_records, self._cluster)
        await to_thread(broker.stop, gently=False)
        await sleep(self._random.uniform(0, 4))
        broker.launch()
        await to_thread(broker.wait_until_listening)
        await to_thread(topics.wait_for_all_replicas, self._cluster)
        await to_thread(topics.compact_hard, self._cluster)

    async def _join(self, newcomer):
        await sleep(self._random.uniform(0, 1.5))
        await _start(newcomer)

    async def _take(self, pool):
        async with self._freed:
            await self._freed.wait_for(lambda: not self._busy.issuperset(pool))
            self._busy.add(taken := self._random.choice([x for x in pool if x not in self._busy]))
            return taken

    async def _give_back(self, victim):
        async with self._freed:
            self._busy.remove(victim)
            self._freed.notify_all()


async def _start(worker):
    worker.start(wait=False)
    await to_thread(wait_for, worker.is_ready, 120, f"{worker.folder.name} to be ready")


async def _restart(worker):
    code = await to_thread(worker.stop)
    assert code == 0, f"{worker.folder.name} stopped with the exit code {code}"
    await _start(worker)


async def _pause(worker, seconds):
    worker.process.send_signal(signal.SIGSTOP)
    try:
        await sleep(seconds)
    finally:
        worker.process.send_signal(signal.SIGCONT)
