"""Stateboxes. The value of a box is that of each distinct event, applied once, in stamp order.

| Module      | Job                                                                     |
|-------------|-------------------------------------------------------------------------|
| `ops`       | checks ops, and breaks them into changes to one place each              |
| `events`    | gives events their stamps                                               |
| `draft`     | applies changes in order: the one definition of what an op means        |
| `custom`    | users' own ops                                                          |
| `queue`     | pages through the events of a stored box                                |
| `marks`     | keeps the latest change to each place, so that a late event is cheap    |
| `snapshots` | replays instead, for the ops that depend on the value at their own time |
| `table`     | `box.modify` and reads                                                  |
| `trimming`  | `box.truncate`, `box.expire`, and dropping a box                        |
| `history`   | a box outside the table, as `foldbox.Statebox` holds it                 |
| `replicas`  | `box.merge`, and reading a box as a replica                             |
"""

from foldbox.processors.boxes import replicas, table, trimming

__all__ = ["replicas", "table", "trimming"]
