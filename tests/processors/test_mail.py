import pytest
from msgspec import Raw

from foldbox.schemas import codec, limits
from foldbox.schemas.names import partition_of
from foldbox.schemas.sets import SetAdd, SetMembers, SetRemove
from foldbox.schemas.system import Acknowledge, Deliver
from foldbox.streams.log import Appended, Batch
from support.bench import Bench

HOME = partition_of("k", 2)
AWAY = 1 - HOME


@pytest.fixture
def bench(store):
    return Bench(store, partitions=2)


def deliver(bench, number, command):
    bench.append(codec.encode(Deliver(AWAY, number, Raw(codec.encode(command)))), HOME)


def members(bench):
    return bench.read(SetMembers(key="k"))["members"]


def test_misplaced_commands_are_folded_at_home_in_order_and_get_one_result(bench):
    commands = [SetAdd(1, key="k", id="a"), SetAdd(2, key="k"), SetRemove(1, key="k")]
    assert bench.append(codec.encode(commands), AWAY) == []
    assert members(bench) == [2]
    assert bench.read(SetMembers(key="k"), AWAY) is None
    assert bench.rows("y!letter") == {}
    assert [(each["id"], each["position"]) for each in bench.results] == [("a", f"{HOME}:0")]


def test_the_largest_command_can_be_forwarded(bench):
    spare = limits.command_bytes_max - len(codec.encode(SetAdd("", key="k")))
    bench.append(codec.encode(SetAdd("x" * spare, key="k")), AWAY)
    assert members(bench) == ["x" * spare]
    assert len(bench.logs[HOME][0].value) < limits.record_bytes_max


def test_only_the_next_number_is_taken(bench):
    for number, command in [(1, SetAdd), (2, SetRemove), (1, SetAdd), (4, SetAdd)]:
        deliver(bench, number, command("x", key="k"))
    deliver(bench, 3, SetAdd("third", key="k"))
    assert members(bench) == ["third"]


def test_a_message_that_is_refused_still_uses_its_number(bench):
    deliver(bench, 1, SetAdd("refused", bench.now * 9, key="k"))
    deliver(bench, 2, {"op": "unknown"})
    deliver(bench, 3, SetAdd("taken", key="k"))
    assert members(bench) == ["taken"]


def test_a_message_stays_in_the_outbox_until_it_is_acknowledged(bench):
    source = bench.partitions[AWAY]

    def letters_after(command):
        record = Appended(source.position, bench.now, codec.encode(command))
        list(source.fold(Batch(record.offset, [record], record.offset + 1)))
        return len(bench.rows("y!letter"))

    assert letters_after([SetAdd(n, key="k") for n in range(3)]) == 3
    assert [letters_after(Acknowledge(HOME, number)) for number in (4, 2, 1, 3)] == [3, 1, 1, 0]


def test_the_result_of_a_broadcast_is_published_once(bench):
    bench.send("store.configure", "store", id_window_ms=1000, id="a")
    bench.checkpoint()
    assert [(result["id"], result["outcome"]) for result in bench.results] == [("a", "applied")]
