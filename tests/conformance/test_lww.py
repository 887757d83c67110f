import random

import pytest

from foldbox import draft
from support.vectors import shift_back


def orders(case):
    ops = case["ops"]
    shuffled = random.Random(case.get("name")).sample(ops * 2, len(ops) * 2)
    return {"given": ops, "reversed": ops[::-1], "shuffled-with-repeats": shuffled}


@pytest.mark.vectors("lww")
def test_a_set_ends_the_same_in_any_order(db, case):
    shift = shift_back(at for _, _, at in case["ops"])
    results = db.batch(
        getattr(draft.set(db.key(order)), op)(element, at=at - shift)
        for order, ops in orders(case).items()
        for op, element, at in ops
    )

    assert {result.outcome for result in results} <= {"applied", "no_change"}
    for order in orders(case):
        assert list(db.set(db.key(order)).members()) == case["expect"], order
