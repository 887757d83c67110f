"""Users' own ops, and how workers come to agree on them.

What a worker has imported never decides a verdict; only the log does. A worker declares its ops
there when it takes a partition. An op that was never declared is rejected. An event is pinned to
the highest version declared when it arrives, and a worker that lacks that version stops.
"""

import difflib
from collections.abc import Callable, Iterator, Mapping
from typing import Final, NamedTuple, TypeVar

from foldbox.processors.boxes.events import Entry
from foldbox.processors.boxes.ops import BUILT_IN, copied
from foldbox.processors.registry import folds, on_open
from foldbox.processors.step import Step, View
from foldbox.schemas import values
from foldbox.schemas.base import APPLIED, Verdict
from foldbox.schemas.boxes import BoxDeclare, BoxOps
from foldbox.schemas.errors import Rejected, StoreError
from foldbox.schemas.values import Json, normal

F = TypeVar("F", bound=Callable[..., Json])


class _Function(NamedTuple):
    run: Callable[..., Json]
    initial: Json


FUNCTIONS: Final[dict[str, dict[int, _Function]]] = {}


def box_op(name: str, *, version: int = 1, initial: Json = None) -> Callable[[F], F]:
    """Register `function(value, *arguments) -> new value` as the op `[name, *arguments]`.

    It must be deterministic. It is given `initial` where there is no value yet. To change what it
    does, register another `version`, and keep the old one while any queue holds its events.
    """
    if not isinstance(name, str):
        raise TypeError('an op needs a name: write `@box_op("name")`')
    if name in BUILT_IN:
        raise ValueError(f"`{name}` is a built-in op; choose another name")
    if type(version) is not int or not 1 <= version <= values.INT_MAX:
        raise ValueError(f"a version is a whole number from 1 up, not {version!r}")
    initial = copied(initial)

    def register(function: F) -> F:
        taken = FUNCTIONS.setdefault(name, {}).get(version)
        if taken and _title(taken.run) != _title(function):  # a reloaded module may replace its own
            raise ValueError(f"version {version} of `{name}` is already {_title(taken.run)}")
        FUNCTIONS[name][version] = _Function(function, initial)
        return function

    return register


def call(op: list[Json], version: int, *present: Json) -> Json:
    """Run an op on the value, if one is `present`. It gets copies, so it may change them."""
    name = op[0]
    function = FUNCTIONS.get(name, {}).get(version)
    if function is None:
        raise StoreError(
            f"version {version} of the op `{name}` is needed, and this process lacks it; "
            "import the module that registers it, as with `foldbox serve --app MODULE`"
        )
    try:
        result = function.run(normal(present[0] if present else function.initial), *normal(op[1:]))
        return normal(copied(result))
    except MemoryError:
        raise
    except (Exception, SystemExit) as error:
        raise Rejected("op_failed", f"`{name}` failed: {type(error).__name__}: {error}") from error


def pin(entry: Entry, known: Mapping[str, list[int]]) -> None:
    """Settle which version of each user's op the event runs."""
    asked, versions = entry.event.versions or {}, {}
    for name in (change.value[0] for change in entry.parsed.changes if change.verb == "call"):
        if name not in known:
            close = difflib.get_close_matches(name[:100], [*BUILT_IN, *sorted(known)], n=1)
            hint = f"did you mean `{close[0]}`?" if close else "none of that name is registered"
            raise Rejected("unknown_op", f"boxes have no op `{name[:100]}`; {hint}")
        versions[name] = asked.get(name, max(known[name]))
        if versions[name] not in known[name]:
            raise Rejected("unknown_op", f"version {versions[name]} of `{name}` is not registered")
    entry.event.versions = versions or None


def imported() -> dict[str, list[int]]:
    return {name: sorted(FUNCTIONS[name]) for name in sorted(FUNCTIONS) if FUNCTIONS[name]}


def declared(view: View) -> dict[str, list[int]]:
    return (view.shared.get(BoxOps) or BoxOps()).ops


@on_open
def announce(view: View) -> Iterator[BoxDeclare]:
    known, ours = declared(view), imported()
    if any(not set(versions) <= set(known.get(name, ())) for name, versions in ours.items()):
        yield BoxDeclare(ours)


@folds(BoxDeclare)
def declare(step: Step, command: BoxDeclare) -> Verdict:
    known = declared(step)
    for name, versions in command.ops.items():
        known[name] = sorted({*known.get(name, ()), *versions})
    step.shared.put(BoxOps(known))
    return APPLIED


def _title(function: Callable[..., Json]) -> str:
    return f"{function.__module__}.{getattr(function, '__qualname__', repr(function))}"
