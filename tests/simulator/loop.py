"""An event loop on which waiting takes no time, and one seed always gives one run."""

import asyncio
import itertools
import selectors


class _Clock(selectors.SelectSelector):
    """Where a real selector would sleep, this moves the time on."""

    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task is waiting, and nothing is left to wake one"
        self.now += timeout
        return []


class _Task(asyncio.Task):
    """Task groups cancel their tasks in the order of a set, which must not follow addresses."""

    def __init__(self, coroutine, *, loop, **options):
        self.number = next(loop.task_numbers)
        super().__init__(coroutine, loop=loop, **options)

    def __hash__(self):
        return self.number


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _Clock()
        self.task_numbers = itertools.count()
        super().__init__(self._clock)
        self.set_task_factory(lambda loop, job, **options: _Task(job, loop=loop, **options))

    def time(self):
        return self._clock.now

    def spend(self, seconds):
        """Let time pass inside a callback, as it does during slow work."""
        self._clock.now += seconds


def run(coroutine):
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(coroutine)
