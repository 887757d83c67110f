"""The examples in the manual do what it says."""

import json
import re
from pathlib import Path

import foldbox
from foldbox.schemas.machines import MachineGet
from support.machines import Driven


def example(page, language):
    text = (Path(__file__).parents[3] / "docs" / page).read_text("utf-8")
    return re.search(f"```{language}\n(.*?)```", text, re.DOTALL)[1]


def test_the_door_opens(bench):
    for line in example("machines.md", "jsonl").splitlines():
        bench.apply(json.loads(line))
    assert bench.read(MachineGet(key="front")) == json.loads(example("machines.md", "json"))


def test_the_door_opens_from_python(tmp_path):
    with foldbox.connect(tmp_path / "data") as db:
        exec(example("machines.md", "python"), {"db": db})
        assert db.machine("front").get().state == "ajar"


def test_the_order_is_paid(bench):
    order = Driven(bench, example("language.md", "graph"))
    order.trigger("pay", amount=5)
    order.answer({"id": "ch_1"})
    assert (order.state, order.status, order.ctx["charge"]) == ("paid", "finished", "ch_1")


def test_a_late_charge_is_refunded(bench):
    order = Driven(bench, example("language.md", "graph"))
    order.trigger("pay", amount=5)
    bench.advance(60_000)
    order.answer({"id": "ch_1"})
    assert (order.request.action, order.request.arguments) == ("refund", ["ch_1"])
    order.answer()
    assert order.state == "cancelled"
