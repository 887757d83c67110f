import asyncio

from foldbox.streams.intake import Intake
from foldbox.streams.log import Hint


async def test_hints_that_have_been_passed_take_no_room(monkeypatch):
    monkeypatch.setattr("foldbox.streams.intake._OFFER_SECONDS_MAX", 0)
    intake = Intake(log=None)  # so only hints can feed it
    for start, end in (0, 3), (1, 2), (2, 3):
        intake.hint(Hint(start, [], end))
    assert (await intake.next(0)).end == 3

    waiting = asyncio.create_task(intake.next(3))
    await asyncio.sleep(0)
    await intake.offer(fresh := Hint(3, [], 4), patient=True)
    assert await waiting is fresh
