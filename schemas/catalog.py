"""Everything declared, by its name on the wire. A new table adds its module to the import."""

from typing import Any, Final

from foldbox.schemas import (  # noqa: F401
    boxes,
    dead_letters,
    history,
    keys,
    logs,
    machines,
    records,
    retention,
    sets,
    system,
)
from foldbox.schemas.base import Command, Internal, Query, op_of, subclasses

ALL_COMMANDS: Final = {op_of(cls): cls for cls in subclasses(Command) if op_of(cls)}

COMMANDS: Final = {op: cls for op, cls in ALL_COMMANDS.items() if not issubclass(cls, Internal)}
"""The commands that users may send."""

QUERIES: Final[dict[str, type[Query[Any]]]] = {
    cls.path: cls for cls in subclasses(Query) if "path" in vars(cls)
}
