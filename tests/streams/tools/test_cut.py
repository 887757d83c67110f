import pytest

from foldbox.schemas import codec
from foldbox.schemas.boxes import BoxValue
from foldbox.schemas.names import partition_of
from foldbox.schemas.sets import SetMembers
from support.bench import Bench
from support.machines import Driven
from support.tools import BenchSite, exported, imported
from support.workload import small_steps

KEY = next(key for key in "abcdef" if partition_of(key, 2) == 1)
COUNT = codec.encode({"op": "box.modify", "key": KEY, "ops": [["inc", 1]]})


class Moving(BenchSite):
    """When the cut is asked for, the logs end at `ends`. By the next look they have grown."""

    def __init__(self, bench, ends):
        super().__init__(bench)
        self.ends = ends

    async def spans(self, stable=True):
        ends, self.ends = self.ends, None
        return [range(end) for end in ends] if ends else await super().spans()


def count_in(data, store, bench, partitions=3):
    box = imported(data, store, partitions, bench.now).read(BoxValue(key=KEY))
    return box["value"] if box else 0


@pytest.mark.parametrize("target_end", range(4))
@pytest.mark.parametrize("source_end", range(7))
async def test_a_message_counts_once_wherever_the_two_logs_stood(
    store, other, source_end, target_end
):
    bench = Bench(store, 2)
    for _ in range(3):  # each is forwarded: a command and an acknowledgement here, a delivery there
        bench.append(COUNT, 0)
    data, summary = await exported(Moving(bench, [source_end, target_end]))
    assert count_in(data, other, bench) == max((source_end + 1) // 2, target_end)
    assert summary.missing == []


async def test_a_broadcast_under_way_reaches_every_new_partition(store, other):
    bench = Bench(store, 3)
    bench.send("graph.define", "g", source="state s [start] {}")
    ends = [int(number == partition_of("g", 3)) for number in range(3)]
    data, _ = await exported(Moving(bench, ends))
    new = imported(data, other, 4, bench.now)
    assert {new.send("machine.launch", key, graph="g")["outcome"] for key in "abcdefgh"} == {
        "applied"
    }


async def test_an_export_holds_nothing_of_a_key_whose_erasure_is_half_swept(bench):
    with small_steps():
        for number in range(30):
            bench.send("set.add", "user", element=f"secret-{number}", id=str(number))
        Driven(bench, "state s [start] {}", {"name": "secret"}, key="user")
        bench.send("erase", "user")
        assert "secret" in str(bench.rows())
        data, _ = await exported(BenchSite(bench))
    assert b"secret" not in data


async def test_commands_that_were_lost_are_named_and_later_ones_are_kept(store, other):
    bench = Bench(store, 2)
    bench.append(COUNT, 0)
    bench.checkpoint()
    for _ in range(3):
        bench.append(COUNT, 0)
    bench.send("set.add", KEY, element="later")
    site = BenchSite(bench)
    site.starts[1] = 2
    data, summary = await exported(site)
    assert [lack[:43] for lack in summary.missing] == [
        "offsets 1 to 1 of partition 1 were deleted "
    ]
    new = imported(data, other, 1, bench.now)
    assert new.read(BoxValue(key=KEY))["value"] == 3
    assert new.read(SetMembers(key=KEY))["members"] == ["later"]


async def test_messages_that_went_with_a_log_are_counted(store, other):
    bench = Bench(store, 2)
    bench.append(COUNT, 0)
    bench.checkpoint()
    bench.append(COUNT, 0)
    bench.logs[1].clear()
    data, summary = await exported(BenchSite(bench))
    assert "log of partition 1 was deleted, recreated or truncated" in summary.missing[0]
    assert (
        summary.missing[1] == "messages from partition 0 to partition 1 were lost with the log: 1."
    )
    assert count_in(data, other, bench) == 1
