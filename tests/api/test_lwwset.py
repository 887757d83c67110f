import copy
import json
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import redis

from foldbox import LWWSet

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
NOON_MS = 1_767_268_800_000
IN_2100_MS = 4_102_444_800_000


@pytest.mark.parametrize("bias", ["add", "remove"])
@pytest.mark.parametrize("seed", range(10))
def test_replicas_agree_with_a_plain_model_once_merged(new_lwwset, bias, seed):
    rng = random.Random(seed)
    replicas = [new_lwwset(bias=bias), new_lwwset(bias=bias), LWWSet(bias=bias)]
    ops = [
        (rng.randint(-2, 2), rng.choice(["add", "remove"]), rng.choice("abcdefgh"))
        for _ in range(30)
    ]
    for at, op, element in ops:
        getattr(rng.choice(replicas), op)(element, at)
        rng.choice(replicas).merge(rng.choice(replicas))
    last = {element: op for _, op, element in sorted(ops, key=lambda op: (op[0], op[1] == bias))}

    for replica in replicas:
        replica.merge(*replicas)
        assert set(replica) == {element for element, op in last.items() if op == "add"}
        assert len(replica) == list(last.values()).count("add")


@pytest.mark.parametrize("bias", ["add", "remove"])
def test_a_write_with_no_time_wins_even_over_a_clock_that_runs_ahead(new_lwwset, bias):
    tags = new_lwwset(bias=bias)
    tags.add("a", IN_2100_MS)
    for _ in range(3):
        tags.remove("a")
        assert "a" not in tags
        tags.add("a")
        assert "a" in tags


def test_times_one_microsecond_apart_are_no_tie(new_lwwset):
    tags = new_lwwset()
    tags.add("a", NOON_MS)
    tags.remove("a", NOON)
    assert "a" in tags
    tags.remove("a", NOON + timedelta(microseconds=1))
    assert "a" not in tags


def test_members_come_in_the_order_of_their_additions(new_lwwset):
    tags = new_lwwset()
    for element, at in [("late", 3), ("early", 1), ("middle", 2)]:
        tags.add(element, at)
    assert list(tags) == ["early", "middle", "late"]


@pytest.mark.parametrize(
    ("at", "complaint"),
    [
        (NOON.timestamp(), "whole Unix milliseconds"),
        (True, "whole Unix milliseconds"),
        (NOON.replace(tzinfo=None), "no time zone"),
        (NOON_MS * 1000, "counts milliseconds"),
    ],
)
def test_a_time_that_could_be_misread_is_refused(new_lwwset, at, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        new_lwwset().add("a", at)


def test_marshalling_works_in_both_directions(new_lwwset):
    ids = new_lwwset(marshal=lambda n: f"id:{n}", unmarshal=lambda text: int(text[3:]))
    ids.add(1, 1)
    ids.add(2, 1)
    ids.remove(1, 2)
    assert (list(ids), 1 in ids, 2 in ids) == ([2], False, True)

    as_json = new_lwwset(marshal=json.dumps, unmarshal=json.loads)
    as_json.add(1, 1)
    as_json.add([3], 5)
    as_json.merge(ids)
    assert list(as_json) == [2, [3]]


def test_sets_with_different_biases_do_not_merge(new_lwwset):
    with pytest.raises(ValueError, match="different biases"):
        new_lwwset().merge(new_lwwset(bias="remove"))


def test_racing_writers_lose_no_write(new_lwwset):
    tags = new_lwwset()
    ops = [(tags.add if at % 2 else tags.remove, f"e{at % 7}", at) for at in range(700)]
    random.Random(1).shuffle(ops)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda op: op[0](*op[1:]), ops))
    assert set(tags) == {f"e{at % 7}" for at in range(693, 700) if at % 2}


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda tags: pickle.loads(pickle.dumps(tags))])
def test_a_copy_in_memory_keeps_removals_and_is_its_own_set(clone):
    tags = LWWSet()
    tags.remove(("a", 1), 2)
    other = clone(tags)
    other.add(("a", 1), 1)
    other.add("b")
    assert (list(tags), list(other)) == ([], ["b"])
    assert (len(tags), len(clone(other))) == (0, 1)


def test_a_set_in_memory_knows_its_length_without_a_pass(monkeypatch):
    tags = LWWSet()
    for element in "abca":
        tags.add(element)
    tags.remove("b")
    monkeypatch.delattr(type(tags._backend), "winners")
    assert len(tags) == 2


class TestRedis:
    def test_the_keys_are_two_sorted_sets_scored_in_microseconds(self, redis_client):
        tags = LWWSet.in_redis(redis_client, "tags")
        tags.add("é", NOON_MS)
        tags.remove("é", NOON + timedelta(microseconds=7))
        assert sorted(redis_client.keys()) == [b"tags_lww_additions", b"tags_lww_removals"]
        assert redis_client.zscore("tags_lww_additions", "é") == NOON_MS * 1000
        assert redis_client.zscore("tags_lww_removals", "é") == NOON_MS * 1000 + 7

    @pytest.mark.parametrize("protocol", [2, 3])
    @pytest.mark.parametrize("decode_responses", [False, True])
    def test_any_client_reads_what_another_program_wrote(
        self, redis_client, redis_socket, protocol, decode_responses
    ):
        redis_client.zadd("tags_lww_additions", {"é": 1001, "tie": 1001, "gone": 1001})
        redis_client.zadd("tags_lww_removals", {"tie": 1001, "gone": 1002})
        options = {"protocol": protocol, "decode_responses": decode_responses}
        with redis.Redis(unix_socket_path=redis_socket, **options) as client:
            tags = LWWSet.in_redis(client, "tags")
            assert (sorted(tags), "é" in tags, "gone" in tags) == (["tie", "é"], True, False)

    def test_the_bias_is_fixed_when_the_set_is_made(self, redis_client):
        LWWSet.in_redis(redis_client, "adds").add("a")
        with pytest.raises(ValueError, match="bias='add'"):
            LWWSet.in_redis(redis_client, "adds", bias="remove")

        opened_early = LWWSet.in_redis(redis_client, "removes")
        removes = LWWSet.in_redis(redis_client, "removes", bias="remove")
        for use in (lambda: opened_early.add("a"), lambda: "a" in opened_early):
            with pytest.raises(ValueError, match="bias='remove'"):
                use()
        assert list(removes) == []

    def test_a_large_merge_is_whole_or_refused_before_any_write(self, redis_client):
        local, shared = LWWSet(), LWWSet.in_redis(redis_client, "tags")
        for n in range(2500):
            local.add(str(n), n)
        shared.merge(local)
        assert list(shared) == list(local)

        local.add(7)
        with pytest.raises(TypeError, match="give `marshal`"):
            LWWSet.in_redis(redis_client, "other").merge(local)
        assert redis_client.keys("other*") == []
