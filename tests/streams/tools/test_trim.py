import pytest

from foldbox.schemas.system import Progress
from foldbox.streams.tools.replay import Recorded
from foldbox.streams.tools.sites import rows_of, shared_rows
from foldbox.streams.tools.trim import trim
from support.bench import START
from support.tools import BenchSite, differences, play
from support.workload import small_steps


async def trimmed(site, cutoff):
    shared = shared_rows(site.bench.shelves[0])
    return await trim(site, 0, Recorded(shared, shared.get(Progress)), cutoff)


@pytest.mark.parametrize("seed", range(3))
async def test_a_replay_starts_from_the_base_after_each_trim(bench, seed):
    site = BenchSite(bench)
    with small_steps():
        play(bench, seed, records=150)
        bench.advance(0)
        bench.checkpoint()
        for cutoff in range(START, bench.now, 300):
            done = await trimmed(site, cutoff)
            assert done.start == sum(record.timestamp <= cutoff for record in bench.logs[0])
            assert await differences(site) == []


async def test_it_never_passes_the_checkpoint(bench):
    bench.send("set.add", "k", element=1)
    bench.checkpoint()
    bench.send("set.add", "k", element=2)
    assert (await trimmed(BenchSite(bench), bench.now)).start == 1


async def test_a_fault_in_the_tables_is_still_found_after_its_commands_have_gone(bench):
    bench.send("set.add", "k", element=1)
    bench.checkpoint()
    bench.shelves[0].write([(b"sforged 0 set", b"{}")])
    await trimmed(site := BenchSite(bench), bench.now)
    assert [each.key for each in await differences(site)] == ["forged"]


async def test_an_erased_key_does_not_outlive_the_trim_in_the_base(bench):
    site = BenchSite(bench)
    with small_steps():
        for number in range(30):
            bench.send("set.add", "user", element=f"secret-{number}")
        bench.send("erase", "user")
        bench.checkpoint()
        held = await trimmed(site, START)
        assert (held.dropped, held.erasing) == (0, ["user"])

        bench.now += 1000  # the sweep ends after the last command that goes
        bench.advance(0)
        bench.checkpoint()
        assert (await trimmed(site, START)).dropped == 31
        assert "secret" not in str(list(rows_of(await site.base(0, None))))
        assert await differences(site) == []
