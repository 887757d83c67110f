import logging

from foldbox.http.throttle import Throttle


def shown(throttle, name, line, seconds):
    fields = {"name": name, "lineno": line, "msg": "node %s is down", "args": (1,)}
    record = logging.makeLogRecord(fields | {"created": 1000 + seconds})
    return record.getMessage() if throttle.filter(record) else None


def test_a_repeated_line_shows_every_few_seconds_with_a_count():
    throttle = Throttle("aiokafka")
    assert [shown(throttle, "aiokafka.conn", 7, seconds) for seconds in (0, 1, 4, 5, 6)] == [
        "node 1 is down",
        None,
        None,
        "node 1 is down (and 2 more like it since the last)",
        None,
    ]


def test_other_lines_and_other_loggers_are_not_held_back():
    throttle = Throttle("aiokafka")
    lines = [("aiokafka", 7), ("aiokafka", 8), ("foldbox", 7), ("foldbox", 7)]
    assert all(shown(throttle, name, line, 0) for name, line in lines)
