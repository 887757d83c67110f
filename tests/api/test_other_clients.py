"""Foldbox as a team sees it that has only the topics and the schemas, and librdkafka."""

import json
import re
import zlib
from pathlib import Path

import confluent_kafka as kafka
import pytest

import foldbox
from foldbox.schemas.names import partition_of
from support import avro
from support.hosts import Cluster, wait_for

PARTITIONS = 4
ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def workers(tmp_path_factory, brokers):
    with Cluster(tmp_path_factory.mktemp("workers"), brokers, partitions=PARTITIONS) as workers:
        yield workers


@pytest.fixture
def db(workers):
    with foldbox.connect(workers.url) as db:
        yield db


def producer_for(workers, **settings):
    return kafka.Producer({"bootstrap.servers": workers.brokers, **settings})


def command(op, key, element, **fields):
    return json.dumps({"op": op, "key": key, "element": element, **fields})


def members(db, key):
    return (db.get("sets", key) or {}).get("members")


def consume(workers, topic):
    """Every committed record that the topic holds now."""
    consumer = kafka.Consumer(
        {
            "bootstrap.servers": workers.brokers,
            "group.id": f"{workers.namespace}-reader",
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 10,
        }
    )
    name, reading, records = f"{workers.namespace}.{topic}", set(range(PARTITIONS)), []
    consumer.assign([kafka.TopicPartition(name, each, kafka.OFFSET_BEGINNING) for each in reading])
    while reading:
        record = consumer.poll(30)
        if record.error():
            assert record.error().code() == kafka.KafkaError._PARTITION_EOF
            reading.discard(record.partition())
        else:
            records.append(record)
    consumer.close()
    return records


def test_records_that_librdkafka_misplaces_are_folded_in_order_and_answered(workers, db):
    keys = [f"placed-{number}" for number in range(12)]
    assert any(zlib.crc32(k.encode()) % PARTITIONS != partition_of(k, PARTITIONS) for k in keys)
    producer, topic = producer_for(workers), f"{workers.namespace}.commands"
    for key in keys:
        producer.produce(topic, command("set.add", key, "tea"), key)
        producer.produce(topic, avro.single("commands/set.add", {"key": key, "element": 7}), key)
        producer.produce(topic, command("set.remove", key, "tea", id="last"), key)
    assert producer.flush(30) == 0

    def answered():
        results = [json.loads(record.value()) for record in consume(workers, "results")]
        return sorted(each["key"] for each in results if each["id"] == "last") == sorted(keys)

    wait_for(answered)
    assert [members(db, key) for key in keys] == [[7]] * len(keys)


def test_a_keyless_record_may_hold_commands_for_any_keys_beside_a_bad_one(workers, db):
    keys = [f"keyless-{number}" for number in range(8)]
    items = ",".join([*(command("set.add", key, "tea") for key in keys), "NaN"])
    producer = producer_for(workers)
    producer.produce(f"{workers.namespace}.commands", f"[{items}]")
    assert producer.flush(30) == 0
    wait_for(lambda: all(members(db, key) == ["tea"] for key in keys))
    (letter,) = wait_for(lambda: consume(workers, "dead-letters"))
    assert json.loads(letter.value())["item"] == len(keys)


def test_an_aborted_transaction_is_never_folded(workers, db):
    producer = producer_for(workers, **{"transactional.id": f"{workers.namespace}-shop"})
    producer.init_transactions(30)
    for element, end in ("lost", producer.abort_transaction), ("kept", producer.commit_transaction):
        producer.begin_transaction()
        producer.produce(f"{workers.namespace}.commands", command("set.add", "txn", element), "txn")
        assert producer.flush(30) == 0
        end(30)
    assert wait_for(lambda: members(db, "txn")) == ["kept"]


def test_a_plain_consumer_of_the_sets_topic_sees_the_same_state_as_http(workers, db):
    for number in range(60):
        handle = db.set(f"plain-{number % 6}")
        (handle.remove if number % 4 == 0 else handle.add)(f"e{number % 7}")
    db.apply({"op": "erase", "key": "plain-1"}).check()
    db.set("plain-1").add("again")
    db.apply({"op": "set.expire", "key": "plain-2", "age_ms": 0}).check()
    expected = {key: members(db, key) for key in db.keys("sets", "plain-")}

    def consumed():
        rows = {record.key().decode(): record.value() for record in consume(workers, "sets")}
        sets = {key: [] for key in expected}
        for name, value in sorted(rows.items()):
            key, _, kind, *_ = name.split(" ")
            if key in sets and kind == "element" and value and json.loads(value)["present"]:
                sets[key].append(json.loads(value)["element"])
        return sets

    assert len(expected) == 6
    wait_for(lambda: consumed() == expected)


def test_the_manuals_examples_run(workers, db, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    page = (ROOT / "docs" / "topics.md").read_text("utf-8")
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        example = example.replace("localhost:9092", workers.brokers)
        exec(example.replace('"foldbox', f'"{workers.namespace}'), {})
    assert wait_for(lambda: members(db, "cart-7")) == [{"tea": 2}]
    assert capsys.readouterr().out.count("'present': True") == 4
