"""What the clients write, and the rules that their history must keep.

A lane is one key of one table, with one writer, who numbers its writes from 1 and repeats each
under its `id` until it is acknowledged. A read of the lane gives the number of writes applied. It
can be no lower than anything acknowledged or read before it began (stale or lost), and no higher
than the writes begun before it ended (doubled, or refused and yet applied).
"""

from foldbox.schemas.boxes import BoxValue
from foldbox.schemas.logs import LogInfo
from foldbox.schemas.machines import MachineGet
from foldbox.schemas.records import RecordCounters
from foldbox.schemas.sets import SetMembers
from support.records import counter


class Lane:
    opening = None
    """A command that must come before the first write."""

    def __init__(self, key):
        self.key = key
        self.begun = self.floor = 0
        self.violations = []

    def opened(self, result):
        pass

    def check_read(self, floor, answer):
        """`floor` is the lane's floor when the read began."""
        count = self.count(answer) if answer else 0
        if count < floor:
            self.complain(f"stale or lost: read {count} after {floor} was known")
        elif count > self.begun:
            self.complain(f"doubled: read {count} when only {self.begun} writes had begun")
        else:
            self.floor = max(self.floor, count)
        return count

    def check_result(self, result, in_doubt):
        """Only an attempt whose outcome was unknown can make the next one a duplicate."""
        if result["outcome"] not in (("applied", "duplicate") if in_doubt else ("applied",)):
            self.complain(f"write {self.begun} was answered with {result}")
        self.floor = max(self.floor, self.begun)

    def complain(self, complaint):
        self.violations.append(f"{self.key}: {complaint}")


class BoxLane(Lane):
    def write(self, number):
        return {"op": "box.modify", "ops": [["inc", 1]]}

    def query(self):
        return BoxValue(key=self.key)

    def count(self, answer):
        return answer["value"]


class SetLane(Lane):
    """The only member is the latest number. Each write leaves a tombstone for the cleaner."""

    def write(self, number):
        commands = [
            {"op": "set.add", "element": number},
            {"op": "set.remove", "element": number - 1},
            {"op": "set.expire", "age_ms": 0},
        ]
        return {"op": "atomic", "commands": commands}

    def query(self):
        return SetMembers(key=self.key)

    def count(self, answer):
        if len(answer["members"]) != 1:
            self.complain(f"the set holds {answer['members']}, and should have one member")
        return max(answer["members"], default=0)


class RecordLane(Lane):
    def write(self, number):
        return {"op": "record.transact", "ops": [counter("n", "entity", "n")]}

    def query(self):
        return RecordCounters(key=self.key)

    def count(self, answer):
        return answer["counters"]["n"]

    def check_result(self, result, in_doubt):
        super().check_result(result, in_doubt)
        if result.get("numbers") != [self.begun]:
            self.complain(f"write {self.begun} drew {result.get('numbers')}")


class LogLane(Lane):
    """One branch. Each entry goes below the id that the write before it was given."""

    opening = {"op": "log.alloc"}  # noqa: RUF012

    def opened(self, result):
        self.log, self.tip = result["log"], None

    def write(self, number):
        place = {"log": self.log, "below": self.tip, "if_childless": True}
        return {"op": "log.append", "entries": [{"body": str(number)}], **place}

    def query(self):
        return LogInfo(key=self.key, log=self.log)

    def count(self, answer):
        return answer["count"]

    def check_result(self, result, in_doubt):
        super().check_result(result, in_doubt)
        (self.tip,) = result.get("ids", [self.tip])


class MachineLane(Lane):
    opening = {"op": "machine.launch", "graph": "tally"}  # noqa: RUF012

    def write(self, number):
        return {"op": "machine.trigger", "trigger": "bump"}

    def query(self):
        return MachineGet(key=self.key)

    def count(self, answer):
        return answer["ctx"]["n"]


KINDS = {
    "boxes": BoxLane,
    "sets": SetLane,
    "records": RecordLane,
    "logs": LogLane,
    "machines": MachineLane,
}
