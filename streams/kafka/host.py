"""A worker: it owns the partitions that the group gives it, and keeps warm copies of some others.

Who should own a partition is the group's business. Who can commit is the fence's, so nothing here
needs to be prompt to be safe: a late or missed assignment only costs time.
"""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any, Final

from foldbox.schemas.errors import StoreError
from foldbox.streams.folder import open_folder
from foldbox.streams.kafka import overrides
from foldbox.streams.kafka.agent import Assignment, Membership, build_app
from foldbox.streams.kafka.cluster import Cluster
from foldbox.streams.kafka.link import Link, open_link
from foldbox.streams.kafka.log import KafkaLog
from foldbox.streams.kafka.standby import Standby
from foldbox.streams.log import Hint
from foldbox.streams.owner import Owner
from foldbox.streams.registry import Registry
from foldbox.streams.store import Store
from foldbox.streams.tenure import Service, Tenure
from foldbox.streams.waiting import Pulse

logger = logging.getLogger(__name__)

_POLL_SECONDS: Final = 0.5
_CHECK_SECONDS: Final = 15.0
_LEAVE_SECONDS_MAX: Final = 5.0


class KafkaHost:
    _link: Link
    _store: Store

    def __init__(
        self,
        folder: Path,
        cluster: Cluster,
        *,
        url: str,
        partitions: int | None = None,
        replicas: int | None = None,
        standbys: int = 1,
        session_timeout_ms: int = 6000,
        services: Sequence[Service] = (),
    ) -> None:
        self.folder, self.cluster = folder, cluster
        self.owners: dict[int, Owner] = {}
        self.standbys: dict[int, Standby] = {}
        self.addresses: dict[int, str] = {}
        self.joined = False
        self._new_topics = partitions, replicas
        self._membership = Membership(url, standbys, session_timeout_ms)
        self._services = [*services, self._halt_on_fault]
        self._registry = Registry(cluster.registry) if cluster.registry else None
        self._assignment: Assignment | None = None
        self._fault: StoreError | None = None
        self._positions: dict[int, int] = {}
        self._pulse = Pulse()
        self._resources = contextlib.AsyncExitStack()

    @property
    def partitions(self) -> int:
        return self._link.layout.partitions

    async def start(self) -> None:
        logging.getLogger("asyncio").addFilter(overrides.is_news)
        async with contextlib.AsyncExitStack() as resources:
            self._store = open_folder(self.folder, "kafka")
            resources.callback(self._store.close)
            self._link = await resources.enter_async_context(
                open_link(self.cluster, *self._new_topics)
            )
            # These are undone in reverse: the partitions are checkpointed before the group is left.
            await resources.enter_async_context(_repeating(self._be_member, 1.0))
            resources.push_async_callback(self._hold, set(), set())
            await resources.enter_async_context(_repeating(self._follow_assignment, 0))
            await resources.enter_async_context(_repeating(self._poll_ends, _POLL_SECONDS))
            await resources.enter_async_context(_repeating(self._check_topics, _CHECK_SECONDS))
            self._resources = resources.pop_all()

    async def stop(self) -> None:
        self.joined = False
        await self._resources.aclose()

    async def _be_member(self) -> None:
        """Run Faust until it crashes. The partitions go on meanwhile, reading for themselves."""
        scratch = self.folder / "faust"
        app = build_app(
            self._link, self._membership, scratch, self._assigned, self._offer, self._known_end
        )
        try:
            await app.start()
            await app.wait()
            raise app.crash_reason or RuntimeError("Faust stopped")
        finally:
            await asyncio.wait([asyncio.create_task(app.stop())], timeout=_LEAVE_SECONDS_MAX)

    def _assigned(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._pulse.beat()

    async def _offer(self, partition: int, batch: Hint) -> bool:
        owner = self.owners.get(partition)
        if owner is None or (owner.tenure and owner.tenure.partition.position >= batch.end):
            return False
        await owner.intake.offer(batch, patient=owner.tenure is not None)
        return True

    def _known_end(self, partition: int) -> int:
        owner = self.owners.get(partition)
        return owner.intake.known_end if owner else 0

    async def _follow_assignment(self) -> None:
        await self._pulse.until(lambda: self._assignment)
        assignment, self._assignment = self._assignment, None
        assert assignment is not None
        known = set(range(self.partitions))
        self.addresses = assignment.addresses
        await self._hold(assignment.active & known, assignment.standby & known)
        self.joined = True
        logger.info(
            "owning partitions %s, with copies of %s", sorted(self.owners), sorted(self.standbys)
        )

    async def _hold(self, active: set[int], standby: set[int]) -> None:
        """Partitions that stay are not touched, so they answer right through a rebalance."""
        leaving: list[Owner | Standby] = [
            *(self.owners.pop(number) for number in self.owners.keys() - active),
            *(self.standbys.pop(number) for number in self.standbys.keys() - standby),
        ]
        await asyncio.shield(asyncio.gather(*(each.stop() for each in leaving)))
        for number in active - self.owners.keys():
            log = KafkaLog(self._link, number)
            self.owners[number] = Owner(
                log, self._store.shelf(number), self._services, self._registry
            )
        for number in standby - self.standbys.keys():
            self.standbys[number] = Standby(self._link, number, self._store.shelf(number))

    async def _poll_ends(self) -> None:
        """One request finds the records that no hint told of, and the standbys' new checkpoints."""
        commands, system = self._link.commands, self.cluster.topic("system")
        places = [(commands, number) for number in self.owners]
        places += [(system, number) for number in self.standbys]
        for (topic, number), end in (await self._link.reader.ends(places)).items():
            if topic == system and (standby := self.standbys.get(number)):
                standby.expect(end)
            elif topic == commands and (owner := self.owners.get(number)) and owner.tenure:
                # A partition that is moving is being fed, and reading ahead would double the work.
                position = owner.tenure.partition.position
                if self._positions.get(number) == position:
                    owner.intake.expect(end)
                self._positions[number] = position

    async def _check_topics(self) -> None:
        try:
            await self._link.check()
            self._fault = None
        except StoreError as fault:
            self._fault = fault
            self._pulse.beat()

    async def _halt_on_fault(self, _: Tenure) -> None:
        """Ends a tenure when a check fails. The next one begins with a check of its own."""
        known = self._fault
        await self._pulse.until(lambda: self._fault not in (None, known))
        raise StoreError(str(self._fault))


@contextlib.asynccontextmanager
async def _repeating(
    work: Callable[[], Coroutine[Any, Any, None]], pause_seconds: float
) -> AsyncIterator[None]:
    """Run `work` again and again in the background, whether or not it fails."""

    async def repeat() -> None:
        while True:
            try:
                await work()
            except Exception as error:
                logger.warning("%s will be tried again: %r", work.__name__.strip("_"), error)
            await asyncio.sleep(pause_seconds)

    task = asyncio.create_task(repeat())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])
