"""Keeps one partition served: takes it over, and takes it over again after any doubt."""

import asyncio
import contextlib
import logging
from collections.abc import Sequence
from typing import Any, Final

from foldbox.schemas.base import Command, Query
from foldbox.schemas.errors import FoldboxError, OutcomeUnknown, StoreError, Unavailable
from foldbox.streams.intake import Intake
from foldbox.streams.log import Log
from foldbox.streams.registry import Registry
from foldbox.streams.store import Shelf
from foldbox.streams.tenure import Service, Tally, Tenure
from foldbox.streams.waiting import Pulse

logger = logging.getLogger(__name__)

ANSWER_SECONDS_MAX: Final = 20.0
_TAKE_OVER_SECONDS_MAX: Final = 5.0
_RETRY_SECONDS: Final = (0.1, 0.2, 0.5, 1.0, 2.0)
_LAST_CHECKPOINT_SECONDS_MAX: Final = 2.0


class Owner:
    def __init__(
        self,
        log: Log,
        shelf: Shelf,
        services: Sequence[Service] = (),
        registry: Registry | None = None,
    ) -> None:
        self.log = log
        self.intake = Intake(log)
        self.tally = Tally()
        self.tenure: Tenure | None = None
        """The current tenure, while the partition answers."""
        self.trouble: BaseException | None = None
        """What ended the last tenure, until the next one has caught up."""
        self._shelf, self._services, self._registry = shelf, services, registry
        self._pulse = Pulse()
        self._stopped = False
        self._task = asyncio.create_task(self._run(), name=f"partition {log.partition}")

    @property
    def status(self) -> str:
        if self.trouble:
            return f"stalled: {_describe(self.trouble)}"
        return "stopped" if self._stopped else "ready" if self.tenure else "restoring"

    async def submit(self, commands: Sequence[Command]) -> list[bytes]:
        """The results, as JSON, of checked commands whose keys live in this partition."""
        tenure = self.tenure or await self.serving()
        try:
            async with asyncio.timeout(ANSWER_SECONDS_MAX):
                return await tenure.submit(commands)
        except TimeoutError:
            raise OutcomeUnknown(
                f"partition {self.log.partition} gave no verdict in time"
            ) from None

    async def read(self, query: Query[Any]) -> Any:
        tenure = self.tenure or await self.serving()
        try:
            async with asyncio.timeout(ANSWER_SECONDS_MAX):
                return await tenure.read(query)
        except TimeoutError:
            raise Unavailable(f"partition {self.log.partition} is too far behind") from None

    async def serving(self, seconds: float | None = _TAKE_OVER_SECONDS_MAX) -> Tenure:
        """The current tenure, after waiting out a short take-over."""
        await self._pulse.within(seconds, lambda: self.tenure or self._stopped or self._is_stuck())
        if self.tenure is None:
            raise Unavailable(f"partition {self.log.partition} is {self.status}")
        return self.tenure

    async def stop(self) -> None:
        """Stop serving, after a last checkpoint if one can be had quickly."""
        tenure, self.tenure, self._stopped = self.tenure, None, True
        self._pulse.beat()
        if tenure:
            with contextlib.suppress(Exception):  # the next owner folds whatever this misses
                async with asyncio.timeout(_LAST_CHECKPOINT_SECONDS_MAX):
                    await tenure.checkpoint()
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _run(self) -> None:
        failures = 0
        while not self._stopped:
            checkpoints = self.tally.checkpoints
            try:
                await self._serve(await self._take_over())
            except Exception as error:
                if self._stopped:  # the next owner has fenced us already
                    break
                self.trouble = _first_cause(error)
                self.tally.restarts += 1
                failures = 0 if self.tally.checkpoints > checkpoints + 1 else failures + 1
                expected = isinstance(self.trouble, FoldboxError | TimeoutError)
                logger.warning(
                    "partition %d is %s", self.log.partition, self.status, exc_info=not expected
                )
                self._pulse.beat()
            finally:
                with contextlib.suppress(Exception):  # the next fence takes it back in any case
                    await self.log.release()
            await asyncio.sleep(_RETRY_SECONDS[min(failures, len(_RETRY_SECONDS) - 1)])

    async def _take_over(self) -> Tenure:
        # 1. Fence, but only in our turn: a former owner must not fence out the present one.
        await self.log.claim()
        await self.log.fence()

        # 2. Restore the last checkpoint.
        await self.log.restore(self._shelf)
        tenure = Tenure(self.log, self._shelf, self.intake, self.tally, self._registry)

        # 3. Confirm. This commits only if nobody has fenced us, and so written, since step 1.
        await tenure.checkpoint()
        self.intake.expect(await self.log.end())
        return tenure

    async def _serve(self, tenure: Tenure) -> None:
        cause = "is moving to another worker"
        try:
            await tenure.run([self._open, *self._services])
        except Exception as error:
            cause = f"is starting again after this: {_describe(_first_cause(error))}"
            raise
        finally:
            self.tenure = None
            tenure.end(f"partition {self.log.partition} {cause}")

    async def _open(self, tenure: Tenure) -> None:
        if commands := tenure.partition.opening_commands():
            await tenure.submit(commands)
        if self.trouble:  # it may be waiting in the log, so get past that before claiming health
            await tenure.catch_up()
        if not self._stopped:
            self.tenure, self.trouble = tenure, None
            self._pulse.beat()

    def _is_stuck(self) -> bool:
        return isinstance(self.trouble, StoreError)


def _first_cause(error: BaseException) -> BaseException:
    return _first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _describe(error: BaseException) -> str:
    return str(error) if isinstance(error, FoldboxError) else repr(error)
