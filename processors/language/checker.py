"""What is wrong with a graph that parses. An error refuses it; a warning is only advice."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Literal, NamedTuple

from foldbox.processors.language import syntax as s
from foldbox.processors.language.actions import BUILT_IN, IMMEDIATE
from foldbox.processors.language.expressions import (
    NOT_A_TARGET,
    STATE_IS_READ_ONLY,
    is_target,
    misuse,
)
from foldbox.processors.language.requests import outside_call, secrets_in
from foldbox.schemas.calls import SECRET_NAME, Policy

_YIELDS_BOOLEAN = {"!", "<", ">", "<=", ">=", "==", "!=", "===", "!=="}


class Finding(NamedTuple):
    severity: Literal["error", "warning"]
    at: int
    message: str


def findings(states: list[s.State]) -> Iterator[Finding]:
    """Everything found, lazily: a caller that stops early does not pay for the rest."""
    yield from _structure(states)
    for state in states:
        for node in state.nodes():
            yield from _errors(node)
    yield from _dead_ends(states)
    for state in states:
        for node in state.nodes():
            if message := _doubt(node):
                yield Finding("warning", node.at, message)


def _structure(states: list[s.State]) -> Iterator[Finding]:
    names = dict.fromkeys(state.name.text for state in states)
    yield from _repeats((state.name for state in states), "state '{}' is defined twice")
    starts = [state.name for state in states if state.flagged("start")]
    if not starts:
        yield Finding("error", states[0].name.at, "no state is flagged [start]")
    for extra in starts[1:]:
        yield Finding("error", extra.at, f"'{starts[0].text}' is already the start state")
    for state in states:
        yield from _repeats(state.flags, "the flag '{}' is given twice")
        triggers = (handler.trigger for handler in state.handlers)
        yield from _repeats(triggers, "this state already has a handler for '{}'")
        for target in (handler.target for handler in state.handlers):
            if target and target.text not in names:
                message = f"there is no state '{target.text}'{_suggestion(target.text, names)}"
                yield Finding("error", target.at, message)


def _repeats(names: Iterable[s.Name], message: str) -> Iterator[Finding]:
    seen = set()
    for name in names:
        if name.text in seen:
            yield Finding("error", name.at, message.format(name.text))
        seen.add(name.text)


def _suggestion(word: str, known: Iterable[str]) -> str:
    close = get_close_matches(word[:40], [name for name in known if len(name) <= 40][:200], n=1)
    return f"; did you mean '{close[0]}'?" if close else ""


def _errors(statement: s.Node) -> Iterator[Finding]:
    if isinstance(statement, s.Conditional):
        yield from _misplaced(statement.condition, None)
    elif isinstance(statement, s.Evaluate):
        call = outside_call(statement)
        yield from _misplaced(statement, call)
        if options := statement.options:
            if not call:
                yield Finding("error", options.at, "only an outside call takes 'with' options")
            for key in options.keys:
                if key not in (known := Policy.__struct_encode_fields__):
                    message = f"unknown option '{key}': use {', '.join(known)}"
                    yield Finding("error", options.at, message)


def _misplaced(tree: s.Node, call: s.Action | None) -> Iterator[Finding]:
    secrets = {use for each in (call.arguments if call else []) for use in secrets_in(each)}
    for node in tree.walk():
        if message := _misplacement(node, allowed=node is call or node in secrets):
            yield Finding("error", node.at, message)


def _misplacement(node: s.Node, *, allowed: bool) -> str | None:
    match node:
        case s.Action(name="else"):
            return "there is no else: write a second conditional with the opposite condition"
        case s.Action(name=name) if name not in IMMEDIATE and not allowed:
            return (
                f"'{name}' waits for an answer, so it must be a whole statement or the right-hand "
                f"side of an assignment: write = ctx.answer = action.{name}(...); first"
            )
        case s.Function(name="secret") if not allowed:
            return "a secret can stand only in an outside call's arguments, alone or joined with +"
        case s.Function(name="secret", arguments=given):
            if len(given) != 1 or not re.fullmatch(SECRET_NAME, s.spelling(given[0]) or ""):
                return 'write secret("NAME"), the name in letters, digits and _'
        case s.Assign(target=s.Member(owner=s.Word(text="ctx"), key=key)):
            if s.spelling(key) == "state":
                return STATE_IS_READ_ONLY
    return None


def _dead_ends(states: list[s.State]) -> Iterator[Finding]:
    exits = {state.name.text: state.handlers for state in states if not state.flagged("finish")}
    pending = [state.name.text for state in states if state.flagged("start")]
    reached = set(pending)
    while pending:
        targets = {each.target.text for each in exits.get(pending.pop(), []) if each.target}
        pending.extend(targets - reached)
        reached |= targets
    for state in states:
        if reached and state.name.text not in reached:
            yield Finding("warning", state.name.at, f"nothing leads to '{state.name.text}'")
        if state.flagged("finish") and (state.handlers or state.leave):
            message = "a finish state's handlers and leave hooks never run"
            yield Finding("warning", state.name.at, message)


def _doubt(node: s.Node) -> str | None:
    match node:
        case s.Member(owner=s.Word(text=word)) if word not in ("ctx", "trigger"):
            hint = _suggestion(word, ["ctx", "trigger", "action"])
            return f"'{word}' is only the string \"{word}\", not a variable{hint}"
        case s.Conditional(condition=condition) if not _can_be_true(condition):
            return "this block runs only if the condition is exactly true, and it never can be"
        case s.Assign(target=target) if not is_target(target):
            return NOT_A_TARGET
        case s.Function():
            return misuse(node)
        case s.Action(name=name) if name not in BUILT_IN:
            hint = _suggestion(name, BUILT_IN)
            return f"'{name}' is not built in, so a worker must load it with --app{hint}"
        case s.Action(name=name, arguments=given):
            if not BUILT_IN[name].least <= len(given) <= BUILT_IN[name].most:
                return f"wrong number of arguments: write {BUILT_IN[name].usage}"
    return None


def _can_be_true(node: s.Node) -> bool:
    match node:
        case s.Binary(operator="&&"):
            return _can_be_true(node.right)
        case s.Binary(operator="||"):
            return _can_be_true(node.left) or _can_be_true(node.right)
        case s.Binary() | s.Unary():
            return node.operator in _YIELDS_BOOLEAN
        case s.Literal():
            return isinstance(node.value, bool)
    return isinstance(node, s.Member) or s.is_function(node, "exist")
