"""Expressions to closures. Operands and arguments are evaluated strictly from left to right."""

from __future__ import annotations

from collections.abc import Callable
from functools import singledispatch
from urllib.parse import quote

from foldbox.processors.language import syntax as s
from foldbox.processors.language.actions import FUNCTIONS, IMMEDIATE
from foldbox.processors.language.operators import BINARY, UNARY
from foldbox.processors.language.run import Run
from foldbox.processors.language.values import (
    UNDEFINED,
    ScriptError,
    Value,
    bounded,
    copy,
    is_absent,
    is_truthy,
    member,
    set_member,
    stored,
    to_text,
)

Code = Callable[[Run], Value]

STATE_IS_READ_ONLY = "ctx.state is the current state and cannot be written: move with '->'"
NOT_A_TARGET = "only a member can be assigned to, such as ctx.total"


@singledispatch
def expression(node: s.Node) -> Code:
    raise NotImplementedError(type(node))


def argument(node: s.Node) -> Code:
    """An expression whose value leaves the step: a copy, as JSON would hold it."""
    value = expression(node)
    return lambda run: stored(copy(value(run), 0, run))


def immediate(node: s.Action, *, kept: bool) -> Code:
    name, arguments = node.name, [argument(each) for each in node.arguments]
    return lambda run: run.act(name, [each(run) for each in arguments], kept=kept)


def percent_encoded(text: str) -> str:
    return bounded(quote(stored(text), safe=""))


def misuse(node: s.Function) -> str | None:
    """Why a call of a function can only fail."""
    if node.name not in FUNCTIONS:
        return f"only action.NAME and {', '.join(FUNCTIONS)} can be called"
    if len(node.arguments) != FUNCTIONS[node.name].least:
        return f"wrong number of arguments: write {FUNCTIONS[node.name].usage}"
    return None


def is_target(node: s.Node) -> bool:
    root, length = s.root_of(node)
    return length > 0 and isinstance(root, s.Word)


def _failing(message: str) -> Code:
    def fail(run: Run) -> Value:
        raise ScriptError(message)

    return fail


@expression.register
def _literal(node: s.Literal) -> Code:
    value = node.value
    return lambda run: value


@expression.register
def _word(node: s.Word) -> Code:
    text = node.text
    if text == "ctx":
        return lambda run: run.ctx
    if text == "trigger":
        return lambda run: run.payload
    return lambda run: text


@expression.register
def _array(node: s.Array) -> Code:
    items = [expression(item) for item in node.items]
    return lambda run: [item(run) for item in items]


@expression.register
def _object(node: s.Object) -> Code:
    pairs = [(key, expression(value)) for key, value in zip(node.keys, node.values, strict=True)]
    return lambda run: {key: value(run) for key, value in pairs}


@expression.register
def _member(node: s.Member) -> Code:
    owner, key, name = expression(node.owner), expression(node.key), s.spelling(node.key)

    def by_any_key(run: Run) -> Value:
        value, text = owner(run), to_text(key(run), run)
        return run.state if text == "state" and value is run.ctx else member(value, text, run)

    def by_name(run: Run) -> Value:
        value = owner(run)
        return value.get(name, UNDEFINED) if type(value) is dict else member(value, name, run)

    if name is None or name == "state":
        return by_any_key
    if s.is_word(node.owner, "ctx"):
        return lambda run: run.ctx.get(name, UNDEFINED)
    return by_name


@expression.register
def _unary(node: s.Unary) -> Code:
    compute, operand = UNARY[node.operator], expression(node.operand)
    return lambda run: compute(operand(run), run)


@expression.register
def _binary(node: s.Binary) -> Code:
    left, right = expression(node.left), expression(node.right)
    if node.operator == "&&":
        return lambda run: right(run) if is_truthy(value := left(run)) else value
    if node.operator == "||":
        return lambda run: value if is_truthy(value := left(run)) else right(run)
    compute = BINARY[node.operator]
    return lambda run: compute(left(run), right(run), run)


@expression.register
def _function(node: s.Function) -> Code:
    if problem := misuse(node):
        return _failing(problem)
    if node.name == "now":
        return lambda run: run.now
    if node.name == "key":
        return lambda run: run.key
    value = expression(node.arguments[0])
    if node.name == "exist":
        return lambda run: not is_absent(value(run))
    # It is not secret(), which the checker confines to the arguments of an outside call.
    return lambda run: percent_encoded(to_text(value(run), run))


@expression.register
def _action(node: s.Action) -> Code:
    if node.name not in IMMEDIATE:
        return lambda run: run.answer  # the instruction before this one made the call
    return immediate(node, kept=True)


@expression.register
def _assign(node: s.Assign) -> Code:
    target = node.target
    if not (isinstance(target, s.Member) and is_target(target)):
        return _failing(NOT_A_TARGET)
    source, owner, key = expression(node.value), expression(target.owner), expression(target.key)
    update, depth, name = BINARY.get(node.operator), s.root_of(target)[1], s.spelling(target.key)

    def to_any_member(run: Run) -> Value:
        value, place, text = source(run), owner(run), to_text(key(run), run)
        if text == "state" and place is run.ctx:
            raise ScriptError(STATE_IS_READ_ONLY)
        if update:
            value = update(member(place, text, run), value, run)
        set_member(place, text, value := copy(value, depth, run), run)
        return value

    if name is None or not s.is_word(target.owner, "ctx"):
        return to_any_member

    def to_ctx(run: Run) -> Value:
        value = source(run)
        if update:
            value = update(run.ctx.get(name, UNDEFINED), value, run)
        run.ctx[name] = value = value if type(value) is int else copy(value, depth, run)
        return value

    return to_ctx
