"""Graphs and their versions.

- The partition of a graph's own key, its home, numbers the versions and tells all the others.
- A source keeps its number for as long as the graph exists. Defining it again makes it current.
- A partition tells the home when it gets its first live machine of a graph and when it loses its
  last, and the home refuses a removal while any has one. That news takes a moment, so a removal
  can overtake a launch. The machine runs on regardless: a partition deletes sources only when it
  has no live machine of that graph.
"""

import hashlib

from foldbox.processors import language
from foldbox.processors.registry import folds, reads
from foldbox.processors.step import Step, View
from foldbox.schemas import limits
from foldbox.schemas.base import APPLIED, NO_CHANGE, Listing, Verdict
from foldbox.schemas.errors import Rejected, StoreError
from foldbox.schemas.graphs import (
    Defined,
    Graph,
    GraphDefine,
    GraphDigest,
    GraphGet,
    GraphHead,
    GraphInstalled,
    GraphList,
    GraphRemove,
    GraphRemoved,
    GraphSource,
    GraphSummary,
    GraphSweep,
    GraphUsage,
    GraphUsed,
)
from foldbox.schemas.language import Diagnostic
from foldbox.schemas.machines import Machine
from foldbox.schemas.names import number, part, partition_of, text_of

_PROGRAMS: dict[str, language.Program] = {}  # by digest, so that any store may share it
_PROGRAMS_MAX = 4096


@folds(GraphDefine)
def define(step: Step, command: GraphDefine) -> Verdict:
    source = language.normalised(command.source)
    program, found = language.check(source)
    if program is None:
        errors = [str(each) for each in found if each.severity == "error"]
        raise Rejected("bad_graph", "\n".join(errors))
    head = head_of(step, step.key)
    known = step.shared.get(GraphDigest, f"{part(step.key)} {_digest(source)}")
    version = known.version if known and known.version >= head.first else head.last + 1
    if version == head.current:
        return Defined(outcome="no_change", version=version, warnings=found)
    step.broadcast(GraphInstalled(step.key, version, source))
    return Defined(outcome="applied", version=version, warnings=found)


@folds(GraphInstalled)
def install(step: Step, graph: GraphInstalled) -> Verdict:
    head, name, digest = head_of(step, graph.name), part(graph.name), _digest(graph.source)
    head.current, head.digest, head.last = graph.version, digest, max(head.last, graph.version)
    head.home = _is_home(step, graph.name)
    step.shared.put(head, name)
    step.shared.put(GraphSource(graph.source, digest), f"{name} {number(graph.version)}")
    if head.home:
        step.shared.put(GraphDigest(graph.version), f"{name} {digest}")
    return APPLIED


@folds(GraphRemove)
def remove(step: Step, _: GraphRemove) -> Verdict:
    head = head_of(step, step.key)
    if not head.current:
        return NO_CHANGE
    if head.users or step.shared.get(GraphUsage, part(step.key)):
        cause = f"the graph {step.key!r} has active or failed machines; end or remove them first"
        raise Rejected("in_use", cause)
    step.broadcast(GraphRemoved(step.key))
    return APPLIED


@folds(GraphRemoved)
def removed(step: Step, graph: GraphRemoved) -> Verdict:
    head = head_of(step, graph.name)
    head.current, head.digest, head.first = 0, "", head.last + 1
    step.shared.put(head, part(graph.name))
    return sweep(step, GraphSweep(graph.name))


@folds(GraphSweep)
def sweep(step: Step, job: GraphSweep) -> Verdict:
    head, name = head_of(step, job.name), part(job.name)
    doomed = range(head.swept + 1, head.first)
    if not doomed or step.shared.get(GraphUsage, name):
        return NO_CHANGE
    for version in doomed[: limits.sweep_rows_max]:
        digest = f"{name} {_source(step, job.name, version).digest}"
        if step.shared.get(GraphDigest, digest) == GraphDigest(version):
            step.shared.delete(GraphDigest, digest)
        step.shared.delete(GraphSource, f"{name} {number(version)}")
        head.swept = version
    step.shared.put(head, name)
    if head.swept < doomed[-1]:
        step.later(job)
    return APPLIED


def count_use(step: Step, graph: str, change: int) -> None:
    """One more, or one fewer, of this partition's machines needs the graph."""
    before = (step.shared.get(GraphUsage, part(graph)) or GraphUsage()).machines
    if after := before + change:
        step.shared.put(GraphUsage(after), part(graph))
    else:
        step.shared.delete(GraphUsage, part(graph))
        sweep(step, GraphSweep(graph))
    if not (before and after) and not _is_home(step, graph):
        step.send(GraphUsed(step.partition, used=after > 0, key=graph))


@folds(GraphUsed)
def used(step: Step, news: GraphUsed) -> Verdict:
    head = head_of(step, step.key)
    others = [user for user in head.users if user != news.partition]
    head.users = [*others, news.partition] if news.used else others
    step.shared.put(head, part(step.key))
    return APPLIED


def head_of(view: View, graph: str) -> GraphHead:
    return view.shared.get(GraphHead, part(graph)) or GraphHead()


def resolve(view: View, graph: str, version: int | None) -> tuple[int, str]:
    """The number and digest of a version that may be launched, by default the current one."""
    head = head_of(view, graph)
    if not head.current:
        raise Rejected("unknown_graph", f"there is no graph {graph!r}; send graph.define first")
    if version is None or version == head.current:
        return head.current, head.digest
    if not head.first <= version <= head.last:
        cause = f"the graph {graph!r} has the versions {head.first} to {head.last}, not {version}"
        raise Rejected("unknown_graph", cause)
    return version, _source(view, graph, version).digest


def program_of(view: View, machine: Machine) -> language.Program:
    """The code of a machine that is active or failed."""
    program = _PROGRAMS.get(machine.digest)
    if program is None:
        program, _ = _compile(view, machine.graph, machine.version)
        if len(_PROGRAMS) >= _PROGRAMS_MAX:
            _PROGRAMS.clear()
        _PROGRAMS[machine.digest] = program
    return program


@reads(GraphGet)
def get(view: View, query: GraphGet) -> Graph | None:
    head = head_of(view, view.key)
    version = query.version or head.current
    if not head.first <= version <= head.last:
        return None
    program, warnings = _compile(view, view.key, version)
    states = language.outline(program)
    numbers = version, head.current, head.first, head.last
    return Graph(view.key, *numbers, program.source, states, language.mermaid(states), warnings)


@reads(GraphList)
def names(view: View, query: GraphList) -> Listing:
    prefix = part(query.prefix)
    heads, after = view.shared.page(GraphHead, prefix, limit=query.limit, after=query.after)
    mine = [(name, head.current) for name, head in heads if head.home and head.current]
    return Listing([(name, GraphSummary(text_of(name), current)) for name, current in mine], after)


def _compile(view: View, graph: str, version: int) -> tuple[language.Program, list[Diagnostic]]:
    program, found = language.check(_source(view, graph, version).source)
    if program is None:
        raise StoreError(f"version {version} of the graph {graph!r} no longer compiles: {found[0]}")
    return program, found


def _source(view: View, graph: str, version: int) -> GraphSource:
    source = view.shared.get(GraphSource, f"{part(graph)} {number(version)}")
    if source is None:
        raise StoreError(f"the system table has lost version {version} of the graph {graph!r}")
    return source


def _digest(source: str) -> str:
    return hashlib.blake2b(source.encode(), digest_size=12).hexdigest()


def _is_home(step: Step, graph: str) -> bool:
    return partition_of(graph, step.partitions) == step.partition
