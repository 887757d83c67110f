"""What a command costs, in rows touched, as a box grows."""

import pytest

from foldbox.processors.dispatcher import Dispatcher
from foldbox.schemas import codec, limits
from foldbox.schemas.boxes import BoxSettled
from foldbox.streams.overlay import Overlay
from support.bench import Bench
from support.boxes import Box
from support.memory import MemoryStore

WORKLOADS = {
    "set": lambda n: ["add", n],
    "dict": lambda n: ["store", f"field {n}", n],
    "counter": lambda n: ["inc", 1],
    "cart": lambda n: ["update", "tea", [["inc", 1]]],
}


@pytest.fixture
def box():
    return Box(Bench(MemoryStore())).declare()


@pytest.fixture
def costs(monkeypatch):
    """The rows that each step has read or written."""
    steps = [0]

    def count(cls, name, rows):
        method = getattr(cls, name)

        def counted(*arguments):
            found = method(*arguments)
            steps[-1] += rows(found)
            return found

        monkeypatch.setattr(cls, name, counted)

    count(Overlay, "get", lambda _: 1)
    count(Overlay, "put", lambda _: 1)
    count(Overlay, "scan", lambda found: 1 + len(found))
    run = Dispatcher.run
    monkeypatch.setattr(Dispatcher, "run", lambda *arguments: steps.append(0) or run(*arguments))
    return steps


def fill(box, workload, times):
    commands = [
        {"op": "box.modify", "key": box.key, "ops": [WORKLOADS[workload](at)], "at": at}
        for at in times
    ]
    for group in codec.pack(map(codec.encode, commands)):
        box.bench.append(codec.join(group))


def cost_of(costs, act):
    costs[:] = [0]
    act()
    return sum(costs)


@pytest.mark.parametrize("workload", WORKLOADS)
def test_neither_size_nor_lateness_makes_a_write_dear(box, costs, workload):
    op = WORKLOADS[workload]
    fill(box, workload, range(0, 20, 2))
    small = cost_of(costs, lambda: box.modify(op(20), at=20))
    fill(box, workload, range(22, 20_000, 2))
    assert cost_of(costs, lambda: box.modify(op(20_000), at=20_000)) == small
    assert cost_of(costs, lambda: box.modify(op(5), at=5)) <= 2 * small


@pytest.mark.parametrize("workload", ["counter", "cart"])
def test_reading_a_counter_does_not_walk_its_increments(box, costs, workload):
    fill(box, workload, range(5000))
    assert cost_of(costs, box.read) < 20


def test_a_late_erase_among_many_increments_is_right_at_once_and_swept_in_steps(box, costs):
    fill(box, "cart", range(0, 10_000, 2))
    assert cost_of(costs, lambda: box.modify(["erase", "tea"], at=8001)) < 20
    assert box.value == {"tea": 999}
    box.bench.advance()
    assert max(costs[2:]) < 3 * limits.sweep_rows_max
    assert cost_of(costs, box.read) < 20
    assert box.value == {"tea": 999}


@pytest.mark.parametrize("n", [0, 10])
def test_a_long_queue_is_cut_at_once_and_deleted_in_steps(box, costs, n):
    fill(box, "dict", range(3000))
    box.modify(["update", "big", [["union", list(range(3000))]]], at=-2)
    box.send("truncate", n=3000)
    box.modify(["erase", "big"], at=-1)
    before = box.value
    costs[:] = [0]
    box.send("truncate", n=n)
    assert box.modify(["erase", "field 1"], at=2999 - n) == "too_late"
    box.bench.advance()
    assert max(costs) < 10 * limits.sweep_rows_max
    assert box.value == before
    assert len(box.replica().queue) == n


def test_churn_leaves_no_rows_behind(box):
    box.modify(["store", "tags", []])
    for number in range(300):
        box.modify(["update", f"item {number}", [["store", "n", 1], ["update", "m", [["inc", 1]]]]])
        box.modify(["field_union", "tags", [number]])
        box.modify(["erase", f"item {number}"], ["field_subtract", "tags", [number]])
    box.send("truncate", n=0)
    box.bench.advance()
    assert box.value == {"tags": []}
    assert len(box.bench.rows("b")) < 5


def test_a_box_with_delete_pair_takes_events_in_order_at_a_steady_cost(box, costs):
    box.modify(["delete_pair", "k", 1], at=-1)
    early = cost_of(costs, lambda: fill(box, "cart", range(1000)))
    fill(box, "cart", range(1000, 9000))
    assert cost_of(costs, lambda: fill(box, "cart", range(9000, 10_000))) < 1.1 * early
    assert cost_of(costs, box.read) < 2 * limits.box_snapshot_every_events


def test_a_long_replay_is_right_at_once_and_goes_on_in_steps(box, costs):
    fill(box, "cart", range(0, 10_000, 2))
    costs[:] = [0]
    box.modify(["delete_pair", "tea", 3], at=5)
    assert max(costs) < 2 * limits.box_replay_events_max
    assert box.value == {"tea": 4997}
    costs[:] = [0]
    box.bench.advance()
    assert max(costs) < 2 * limits.box_replay_events_max
    assert cost_of(costs, box.read) < 20
    assert box.value == {"tea": 4997}


def test_a_replayed_box_may_exceed_a_row_and_refuses_to_grow_without_end(box):
    box.modify(["delete_pair", "k", 1])
    verdicts = [box.modify(["store", str(number), "é" * 400_000]) for number in range(7)]
    assert verdicts == ["applied"] * 5 + ["too_large"] * 2
    assert box.modify(["erase", "0"]) == box.modify(["store", "small", 1]) == "applied"
    assert box.value["4"] == "é" * 400_000


def test_a_truncation_decodes_a_stored_value_once_however_much_is_removed_from_it(box, monkeypatch):
    box.modify(["store", "ids", [True, *range(2, 400)]])
    box.modify(["field_subtract", "ids", [1, *range(3, 400)]])
    decoded, decode = [], BoxSettled.decode
    monkeypatch.setattr(BoxSettled, "decode", lambda row: decoded.append(row) or decode(row))
    box.send("truncate", n=0)
    assert sum(b'"store"' in row for row in decoded) <= 2
    assert box.value == {"ids": [2, True]}
