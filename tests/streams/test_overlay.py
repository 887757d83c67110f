import random

import pytest

from foldbox.streams.overlay import Overlay

ADDRESSES = [first + second for first in "abé" for second in ("", " 1", " 2", "z", "\U0001f600")]


def shelve(shelf, rows):
    shelf.write((address.encode(), data) for address, data in rows.items())


def scan_of(model, low, high, limit, reverse, bytes_max):
    rows = sorted(
        (row for row in model.items() if row[1] and low <= row[0] < high), reverse=reverse
    )
    rows = rows[:limit]
    while bytes_max and len(rows) > 1 and sum(len(data) for _, data in rows) > bytes_max:
        rows.pop()
    return rows


@pytest.mark.parametrize("seed", range(12))
def test_it_behaves_as_a_dict_through_roll_backs_and_checkpoints(store, seed):
    draw, shelf = random.Random(seed), store.shelf(1)
    store.shelf(0).write([(b"b", b"below")])
    store.shelf(10).write([(b"b", b"above")])
    overlay = Overlay(shelf, cache_bytes_max=draw.choice([0, 1000, 10**6]))
    versions, sealed = [{}], None  # the model before each write that can be undone, and now
    for _ in range(600):
        address, action = draw.choice(ADDRESSES), draw.random()
        if action < 0.4:
            data = draw.choice([b"", b"x" * draw.randint(1, 9)])
            overlay.put(address, data)
            versions.append(versions[-1] | {address: data})
        elif action < 0.5:
            overlay.roll_back(mark := draw.randrange(len(versions)))
            del versions[mark + 1 :]
        elif action < 0.6 and sealed is None:
            sealed, versions = overlay.seal(), versions[-1:]
        elif action < 0.6:
            shelve(shelf, sealed)
            overlay.release()
            sealed = None
        else:
            bounds = draw.choice(["", *ADDRESSES]), draw.choice([*ADDRESSES, "ÿ"])
            scan = *bounds, draw.randint(0, 9), draw.random() < 0.5, draw.choice([None, 12])
            assert overlay.scan(*scan) == scan_of(versions[-1], *scan)
        assert overlay.get(address) == versions[-1].get(address, b"")


def test_a_write_that_was_rolled_back_is_in_no_checkpoint(store):
    overlay = Overlay(store.shelf(0))
    overlay.put("kept", b"1")
    overlay.put("kept", b"2")
    overlay.put("dropped", b"3")
    overlay.roll_back(1)
    assert overlay.seal() == {"kept": b"1"}


def test_a_row_that_is_read_often_stays_cached_among_rows_that_are_touched_once(store, monkeypatch):
    shelf, reads = store.shelf(0), []
    monkeypatch.setattr(shelf, "get", lambda address: reads.append(address) or b"")
    overlay = Overlay(shelf, cache_bytes_max=100_000)
    for number in range(2000):
        overlay.get("hot")
        overlay.put(f"once {number}", overlay.get(f"once {number}") + b"x" * 100)
        overlay.seal()
    assert reads.count("hot") < 30
