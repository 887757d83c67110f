"""Source text to syntax tree. This is the only module that imports lark."""

from __future__ import annotations

import json
import re
from functools import cache
from importlib.resources import files
from typing import cast

import lark
from lark import Token

from foldbox.processors.language import syntax as s
from foldbox.processors.language.values import UNDEFINED, tidy

Block = list[s.Statement]
Hook = tuple[str, Block]

_KEYWORDS = {"true": True, "false": False, "null": None, "undefined": UNDEFINED}
_FLAGS = {"start": "start", "finish": "finish", "end": "finish"}
_ESCAPES = re.compile(r"""(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+|\\.""", re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")
_CLOSERS = {
    "SEMICOLON": ";",
    "COLON": ":",
    "COMMA": ",",
    "RPAR": ")",
    "RSQB": "]",
    "BRACE": "{",
    "RBRACE": "}",
}


def parse(source: str) -> list[s.State]:
    try:
        return cast("list[s.State]", _parser().parse(source))
    except lark.UnexpectedCharacters as error:
        at = error.pos_in_stream or 0
        raise s.Malformed(at, _stray(source[at])) from None
    except lark.UnexpectedToken as error:
        if error.token.type == "$END":
            at, found = len(source.rstrip()), "the end of the graph"
        else:
            at = _at(error.token)
            found = repr(re.findall(r"\w+|[-<>=!&|+]+|.", source[at : at + 30])[0])
        message = f"expected {_wanted(error.accepts)}, found {found}"
        raise s.Malformed(at, message + _hint(source[:at], source[at:])) from None


@cache
def _parser() -> lark.Lark:
    grammar = files(__package__).joinpath("grammar.lark").read_text("utf-8")
    return lark.Lark(grammar, start="graph", parser="lalr", transformer=_Builder())


def _stray(character: str) -> str:
    if character in "\"'":
        return "this string is never closed"
    if character in "\u2018\u2019\u201c\u201d`":
        return f"{character} does not start a string: use a straight quote, \" or '"
    return f"unexpected character {character!r}"


def _hint(before: str, rest: str) -> str:
    """For the habits of other languages, which show in how the broken statement begins."""
    statement = re.split("[;{}\n]", before)[-1].strip()
    if rest.startswith(("//", "/*")) or (before.endswith("/") and rest.startswith(("/", "*"))):
        return "; a comment starts with '#'"
    if re.match(r"if\b", statement):
        return "; a condition starts with '?', as in ? ctx.total > 5 { ... }"
    if re.search(r"(@|->|\bstate\s)\s*[\w.]+$", statement) and re.match(r"-\w", rest):
        return "; a name cannot have '-' in it, so use '_'"
    if re.fullmatch(r"ctx|trigger", statement):
        return "; an assignment starts with '=', as in = ctx.total = 1;"
    if re.fullmatch(r"!?\s*\w+\([^()]*", statement):
        return "; an action's arguments have no parentheses round them"
    return ""


def _wanted(accepted: set[str]) -> str:
    if "STATE" in accepted:
        return "'state'"
    if "QUERY" in accepted:
        return "a statement ('=', '?' or an action's name) or '}'"
    if "AT" in accepted:
        return "'@', '->', '<-' or '}'" if "RBRACE" in accepted else "a clause"
    if "NUMBER" in accepted:
        return "a value"
    if accepted & {"WORD", "PART"}:
        return "a name"
    marks = [repr(mark) for name, mark in _CLOSERS.items() if name in accepted]
    return " or ".join(marks + ["an operator"] * ("TIMES" in accepted))


def _at(token: Token) -> int:
    return token.start_pos or 0


def _unquote(token: Token) -> str:
    def decode(escapes: re.Match[str]) -> str:
        at = _at(token) + 1 + escapes.start()
        try:
            text: str = "'" if escapes[0] == "\\'" else json.loads(f'"{escapes[0]}"')
        except ValueError:
            raise s.Malformed(at, "unknown escape: a backslash is written \\\\") from None
        if _SURROGATE.search(text):
            raise s.Malformed(at, "this escape is half of a surrogate pair")
        return text

    return _ESCAPES.sub(decode, token[1:-1])


@lark.v_args(inline=True)
class _Builder(lark.Transformer[Token, object]):
    """One method for each rule of the grammar, called as the parser reduces it."""

    def graph(self, *states: s.State) -> list[s.State]:
        return list(states)

    def state(
        self, _: Token, name: s.Name, flags: list[s.Name], *clauses: s.Handler | Hook
    ) -> s.State:
        state = s.State(name, flags, [], [], [])
        for clause in clauses:
            if isinstance(clause, s.Handler):
                state.handlers.append(clause)
            else:
                (state.enter if clause[0] == "enter" else state.leave).extend(clause[1])
        return state

    def flags(self, *words: Token) -> list[s.Name]:
        for word in words:
            if word.lower() not in _FLAGS:
                raise s.Malformed(_at(word), f"unknown flag '{word}': use start or finish")
        return [s.Name(_at(word), _FLAGS[word.lower()]) for word in words]

    def name(self, *parts: Token) -> s.Name:
        return s.Name(_at(parts[0]), ".".join(map(str, parts)))

    def enter(self, body: Block) -> Hook:
        return "enter", body

    def leave(self, body: Block) -> Hook:
        return "leave", body

    def stay(self, trigger: s.Name, body: Block) -> s.Handler:
        return s.Handler(trigger, None, body)

    def move(self, trigger: s.Name, target: s.Name, body: Block | None) -> s.Handler:
        return s.Handler(trigger, target, body or [])

    def block(self, *statements: s.Statement) -> Block:
        return list(statements)

    def conditional(self, mark: Token, condition: s.Node, body: Block) -> s.Node:
        return s.Conditional(_at(mark), condition, body)

    def evaluate(self, mark: Token, expression: s.Node, options: s.Object | None) -> s.Node:
        return s.Evaluate(_at(mark), expression, options, detached=False)

    def perform(
        self, bang: Token | None, name: Token, given: list[s.Node] | None, options: s.Object | None
    ) -> s.Node:
        action = s.Action(_at(name), str(name), given or [])
        return s.Evaluate(_at(bang or name), action, options, detached=bang is not None)

    def options(self, options: s.Object) -> s.Node:
        return options

    def assign(self, target: s.Node, operator: Token, value: s.Node) -> s.Node:
        return s.Assign(target.at, operator[:-1], target, value)

    def binary(self, left: s.Node, operator: Token, right: s.Node) -> s.Node:
        return s.Binary(left.at, str(operator), left, right)

    def prefix(self, operator: Token, operand: s.Node) -> s.Node:
        return s.Unary(_at(operator), str(operator), operand)

    def dot(self, owner: s.Node, key: Token) -> s.Node:
        return s.Member(owner.at, owner, s.Literal(_at(key), str(key)))

    def index(self, owner: s.Node, key: s.Node) -> s.Node:
        return s.Member(owner.at, owner, key)

    def call(self, callee: s.Node, given: list[s.Node] | None) -> s.Node:
        of_action = isinstance(callee, s.Member) and s.is_word(callee.owner, "action")
        if of_action and (name := s.spelling(cast("s.Member", callee).key)):
            return s.Action(callee.at, name, given or [])
        return s.Function(
            callee.at, callee.text if isinstance(callee, s.Word) else None, given or []
        )

    def word(self, word: Token) -> s.Node:
        if word in _KEYWORDS:
            return s.Literal(_at(word), _KEYWORDS[word])
        return s.Word(_at(word), str(word))

    def number(self, digits: Token) -> s.Node:
        return s.Literal(_at(digits), tidy(float(digits)))

    def string(self, quoted: Token) -> s.Node:
        return s.Literal(_at(quoted), _unquote(quoted))

    def array(self, bracket: Token, items: list[s.Node] | None) -> s.Node:
        return s.Array(_at(bracket), items or [])

    def pair(self, key: Token, value: s.Node) -> tuple[str, s.Node]:
        return _unquote(key) if key.type == "STRING" else str(key), value

    def object(self, brace: Token, *pairs: tuple[str, s.Node]) -> s.Node:
        return s.Object(_at(brace), [key for key, _ in pairs], [value for _, value in pairs])

    def arguments(self, *arguments: s.Node) -> list[s.Node]:
        return list(arguments)
