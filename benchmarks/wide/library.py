"""`Statebox` and `LWWSet`, with no store behind them."""

import functools
import pickle

from benchmarks.wide import shop
from benchmarks.wide.trial import count, expect
from foldbox import LWWSet, Statebox

_OPS = {
    "set": lambda number: ["add", shop.item(number)],
    "dict": lambda number: ["store", shop.item(number), number],
    "counter": lambda number: ["inc", number],
}


def statebox(trial):
    for kind, op in _OPS.items():
        with trial.linear(f"{kind}, modify"):
            box = _grown(Statebox.new(), op, range(trial.size))
        with trial.linear(f"{kind}, modify in one millisecond"):
            _grown(Statebox.new(at=0), op, range(trial.size), at=0)
        other = _grown(box, op, range(trial.size, trial.size + 10))
        with trial.linear(f"{kind}, merge and read"):
            expect(box.merge(other).value, other.value)
        with trial.linear(f"{kind}, to and from JSON"):
            expect(Statebox.from_json(box.to_json()).value, box.value)
        with trial.linear(f"{kind}, truncate"):
            short = box.truncate(10)
        _keep_short(trial, kind, short, op)


def _keep_short(trial, kind, box, op):
    def edit(number):
        nonlocal box
        box = box.modify(op(trial.size + number)).truncate(10)

    trial.constant(f"{kind}, modify and truncate", edit, calls=10)
    trial.constant(f"{kind}, is_empty", lambda _: box.is_empty, calls=10)


def _grown(box, op, numbers, at=None):
    return functools.reduce(lambda box, number: box.modify(op(number), at=at), numbers, box)


def lwwset(trial):
    size, ours, theirs = 10 * trial.size, LWWSet(), LWWSet()
    with trial.linear("add and remove", 2 * size):
        for number in range(size):
            ours.add(shop.item(number))
            theirs.remove(shop.item(2 * number))
    with trial.linear("merge", size):
        ours.merge(theirs)
    with trial.linear("iterate", size):
        members = count(ours)
    with trial.linear("pickle", size):
        expect(len(pickle.loads(pickle.dumps(ours))), members)
    trial.constant("in", lambda number: shop.item(number) in ours)
    trial.constant("len", lambda _: len(ours))
