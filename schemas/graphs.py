"""Graphs: the named, versioned programs that machines run. Every partition has a copy."""

from typing import Annotated

from msgspec import Meta, Struct

from foldbox.schemas.base import Command, Internal, Read, Row, Survey, Verdict, row
from foldbox.schemas.language import Diagnostic, StateOutline
from foldbox.schemas.values import INT_MAX

Version = Annotated[int, Meta(ge=1, le=INT_MAX)]


class GraphDefine(Command, tag="graph.define"):
    """Make `source` the current version of the graph that the key names."""

    admin = True
    broadcasts = True

    source: str


class GraphRemove(Command, tag="graph.remove"):
    """Delete every version of a graph that has no active or failed machine."""

    admin = True
    broadcasts = True


class Defined(Verdict, kw_only=True, frozen=True):
    version: int
    warnings: list[Diagnostic]


class GraphInstalled(Internal, tag="graph.installed"):
    name: str
    version: int
    source: str


class GraphRemoved(Internal, tag="graph.removed"):
    name: str


class GraphSweep(Internal, tag="graph.sweep"):
    """Deletes the sources of a removed graph."""

    name: str


class GraphUsed(Internal, tag="graph.used"):
    """Tells a graph's home that another partition has begun, or ceased, to run it."""

    partition: int
    used: bool


@row("system", "graph")
class GraphHead(Row):
    """The versions from `first` to `last` can be launched. Those up to `swept` are deleted."""

    current: int = 0
    digest: str = ""
    first: int = 1
    last: int = 0
    swept: int = 0
    home: bool = False
    """This is the partition of the graph's own key."""
    users: list[int] = []  # noqa: RUF012 (msgspec makes a new one each time)
    """At home, the other partitions that run it."""


@row("system", "source")
class GraphSource(Row):
    source: str
    digest: str


@row("system", "digest")
class GraphDigest(Row):
    """The version that a source has, named by its graph and its digest."""

    version: int


@row("system", "usage")
class GraphUsage(Row):
    """How many of this partition's machines are active or failed on a graph."""

    machines: int = 0


class Graph(Struct):
    name: str
    version: int
    current: int
    first: int
    last: int
    source: str
    states: list[StateOutline]
    mermaid: str
    warnings: list[Diagnostic]


class GraphSummary(Struct):
    name: str
    version: int


class GraphGet(Read[Graph]):
    """One version of a graph, by default the current: its source, and its states and moves."""

    path = "/v1/graphs/{key}"

    version: Version | None = None


class GraphList(Survey):
    """The graphs by name, each with its current version."""

    path = "/v1/graphs"
    field = "graphs"

    prefix: str = ""
