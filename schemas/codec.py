"""Commands to bytes and back. Whatever passes here can be folded and stored exactly."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Final, NamedTuple, Union

import msgspec
from msgspec import inspect

from foldbox.schemas import limits, values
from foldbox.schemas.base import Command, Id, Internal, Key, op_of
from foldbox.schemas.catalog import ALL_COMMANDS, COMMANDS
from foldbox.schemas.errors import Rejected
from foldbox.schemas.splitting import split_array

_ANY_COMMAND: Any = Union[tuple(ALL_COMMANDS.values())]  # noqa: UP007
_decode_one = msgspec.json.Decoder(_ANY_COMMAND).decode
_decode_one_or_many = msgspec.json.Decoder(_ANY_COMMAND | list[_ANY_COMMAND]).decode
_PARSE_ERRORS: Final = (msgspec.DecodeError, UnicodeError, RecursionError)

encode: Final = msgspec.json.Encoder().encode


class Unreadable(NamedTuple):
    """Bytes that are no command, with the reason, and their `key` and `id` where those show."""

    data: bytes
    error: Rejected
    key: str | None = None
    id: str | None = None


def decode_record(data: bytes | None) -> Sequence[Command | Unreadable]:
    """The commands in a record of the log, the engine's own included. It never raises."""
    if not data:
        return [Unreadable(b"", Rejected("bad_request", "the record has no value"))]
    if len(data) <= limits.command_bytes_max:
        try:
            found = _decode_one_or_many(data)
            commands: list[Command] = found if type(found) is list else [found]
            for command in commands:
                _check_values(command)
            return commands
        except (*_PARSE_ERRORS, Rejected):
            pass  # the slower way below finds which item is at fault, and why
    data = data.removeprefix(b"\xef\xbb\xbf")
    items = split_array(data)
    return [decode_item(data)] if items is None else [decode_item(item) for _, item in items]


def decode_item(data: bytes) -> Command | Unreadable:
    """One command from its JSON, the engine's own included."""
    try:
        command: Command = _decode_one(data)
        _check_values(command)
        if not isinstance(command, Internal):  # these wrap users' commands, so may be larger
            _check_size(data)
    except Rejected as error:
        return _unreadable(data, error)
    except _PARSE_ERRORS as error:
        return _unreadable(data, _explain(data, error))
    return command


def decode_request(data: bytes | None) -> Sequence[Command | Unreadable]:
    """The commands in JSON from a caller, who may not send the engine's own."""
    return [
        _unreadable(encode(item), _unknown_op(op_of(type(item))))
        if isinstance(item, Internal)
        else item
        for item in decode_record(data)
    ]


def to_command(source: Command | Mapping[str, Any]) -> Command:
    """Check a command built in Python, as a class or a dict. Raises `Rejected`."""
    fields = msgspec.structs.asdict(source) if isinstance(source, Command) else source
    for value in fields.values():
        values.check(value)  # before encoding, which would write NaN as null
    try:
        (command,) = decode_request(encode(source))
    except UnicodeError:
        raise Rejected("bad_request", "a string holds a lone surrogate, which is no text") from None
    if isinstance(command, Unreadable):
        raise command.error
    return command


def pack(commands: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Group encoded commands, in order, so that each group fits one record."""
    group: list[bytes] = []
    size = 1
    for command in commands:
        if group and size + len(command) >= limits.command_bytes_max:
            yield group
            group, size = [], 1
        group.append(command)
        size += len(command) + 1
    if group:
        yield group


def join(group: Sequence[bytes]) -> bytes:
    """The record for a group from `pack`."""
    return group[0] if len(group) == 1 else b"[%b]" % b",".join(group)


def _open_fields(cls: type[Command]) -> tuple[str, ...]:
    """The fields whose type does not already rule out what `values.check` refuses."""

    def is_closed(kind: inspect.Type) -> bool:
        if isinstance(kind, inspect.Metadata):
            return is_closed(kind.type)
        if isinstance(kind, inspect.UnionType):
            return all(map(is_closed, kind.types))
        if isinstance(kind, inspect.IntType):
            return kind.ge is not None and kind.le is not None
        return isinstance(kind, inspect.StrType | inspect.NoneType | inspect.LiteralType)

    info = inspect.type_info(cls)
    assert isinstance(info, inspect.StructType)
    return tuple(field.name for field in info.fields if not is_closed(field.type))


_OPEN_FIELDS: Final = {cls: _open_fields(cls) for cls in ALL_COMMANDS.values()}


def _check_values(command: Command) -> None:
    for name in _OPEN_FIELDS[type(command)]:
        value = getattr(command, name)
        if type(value) is not str:
            values.check(value)


def _check_size(data: bytes) -> None:
    if len(data) > limits.command_bytes_max:
        raise Rejected(
            "too_large",
            f"the command is {len(data):,} bytes, and the limit is {limits.command_bytes_max:,}",
        )


class _Label(msgspec.Struct):
    op: Any = None
    key: Key | None = None
    id: Id | None = None


def _label(data: bytes) -> _Label:
    try:
        return msgspec.json.decode(data, type=_Label)
    except _PARSE_ERRORS:
        return _Label()


def _unreadable(data: bytes, error: Rejected) -> Unreadable:
    label = _label(data)
    return Unreadable(data, error, label.key, label.id)


def _explain(data: bytes, error: Exception) -> Rejected:
    """Turn a parser's complaint into the likely cause."""
    text = str(error)
    if isinstance(error, RecursionError):
        return Rejected("too_deep", values.TOO_DEEP)
    if not isinstance(error, msgspec.ValidationError):
        return Rejected("bad_request", _explain_syntax(data, text))
    if text.startswith("Invalid value") and text.endswith("`$.op`"):
        return _unknown_op(text.removeprefix("Invalid value ").rpartition(" - ")[0].strip("'"))
    cls = COMMANDS.get(str(_label(data).op))
    if cls and (stray := re.fullmatch("Object contains unknown field `(.*)`", text, re.DOTALL)):
        hint = _hint(stray[1], cls.__struct_encode_fields__)
        return Rejected("bad_request", f"{op_of(cls)} has no field `{stray[1]}`{hint}")
    if "got `float`" in text and text.endswith("`$.at`"):
        text += "; times are whole milliseconds, and this one looks like seconds"
    if text.startswith("Expected `object`") and " - at " not in text:
        text += "; a command is a JSON object with `op` and `key`"
    return Rejected("bad_request", text)


def _explain_syntax(data: bytes, complaint: str) -> str:
    if re.search(rb"[:,\[]\s*(NaN|-?Infinity)\b", data):
        return "JSON has no NaN or Infinity; send null or text instead"
    if re.search(rb"\\u[dD][89a-fA-F]", data) and re.search(
        "surrogate|truncated|escape", complaint
    ):
        return "a string holds a lone surrogate, which is no text"
    if not data.lstrip().startswith((b"{", b"[")):
        return "not a JSON command, nor Avro with a header that names its schema"
    return complaint


def _unknown_op(op: str) -> Rejected:
    if op in ALL_COMMANDS:
        return Rejected("unknown_op", f"`{op}` is one of the engine's own commands")
    return Rejected("unknown_op", f"there is no op `{op[:100]}`{_hint(op, COMMANDS)}")


def _hint(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word[:100], list(known), n=1)
    return f"; did you mean `{close[0]}`?" if close else ""
