"""Timers are rows named by their due time. This finds the next one without reading many.

Most timers are cancelled, and the store is slow to pass over deleted rows. So each stretch is
searched once: up to `_frontier` every due time is known, and beyond it the rows are asked.
"""

import heapq
import math
from typing import Final

from foldbox.processors.rows import Rows
from foldbox.schemas.names import number
from foldbox.schemas.system import Timer

_KNOWN_MAX: Final = 4096


class Timers:
    def __init__(self, shared: Rows) -> None:
        self._shared = shared
        self._known: list[int] = []  # a heap, which may still list cancelled timers
        self._frontier: float = 0
        self._last_fired = ""

    @property
    def not_before(self) -> float:
        """No timer is due before this. It costs no read."""
        return self._known[0] if self._known else self._frontier

    def add(self, handle: str, timer: Timer) -> None:
        self._shared.put(timer, handle)
        if timer.due < self._frontier:
            heapq.heappush(self._known, timer.due)
            if len(self._known) > _KNOWN_MAX:
                self._known = heapq.nsmallest(_KNOWN_MAX // 2, self._known)
                self._frontier = self._known[-1]

    def first(self) -> tuple[str, Timer] | None:
        """The timer that fires next."""
        while self._known:
            if found := self._shared.scan(
                Timer, f"{number(self._known[0])} ", after=self._last_fired, limit=1
            ):
                return found[0]
            heapq.heappop(self._known)
        if self._frontier == math.inf:
            return None
        after = max(number(int(self._frontier)), self._last_fired)
        found = self._shared.scan(Timer, after=after, limit=1)
        self._frontier = found[0][1].due if found else math.inf
        return found[0] if found else None

    def take(self, now: int) -> Timer | None:
        """Remove and return the next timer, if it is due."""
        if self.not_before > now or (first := self.first()) is None or first[1].due > now:
            return None
        self._last_fired, timer = first
        self._shared.delete(Timer, self._last_fired)
        return timer
