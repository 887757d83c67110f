"""Set SIMULATOR_SEEDS to a range such as 300-20000 to search further than CI does."""

import itertools
import os

import pytest

from simulator.audit import Violation
from simulator.plants import PLANTS
from simulator.simulation import simulate

SEEDS = range(*map(int, os.environ.get("SIMULATOR_SEEDS", "0-300").split("-")))

# Between them, these lie on both sides of every numbered step of a take-over and a checkpoint.
CALLS = "fence", "restore", "commit", "disk write", "append", "read", "end", "call"
POINTS = [
    *(f"{side} {call}" for call in CALLS for side in ("before", "after")),
    "after claim",
    "during restore",
    "disk read",
    "release",
]


@pytest.mark.parametrize("first", SEEDS[::25])
def test_every_answer_read_and_row_is_right_whatever_goes_wrong(first):
    worlds = [simulate(seed) for seed in range(first, min(first + 25, SEEDS.stop))]
    assert any(world.faults for world in worlds)


@pytest.mark.parametrize("fault", ["crash", "pause", "error"])
@pytest.mark.parametrize("point", POINTS)
def test_nothing_is_lost_to_a_fault_between_any_two_steps(point, fault):
    struck = (seed for seed in range(50) if simulate(seed, (point, fault)).faults[point, fault])
    assert len(list(itertools.islice(struck, 3))) == 3


def test_a_seed_gives_the_same_run_every_time():
    one, other = simulate(7), simulate(7)
    assert one.faults == other.faults
    assert [each.records for each in one.topics] == [each.records for each in other.topics]
    assert [each.checkpoints for each in one.topics] == [each.checkpoints for each in other.topics]


@pytest.mark.parametrize("plant", PLANTS)
def test_a_planted_bug_is_caught_and_its_seed_is_named(plant):
    with pytest.raises(Violation) as caught:
        for seed in range(2000):
            with plant():
                simulate(seed)
    assert f"simulate(seed={seed}," in caught.value.__notes__[0]
    simulate(seed)
