"""What the logs mean, worked out with none of the engine's code but its hash of keys.

It knows one small use of each table, chosen so that a lost or doubled command shows: a set of
members, and in each of the others a count. Keys outside `KEYS` are left to the replay.
"""

import copy
import json
from collections import defaultdict

from foldbox.schemas.names import partition_of

KEYS = ["m0", "m1", "m2", "m3"]
COIN = "coin"
"""Adding this element is refused at random, as when a verdict rests on users' code."""

_EMPTY = {"sets": {}, "boxes": 0, "records": 0, "logs": 0, "machines": None}
_COUNTED = {"box.modify": "boxes", "record.transact": "records", "log.alloc": "logs"}


class Model:
    def __init__(self, logs, unlucky):
        """`unlucky` has the ids of the coins that were committed as refused."""
        self.outcomes = {}
        """By `actor`, which tells each attempt from all others."""
        self.misplaced, self.forwarded = defaultdict(list), defaultdict(list)
        self.taken = defaultdict(list)
        """These three are by source and target."""
        self._history = {key: [(-1, _EMPTY)] for key in KEYS}
        self._memos, self._unlucky, self._partitions = defaultdict(dict), unlucky, len(logs)
        for number, log in enumerate(logs):
            for record in log:
                for command in commands_in(record.value):
                    self._route(number, record.offset, command)

    def values(self, key, table, low, high):
        """What a read may give if it began when the log ended at `low`, and ended at `high`."""
        history = self._history[key]
        before = [state for offset, state in history if offset < low]
        states = [before[-1], *(state for offset, state in history if low <= offset < high)]
        if table == "sets":
            return [sorted(e for e, (_, held) in each[table].items() if held) for each in states]
        return [state[table] for state in states]

    def _route(self, number, offset, command, source=None):
        if command.get("op") == "engine.deliver":
            taken = self.taken[command["source"], number]
            if command["number"] == len(taken) + 1:
                taken.append(command["command"])
                self._route(number, offset, command["command"], command["source"])
        elif command.get("key") in KEYS and "actor" in command:
            home, actor = partition_of(command["key"], self._partitions), command["actor"]
            if home != number:
                self.misplaced[number, home].append(actor)
                return
            if source is not None:
                self.forwarded[source, number].append(actor)
            state = copy.deepcopy(self._history[command["key"]][-1][1])
            self.outcomes[actor] = self._fold_once(state, command)
            self._history[command["key"]].append((offset, state))

    def _fold_once(self, state, command):
        memos, id = self._memos[command["key"]], command.get("id")
        if id in memos:
            return "duplicate" if memos[id] == "applied" else memos[id]
        outcome = self._fold(state, command)
        if id is not None:
            memos[id] = outcome
        return outcome

    def _fold(self, state, command):
        match command:
            case {"op": "erase", "key": key}:
                state.update(copy.deepcopy(_EMPTY))
                self._memos[key].update(dict.fromkeys(self._memos[key], "rejected"))
            case {"id": id} if id in self._unlucky:
                return "rejected"
            case {"op": "set.add" | "set.remove" as op, "element": element, "at": at}:
                write = at, op == "set.add"  # so that an add wins a tie
                if element in state["sets"] and write <= state["sets"][element]:
                    return "no_change"
                state["sets"][element] = write
            case {"op": "machine.launch"}:
                if state["machines"] is not None:
                    return "no_change"
                state["machines"] = 0
            case {"op": "machine.trigger"}:
                if state["machines"] is None:
                    return "rejected"
                state["machines"] += 1
            case {"op": op}:
                state[_COUNTED[op]] += 1
        return "applied"


def commands_in(value):
    try:
        found = json.loads(value or b"")
    except ValueError:
        return []
    items = found if isinstance(found, list) else [found]
    return [item if isinstance(item, dict) else {} for item in items]
