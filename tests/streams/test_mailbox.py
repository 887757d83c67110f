import asyncio
import threading

from foldbox.streams.mailbox import Mailbox
from support.kafka import eventually


async def test_callbacks_that_arrive_together_share_one_wake_up(monkeypatch):
    loop, wake_ups, seen = asyncio.get_running_loop(), [], []
    mailbox = Mailbox(loop)
    monkeypatch.setattr(loop, "call_soon_threadsafe", wake_ups.append)
    for number in range(3):
        mailbox.post(seen.append, number)
    (deliver,) = wake_ups
    deliver()
    assert seen == [0, 1, 2]


async def test_none_is_lost_or_out_of_order_among_threads():
    mailbox, lists = Mailbox(asyncio.get_running_loop()), [[] for _ in range(4)]

    def post_all(seen):
        for number in range(20_000):
            mailbox.post(seen.append, number)

    for seen in lists:
        threading.Thread(target=post_all, args=[seen]).start()
    await eventually(lambda: all(len(seen) == 20_000 for seen in lists))
    assert lists == [list(range(20_000))] * 4
