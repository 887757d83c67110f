"""Random histories, in the table and on replicas, against the plain model."""

import random

import pytest

from foldbox import Rejected, Statebox
from foldbox.processors.boxes import trimming
from foldbox.schemas import limits
from support.bench import Bench
from support.boxes import Box, Event, random_ops, right_value, same
from support.memory import MemoryStore

KINDS = ["set", "counter", "dict", "replay"]
SEEDS = range(20)


@pytest.fixture(params=["whole", "in pieces"])
def steps(request, monkeypatch):
    """With tiny limits, small boxes meet every unfinished sweep that large ones do."""
    if request.param == "in pieces":
        monkeypatch.setattr(trimming, "_EVENTS_PER_STEP", 2)
        monkeypatch.setattr(limits, "sweep_rows_max", 2)
        monkeypatch.setattr(limits, "sweep_every_writes", 25)
        monkeypatch.setattr(limits, "box_replay_events_max", 2)
        monkeypatch.setattr(limits, "box_snapshot_every_events", 3)
        monkeypatch.setattr(limits, "box_replica_history_max", 6)


def random_events(rng, kind, count):
    events = []
    for number in range(count):
        # Some boxes meet their first `delete_pair` only after a truncation.
        style = "dict" if kind == "replay" and rng.random() < 0.6 else kind
        at = number // 2 + rng.randint(-6, 2)
        events.append(Event(at, random_ops(rng, style), rng.choice([None, f"id {number}"])))
        if rng.random() < 0.2:
            events.append(rng.choice(events[-10:]))
    return events


@pytest.mark.parametrize("kind", KINDS)
def test_any_order_of_arrival_gives_the_right_value(kind, steps):
    for seed in SEEDS:
        rng, box = random.Random(seed), Box(Bench(MemoryStore())).declare()
        events = random_events(rng, kind, 30)
        rng.shuffle(events)
        for count, event in enumerate(events, 1):
            verdict = box.modify(*event.ops, at=event.at, id=event.id)
            assert verdict in ("applied", "duplicate", "no_change"), seed
            assert same(box.value, right_value(events[:count])), seed
        box.bench.advance()
        assert same(box.value, right_value(events)), seed
        assert "conflicts" not in box.read()


@pytest.mark.parametrize("kind", KINDS)
def test_with_truncation_at_random_points_an_event_counts_or_is_refused(kind, steps):
    refusals = 0
    for seed in SEEDS:
        rng, box, taken = random.Random(seed), Box(Bench(MemoryStore())).declare(), []
        for event in random_events(rng, kind, 50):
            verdict = box.modify(*event.ops, at=event.at, id=event.id)
            if verdict == "too_late":
                refusals += 1
            else:
                assert verdict in ("applied", "duplicate", "no_change"), seed
                taken.append(event)
            if rng.random() < 0.08:
                assert box.verdict("truncate", n=rng.randint(0, 12)) in ("applied", "no_change")
            if rng.random() < 0.04:
                assert box.verdict("expire", age_ms=rng.randint(0, 8)) in ("applied", "no_change")
            assert same(box.value, right_value(taken)), seed
        assert same(box.replica().value, right_value(taken)), seed
        box.send("truncate", n=0)
        box.bench.advance()
        assert same(box.value, right_value(taken)), seed
        kinds = {address.split(" ")[2] for address in box.bench.rows("b")}
        assert kinds <= {"box", "settled"} or kinds == {"box", "snapshot"}, seed
        assert not box.bench.dead_letters
    assert refusals


@pytest.mark.parametrize("kind", KINDS)
def test_replicas_and_the_table_merge_to_the_right_value_or_refuse(kind, steps):
    merges = refusals = 0
    for seed in SEEDS:
        rng, box = random.Random(seed), Box(Bench(MemoryStore())).declare()
        stored, replicas = [], [(Statebox.new(at=0), [])] * 3
        for number in range(60):
            index, act = rng.randrange(3), rng.random()
            (replica, known), (other, theirs) = replicas[index], rng.choice(replicas)
            try:
                if act < 0.5:
                    at = max(replica.last_modified, number // 2 - rng.randint(0, 3))
                    event = Event(at, random_ops(rng, kind), str(number))
                    replica, known = replica.modify(*event.ops, at=at, id=event.id), [*known, event]
                elif act < 0.6:
                    replica = Statebox.from_json(replica.truncate(rng.randint(0, 3)).to_json())
                elif act < 0.75:
                    replica, known = replica.merge(other), known + theirs
                    assert same(other.merge(replicas[index][0]).value, replica.value), seed
                    merges += 1
                elif act < 0.9:
                    verdict = box.merge(replica, partial=rng.random() < 0.5)
                    if verdict == "too_late":
                        raise Rejected(verdict, "")
                    stored, merges = stored + known, merges + 1
                    assert box.merge(replica) == "no_change", seed
                    assert not stored or same(box.value, right_value(stored)), seed
                elif act < 0.97 and stored:
                    replica, known = box.replica(), stored
                else:
                    box.send("truncate", n=rng.randint(0, 6))
            except Rejected as error:
                assert error.code == "too_late", seed
                refusals += 1
            assert not known or same(replica.value, right_value(known)), seed
            replicas[index] = replica, known
        assert not box.bench.dead_letters
    assert merges > 2 * refusals


@pytest.mark.parametrize("kind", ["set", "dict"])
def test_sets_and_dicts_merge_exactly_however_short_their_queues(kind):
    for seed in SEEDS:
        rng = random.Random(seed)
        events = [event._replace(id=event.id or "x") for event in random_events(rng, kind, 30)]
        replicas = []
        for share in range(3):
            replica = Statebox.new(at=-10)
            for event in sorted(events[share::3], key=lambda event: event.at):
                replica = replica.modify(*event.ops, at=event.at, id=event.id)
                replica = replica.truncate(rng.randint(0, 2))
            replicas.append(replica)
        a, b, c = replicas
        box = Box(Bench(MemoryStore()))
        assert {box.merge(each) for each in (c, a, b, a)} <= {"applied", "no_change"}
        for value in a.merge(b).truncate(0).merge(c).value, c.merge(b, a, c).value, box.value:
            assert same(value, right_value(events)), seed


def careless_op(rng, depth=0):
    """An op on a field, with no regard for what the field holds."""
    name = rng.choice("ab")
    inner = [["inc", 1], ["add", rng.randrange(2)], ["del", rng.randrange(2)], ["merge", {}]]
    inner += [careless_op(rng, depth + 1)] * 3 if depth < 2 else []
    if rng.random() < 0.8:
        return ["update", name, [rng.choice(inner)]]
    return rng.choice([["erase", name], ["store", name, rng.choice([1, [0], {"a": 2}, "text"])]])


def test_misfits_depend_on_neither_arrival_nor_truncation(steps):
    for seed in SEEDS:
        rng, bench = random.Random(seed), Bench(MemoryStore())
        events = [Event(at, [careless_op(rng), careless_op(rng)]) for at in range(15)]
        replayed, shuffled = Box(bench, "replayed"), Box(bench, "shuffled")
        replayed.modify(["delete_pair", "none", 0], at=-1)
        for event in events:
            replayed.modify(*event.ops, at=event.at)
        for event in rng.sample(events, len(events)):
            shuffled.modify(*event.ops, at=event.at)
        for n in range(15, -1, -3):
            shuffled.send("truncate", n=n)
            assert shuffled.read() == replayed.read(), seed
