import random

import pytest

from foldbox.processors import timers
from foldbox.processors.step import Step
from foldbox.schemas.system import FORMAT, Progress, Tick
from foldbox.streams.overlay import Overlay
from support.memory import MemoryShelf


def new_step():
    return Step(Overlay(MemoryShelf()), 0, Progress(FORMAT, 1, "salt"))


def fired(step):
    found = []
    while timer := step.timers.take(step.now):
        found.append((timer.due, bytes(timer.command)))
    return found


def tick(number):
    return b'{"op":"engine.tick","actor":"%d"}' % number


@pytest.mark.parametrize("seed", range(20))
def test_timers_fire_once_by_due_time_and_then_in_the_order_set(monkeypatch, seed):
    monkeypatch.setattr(timers, "_KNOWN_MAX", 6)
    draw, step, pending = random.Random(seed), new_step(), {}
    for number in range(400):
        action, before, mark = draw.random(), dict(pending), len(step.storage.undo)
        if action < 0.5:
            due = step.now + draw.choice([1, 1, 2, 9, 30, 200])
            pending[step.schedule(due, Tick(actor=str(number)))] = due, tick(number)
        elif action < 0.65 and pending:
            step.cancel(handle := draw.choice(list(pending)))
            del pending[handle]
        elif action < 0.7:
            step.timers = timers.Timers(step.shared)  # as after a restart
        elif action < 0.8:
            first = step.timers.first()
            assert (first and first[1].due) == min((t[0] for t in pending.values()), default=None)
        else:
            step.now += draw.choice([0, 1, 10])
            due = [handle for handle in pending if pending[handle][0] <= step.now]
            assert fired(step) == sorted(map(pending.pop, due), key=lambda timer: timer[0])
        if action < 0.65 and draw.random() < 0.2:
            step.storage.roll_back(mark)
            pending = before


def test_a_timer_set_for_the_past_waits_for_the_next_millisecond():
    step = new_step()
    step.now = 50
    step.schedule(10, Tick(actor="1"))
    assert fired(step) == []
    step.now = 51
    assert fired(step) == [(51, tick(1))]


def test_no_row_is_read_while_no_timer_can_be_due(monkeypatch):
    step = new_step()
    step.schedule(1000, Tick())
    assert fired(step) == []
    monkeypatch.setattr(Overlay, "scan", lambda *_: pytest.fail("it read rows"))
    for step.now in range(1000):
        assert fired(step) == []
