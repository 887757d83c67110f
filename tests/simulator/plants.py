"""Bugs to plant in the engine, to show that the simulator would notice them."""

from unittest import mock

from foldbox.processors import memos, requests
from foldbox.processors.registry import FOLDS
from foldbox.schemas.base import APPLIED
from foldbox.schemas.codec import decode_item
from foldbox.schemas.system import Deliver
from foldbox.streams.appender import Appender
from foldbox.streams.tenure import Tenure
from simulator.broker import Topics


async def _nothing(*_):
    pass


def no_fence():
    return mock.patch.object(Topics, "fence", lambda topics: topics.epoch)


def no_confirm():
    checkpoint = Tenure.checkpoint

    async def all_but_the_first(tenure):
        if vars(tenure).get("serves"):
            await checkpoint(tenure)
        tenure.serves = tenure._unsaved = True  # so an ordinary checkpoint soon follows

    return mock.patch.object(Tenure, "checkpoint", all_but_the_first)


def no_repeat_check_on_ids():
    return mock.patch.object(requests, "memos", mock.Mock(wraps=memos, recall=lambda *_: None))


def no_repeat_check_on_messages():
    def deliver(step, message):
        step.after_verdict.append(decode_item(bytes(message.command)))
        return APPLIED

    return mock.patch.dict(FOLDS, {Deliver: deliver})


def no_catching_up_before_a_read():
    return mock.patch.object(Tenure, "catch_up", _nothing)


def no_waiting_for_an_unrepeatable_verdict():
    return mock.patch.object(Tenure, "settle", _nothing)


def no_doubt_about_a_failed_append():
    fail = Appender.fail

    def fail_as_unsent(appender, cause):
        appender._queued.extend(appender._in_flight)
        appender._in_flight = []
        fail(appender, cause)

    return mock.patch.object(Appender, "fail", fail_as_unsent)


def no_checkpoint_before_messages_and_calls():
    return mock.patch.object(Tenure, "checkpointed", lambda tenure: tenure.partition.step.shared)


PLANTS = [
    no_fence,
    no_confirm,
    no_repeat_check_on_ids,
    no_repeat_check_on_messages,
    no_catching_up_before_a_read,
    no_waiting_for_an_unrepeatable_verdict,
    no_doubt_about_a_failed_append,
    no_checkpoint_before_messages_and_calls,
]
