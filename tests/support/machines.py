"""A machine on the bench, with the test playing the part of the call runner."""

from foldbox.schemas.calls import Call, CallAnswer, Failure
from foldbox.schemas.machines import MachineGet, MachineInspect


def pending_calls(bench):
    """`(name, call)` for each unanswered call, oldest first within a partition."""
    return [
        found
        for partition in bench.partitions
        for found in sorted(partition.step.shared.scan(Call, limit=10_000), key=_age)
    ]


def _age(found):
    return found[0].split()[1]


def define(bench, name, source):
    result = bench.send("graph.define", name, source=source)
    assert result["outcome"] != "rejected", result["message"]
    return result


class Driven:
    """Defines a graph and launches one machine of it."""

    def __init__(self, bench, source, ctx=None, key="m", graph="g", **options):
        self.bench, self.key = bench, key
        define(bench, graph, source)
        self.launched = self.send("launch", graph=graph, ctx=ctx or {}, **options)

    def __getattr__(self, field):
        return self.bench.read(MachineInspect(key=self.key))[field]

    def get(self):
        return self.bench.read(MachineGet(key=self.key))

    def send(self, op, **fields):
        return self.bench.send(f"machine.{op}", self.key, **fields)

    def trigger(self, trigger, **payload):
        return self.send("trigger", trigger=trigger, payload=payload)

    def oldest_call(self):
        return next(found for found in pending_calls(self.bench) if found[1].key == self.key)

    @property
    def request(self):
        return self.oldest_call()[1].request

    def answer(self, result=None):
        return self.bench.apply(CallAnswer(self.oldest_call()[0], result, key=self.key))

    def refuse(self, message="HTTP 500", status=500, body="boom"):
        failure = Failure(message, status, body)
        return self.bench.apply(CallAnswer(self.oldest_call()[0], None, failure, key=self.key))


def ran(bench, statements, ctx=None, **payload):
    """A machine that has handled one trigger with these statements."""
    machine = Driven(bench, f"state s [start] {{ @go {{ {statements} }} }}", ctx)
    machine.trigger("go", **payload)
    return machine
