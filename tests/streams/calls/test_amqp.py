import json
import logging

import aio_pika
import pytest

from foldbox import Secret
from support.calls import outcome
from support.rabbit import PASSWORD, USER


@pytest.fixture
def publish(connect, rabbit):
    secrets = {"MQ": Secret(PASSWORD, to=rabbit.origin), "BAD": Secret("wrong", to=rabbit.origin)}
    db = connect(rabbit.origin, secrets=secrets)

    def publish(exchange, message, secret="MQ", path="/", options="retries: 0"):
        url = f"'amqp://{USER}:' + secret('{secret}') + '@127.0.0.1:{rabbit.port}{path}'"
        return outcome(db, f"amqp({url}, ctx.x, 'a.b', ctx.m)", options, x=exchange, m=message)

    return publish


@pytest.fixture
def connections(monkeypatch):
    made, connect = [], aio_pika.connect

    async def counted(*url, **options):
        connection = await connect(*url, **options)
        made.extend([connection] * len(url))  # the fixture's own connections give no URL
        return connection

    monkeypatch.setattr(aio_pika, "connect", counted)
    return made


def test_messages_are_persistent_and_share_a_connection(publish, rabbit, connections):
    rabbit.bind("plain")
    assert publish("plain", {"n": 1})["result"] == publish("plain", "é")["result"] == {}
    first, second = rabbit.take("plain")
    assert (json.loads(first.body), second.body.decode()) == ({"n": 1}, "é")
    assert (first.routing_key, first.delivery_mode) == ("a.b", aio_pika.DeliveryMode.PERSISTENT)
    assert first.message_id == first.headers["Idempotency-Key"] != second.message_id
    assert len(connections) == 1


def test_the_exchange_is_declared_as_a_durable_topic(publish, rabbit):
    publish("fresh", 1)
    rabbit.run(lambda channel: channel.get_exchange("fresh"))
    rabbit.bind("fresh")  # refused, were it of another kind


def test_a_message_that_the_broker_does_not_confirm_is_a_failure(publish, rabbit):
    async def bind_full_queue(channel):
        full = {"x-max-length": 0, "x-overflow": "reject-publish"}
        await (await channel.declare_queue("full", arguments=full)).bind("amq.topic", "#")

    rabbit.run(bind_full_queue)
    assert "did not take the message" in publish("amq.topic", 1)["failure"]["message"]


def test_one_refusal_does_not_spoil_the_next_message(publish, rabbit):
    rabbit.run(lambda channel: channel.declare_exchange("fan", "fanout"))
    assert "PRECONDITION_FAILED" in publish("fan", 1, options="retries: 99")["failure"]["message"]
    assert publish("fine", 1)["result"] == {}


def test_a_confirmed_message_outlives_the_broker_and_the_next_finds_the_new_one(publish, rabbit):
    rabbit.bind("again")
    publish("again", 1)
    rabbit.stop()
    rabbit.start()
    assert publish("again", 2, options="backoff: 10")["result"] == {}
    assert [message.body for message in rabbit.take("again")] == [b"1", b"2"]


def test_a_bad_login_fails_for_good_and_no_password_is_logged(publish, caplog):
    caplog.set_level(logging.DEBUG)
    assert "ACCESS_REFUSED" in publish("x", 1, "BAD", options="retries: 99")["failure"]["message"]
    assert publish("x", 1)["result"] == {}
    assert "4f9c" not in caplog.text


def test_a_url_takes_no_options(publish):
    assert "options" in publish("x", 1, path="/?no_verify_ssl=1")["failure"]["message"]
