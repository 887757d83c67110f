import json

import pytest

from foldbox import draft, sha
from foldbox.schemas import limits
from foldbox.schemas.records import ReusedShas
from support.hosts import wait_for
from support.records import put

SHORT_WINDOW_MS = 1000


def exact(value):
    """Python holds 1 and True equal; JSON text does not."""
    return json.dumps(value, sort_keys=True)


class Scenario:
    """Plays a case's steps on a shared store, with each scope as a key of its own."""

    def __init__(self, db):
        self.db, self.scopes, self.expired = db, {"s"}, False
        self.reset_health()

    def records(self, scope="s"):
        self.scopes.add(scope)
        return self.db.records(self.db.key(scope))

    def play(self, step):
        if "tx" in step:
            self.transact(step)
        elif "get" in step:
            assert exact(self.records().get(step["get"])) == exact(step["expect"]), step
        elif "health" in step:
            assert self.healthy() == step["health"]
        elif "sha_of" in step:
            one, other = map(sha, step["sha_of"])
            assert (one == other) == step["same"], step
        else:
            getattr(self, step["do"])()

    def transact(self, step):
        key = self.records(step.get("scope", "s")).key
        ops = [
            op | {"scope": self.db.key(op["scope"])} if "scope" in op else op for op in step["tx"]
        ]
        result = self.db.apply(draft.records(key).transact(ops, id=step.get("key")))
        expected = dict(step["expect"])
        if expected["outcome"] == "error":
            expected["outcome"] = "rejected"
        for id, attributes in expected.pop("after", {}).items():
            assert exact(result.entities[id]) == exact(attributes), step
        assert exact({name: result.get(name) for name in expected}) == exact(expected), result

    def restart(self):
        self.db.restart(kill=True)

    def expire(self):
        """A real host's clock cannot be turned, so shorten the window and let that pass."""
        self.expired = True
        self.set_window(SHORT_WINDOW_MS)
        end = max(self.clocks()) + SHORT_WINDOW_MS
        wait_for(lambda: min(self.clocks()) > end)

    def set_window(self, ms):
        self.db.apply({"op": "store.configure", "id_window_ms": ms}).check()

    def clocks(self):
        return [self.records(scope).transact([]).time for scope in self.scopes]

    def reset_health(self):
        if not self.healthy():
            self.db.apply({"op": "record.reset_health"}).check()

    def healthy(self):
        return not list(self.db.survey(ReusedShas()))

    def state(self):
        scopes = {}
        for scope in self.scopes:
            records = self.records(scope)
            if held := self.db.get("records", records.key):
                scopes[scope] = {"entities": held["entities"], "counters": records.counters()}
        scopes = {scope: held for scope, held in scopes.items() if any(held.values())}
        return {"healthy": self.healthy(), "scopes": scopes}


@pytest.fixture
def scenario(db):
    scenario = Scenario(db)
    yield scenario
    scenario.reset_health()
    if scenario.expired:
        scenario.set_window(limits.id_window_ms_default)


@pytest.mark.vectors("records")
def test_records_give_each_expected_verdict_and_the_final_state(scenario, case):
    for scope in {"s"} | {step["scope"] for step in case["steps"] if "scope" in step}:
        for attr in case.get("unique", []):
            scenario.records(scope).unique(attr)
    scenario.records().transact(put(id, **held) for id, held in case.get("given", {}).items())

    for step in case["steps"]:
        scenario.play(step)

    assert exact(scenario.state()) == exact(case["final"])
