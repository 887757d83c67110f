"""The syntax tree of a graph. Every node knows the offset in the source at which it starts."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from foldbox.schemas.limits import script_nesting_max


class Malformed(Exception):
    """The source cannot be read from offset `at` on."""

    def __init__(self, at: int, message: str) -> None:
        super().__init__(message)
        self.at = at


@dataclass(eq=False)
class Node:
    """A statement or an expression, never so deep that recursing over it is unsafe."""

    at: int
    height: int = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.height = 1 + max((child.height for child in self.children()), default=0)
        if self.height > script_nesting_max:
            raise Malformed(self.at, f"this is nested more than {script_nesting_max} levels deep")

    def children(self) -> Iterator[Node]:
        for value in vars(self).values():
            if isinstance(value, Node):
                yield value
            elif isinstance(value, list):
                yield from (item for item in value if isinstance(item, Node))

    def walk(self) -> Iterator[Node]:
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending.extend(node.children())


@dataclass(eq=False)
class Literal(Node):
    value: object


@dataclass(eq=False)
class Word(Node):
    """`ctx`, `trigger`, or any other word, which stands for its own spelling."""

    text: str


@dataclass(eq=False)
class Array(Node):
    items: list[Node]


@dataclass(eq=False)
class Object(Node):
    keys: list[str]
    values: list[Node]


@dataclass(eq=False)
class Member(Node):
    owner: Node
    key: Node


@dataclass(eq=False)
class Unary(Node):
    operator: str
    operand: Node


@dataclass(eq=False)
class Binary(Node):
    operator: str
    left: Node
    right: Node


@dataclass(eq=False)
class Function(Node):
    """`name(arguments)`. The name is None when what is called is not a plain word."""

    name: str | None
    arguments: list[Node]


@dataclass(eq=False)
class Action(Node):
    name: str
    arguments: list[Node]


@dataclass(eq=False)
class Assign(Node):
    operator: str  # "" for a plain assignment, "+" for `+=`, and so on
    target: Node
    value: Node


@dataclass(eq=False)
class Evaluate(Node):
    """A statement run for its effect. `NAME a, b;` is the same as `= action.NAME(a, b);`."""

    expression: Node
    options: Object | None
    detached: bool


@dataclass(eq=False)
class Conditional(Node):
    condition: Node
    body: list[Statement]


Statement = Evaluate | Conditional


@dataclass(frozen=True)
class Name:
    at: int
    text: str


@dataclass(frozen=True)
class Handler:
    trigger: Name
    target: Name | None
    body: list[Statement]


@dataclass(frozen=True)
class State:
    name: Name
    flags: list[Name]
    enter: list[Statement]
    leave: list[Statement]
    handlers: list[Handler]

    def flagged(self, flag: str) -> bool:
        return any(mine.text == flag for mine in self.flags)

    def nodes(self) -> Iterator[Node]:
        for block in (self.enter, self.leave, *(handler.body for handler in self.handlers)):
            for statement in block:
                yield from statement.walk()


def root_of(node: Node) -> tuple[Node, int]:
    """What a chain of members starts at, and how long the chain is."""
    length = 0
    while isinstance(node, Member):
        node, length = node.owner, length + 1
    return node, length


def terms_of(node: Node) -> list[Node]:
    """`a + b + c` as `[a, b, c]`. Anything else is its own only term."""
    if isinstance(node, Binary) and node.operator == "+":
        return [*terms_of(node.left), node.right]
    return [node]


def is_word(node: Node, text: str) -> bool:
    return isinstance(node, Word) and node.text == text


def is_function(node: Node, name: str) -> bool:
    return isinstance(node, Function) and node.name == name


def spelling(node: Node) -> str | None:
    """The text that a node always stands for, if the source alone tells."""
    if isinstance(node, Word) and node.text not in ("ctx", "trigger"):
        return node.text
    return node.value if isinstance(node, Literal) and isinstance(node.value, str) else None
