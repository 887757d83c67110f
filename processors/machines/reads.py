"""Reading one machine, and searching a partition's."""

from foldbox.processors.machines import actions, graphs, storage
from foldbox.processors.registry import holds, reads
from foldbox.processors.rows import LAST
from foldbox.processors.step import View
from foldbox.schemas import limits
from foldbox.schemas.base import Listing
from foldbox.schemas.calls import Call
from foldbox.schemas.machines import (
    Machine,
    MachineDetails,
    MachineGet,
    MachineIndex,
    MachineInspect,
    MachineSearch,
    MachineState,
    MachineSummary,
    MachineWait,
    PendingCall,
)
from foldbox.schemas.names import part, text_of


@holds("machines")
def exists(view: View) -> bool:
    return view.has(Machine)


@reads(MachineGet, MachineWait)
def get(view: View, _: MachineGet | MachineWait) -> MachineState | None:
    m = view.get(Machine)
    return MachineState(m.graph, m.version, m.state, m.status, m.ctx, m.error) if m else None


@reads(MachineInspect)
def inspect(view: View, _: MachineInspect) -> MachineDetails | None:
    machine = view.get(Machine)
    if machine is None:
        return None
    active, awaited = machine.status == "active", machine.wait and machine.wait.call
    handlers = graphs.program_of(view, machine).states[machine.state].handlers if active else {}
    return MachineDetails(
        graph=machine.graph,
        version=machine.version,
        state=machine.state,
        status=machine.status,
        ctx=machine.ctx,
        since=machine.since,
        error=machine.error,
        warning=machine.warning,
        parent=machine.parent.key if machine.parent else None,
        triggers=[trigger for trigger in handlers if not actions.is_reserved(trigger)],
        timers={name: timer.due for name, timer in machine.timers.items()},
        calls=[
            PendingCall(call.request.action, call.idempotency_key, call.time, name == awaited)
            for name in machine.calls
            if (call := view.shared.get(Call, name))
        ],
        queued=storage.inbox_length(machine),
        expire_ms=machine.expire_ms,
    )


@reads(MachineSearch)
def search(view: View, query: MachineSearch) -> Listing:
    """Walks the index, and leaps over each group whose state or status is not the one wanted."""
    prefix = f"{part(query.graph)} " if query.graph else ""
    state = storage.state_part(query.state) if query.state else None
    items: list[tuple[str, MachineSummary]] = []
    after, budget = query.after, max(query.limit, limits.page_rows_default)
    while budget > 0 and len(items) < query.limit:
        size = min(query.limit - len(items), 100)
        found = view.shared.scan(MachineIndex, prefix, limit=size, after=after)
        if not found:
            return Listing(items, None)
        for after, _ in found:
            budget -= 1
            group, _, key = after.rpartition(" ")
            _, its_state, its_status = group.split(" ")
            if state not in (None, its_state) or query.status not in (None, its_status):
                after = f"{group} {LAST}"
                break
            if summary := _summary(view.of(text_of(key)), query):
                items.append((after, summary))
    return Listing(items, after)


def _summary(view: View, query: MachineSearch) -> MachineSummary | None:
    m = view.get(Machine)
    if m is None or query.version not in (None, m.version):
        return None
    if query.before is not None and m.since >= query.before:
        return None
    return MachineSummary(view.key, m.graph, m.version, m.state, m.status, m.since)
