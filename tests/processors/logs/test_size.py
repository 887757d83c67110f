"""A deep chain and a fan ten times as wide. `FOLDBOX_TEST_LOG_DEPTH` sets the size.

With `-s` this prints the CPU time of the longest step of each kind; it asserts only on rows.
"""

import os
import time
from collections import Counter

import pytest

from foldbox.processors.dispatcher import Dispatcher
from foldbox.schemas import limits
from foldbox.schemas.logs import LogLast
from foldbox.streams.partition import Partition

DEPTH = int(os.environ.get("FOLDBOX_TEST_LOG_DEPTH", "2500"))


@pytest.fixture
def most_rows(monkeypatch, rows):
    """The most rows touched by one command, sweep step or read, by the name of its class."""
    most, longest = Counter(), Counter()

    def measured(method):
        def run(self, work, *rest):
            before, start, kind = rows.total(), time.thread_time(), type(work).__name__
            answer = method(self, work, *rest)
            longest[kind] = max(longest[kind], time.thread_time() - start)
            most[kind] = max(most[kind], rows.total() - before)
            return answer

        return run

    monkeypatch.setattr(Dispatcher, "run", measured(Dispatcher.run))
    monkeypatch.setattr(Partition, "read", measured(Partition.read))
    yield most
    print({kind: f"{seconds * 1000:.1f} ms" for kind, seconds in longest.items()})


def count_in_order(log):
    count = 0
    for page in log.pages():
        assert [entry["body"] for entry in page] == [str(count + n) for n in range(len(page))]
        count += len(page)
    return count


@pytest.mark.timeout(240 + DEPTH // 100)
@pytest.mark.parametrize(("shape", "size"), [("chain", DEPTH), ("fan", 10 * DEPTH)])
def test_a_large_log_is_written_read_compacted_and_freed_in_small_steps(
    bench, log, most_rows, shape, size
):
    newest = getattr(log, shape)(size)[-1]
    assert count_in_order(log) == size

    new = log.compact(newest if shape == "chain" else log.id)
    bench.advance()
    assert count_in_order(new) == size
    assert new.page(LogLast, limit=50)["entries"][-1]["id"] == new.same(newest)

    new.send("log.free")
    bench.advance()
    assert bench.rows("l") == {}
    assert max(most_rows["LogCopy"], most_rows["LogSweep"]) < 7 * limits.sweep_rows_max
    assert max(most_rows.values()) < 5 * limits.log_entries_max
