import json
from dataclasses import replace

from support import avro
from support.kafka import add, members, records_in, running


async def test_rows_and_results_may_be_avro_and_a_new_worker_restores_either_format(
    tmp_path, cluster
):
    async with running(tmp_path / "a", cluster) as host:
        await add(host, " k", "tea", at=1)
    async with running(tmp_path / "b", replace(cluster, topic_format="avro")) as host:
        await add(host, " k", {"a": 1.5}, at=2, id="i")
    async with running(tmp_path / "c", cluster) as host:
        assert await members(host, " k") == [{"a": 1.5}, "tea"]

    in_json, in_avro = await records_in(cluster, "sets")
    assert in_json.key == b"!20k 0 element ~tea"
    assert json.loads(in_json.value).items() >= {"element": "tea", "at": 1, "present": True}.items()
    row = avro.read("rows/sets.element", in_avro.value)
    assert row.items() >= {"element": {"text": '{"a":1.5}'}, "at": 2, "present": True}.items()
    (result,) = await records_in(cluster, "results")
    assert avro.read("result", result.value).items() >= {"id": "i", "outcome": "applied"}.items()
