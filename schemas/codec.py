"""Commands to bytes and back. Whatever passes here can be folded and stored exactly.

A record holds one command or several, as JSON or as framed Avro, and its first byte tells which.
Avro is turned into JSON before it is checked, so there is one set of checks and one of messages.
"""

import difflib
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Final, NamedTuple, Union

import msgspec
from msgspec import inspect

from foldbox.schemas import limits, values
from foldbox.schemas.base import Command, Id, Internal, Key, op_of
from foldbox.schemas.catalog import ALL_COMMANDS, COMMANDS
from foldbox.schemas.errors import Rejected
from foldbox.schemas.splitting import may_overflow, split_array

_ANY_COMMAND: Any = Union[tuple(ALL_COMMANDS.values())]  # noqa: UP007
_decode_one = msgspec.json.Decoder(_ANY_COMMAND).decode
_decode_one_or_many = msgspec.json.Decoder(_ANY_COMMAND | list[_ANY_COMMAND]).decode
_PARSE_ERRORS: Final = (msgspec.DecodeError, UnicodeError, RecursionError)
_AVRO_FIRST_BYTES: Final = (0x00, 0xC3)  # the Confluent framing, and single-object encoding

encode: Final = msgspec.json.Encoder().encode


class Unreadable(NamedTuple):
    """Bytes that are no command, with the reason, and their `key` and `id` where those show."""

    data: bytes
    error: Rejected
    key: str | None = None
    id: str | None = None


def no_registry(schema_id: int) -> str:
    raise Rejected(
        "unknown_schema",
        f"the record begins like Avro under the registry's schema {schema_id}, and no schema "
        "registry is set. If it is bare Avro, add the single-object header",
    )


def decode_record(
    data: bytes | None, look_up: Callable[[int], str] = no_registry
) -> Sequence[Command | Unreadable]:
    """The commands in a record of the log, the engine's own included. No input makes it raise.

    `look_up` gives a registry's schema by its id. It may reject the id; any other error that it
    raises is passed on.
    """
    if not data:
        return [Unreadable(b"", Rejected("bad_request", "the record has no value"))]
    if data[0] in _AVRO_FIRST_BYTES:
        return _decode_avro(data, look_up)
    if len(data) <= limits.command_bytes_max:
        try:
            found = _decode_one_or_many(data)
            commands: list[Command] = found if type(found) is list else [found]
            for command in commands:
                for name in _OPEN_FIELDS[type(command)]:  # `_check_values`, without the call
                    if type(value := getattr(command, name)) is not str:
                        values.check_parsed(value)
            return commands
        except (*_PARSE_ERRORS, Rejected):
            pass  # the slower way below finds which item is at fault, and why
    data = data.removeprefix(b"\xef\xbb\xbf")
    items = split_array(data)
    return [decode_item(data)] if items is None else [decode_item(item) for _, item in items]


def _decode_avro(data: bytes, look_up: Callable[[int], str]) -> list[Command | Unreadable]:
    commands = []
    for item in _avro_reader()(data, look_up):
        if isinstance(item, bytes):
            commands.append(decode_item(item))
        else:
            commands.append(_unreadable(item.label, item.error)._replace(data=item.data))
    if len(commands) == 1 and isinstance(commands[0], Unreadable):
        return [commands[0]._replace(data=data)]
    return commands


@functools.cache
def _avro_reader() -> Callable[..., Sequence[Any]]:
    from foldbox.schemas.avro import reading  # most programs never meet Avro, nor pay to load it

    return reading.commands


def decode_item(data: bytes) -> Command | Unreadable:
    """One command from its JSON, the engine's own included."""
    try:
        command: Command = _decode_one(data)
        _check_values(command)
        if len(data) > limits.command_bytes_max and not isinstance(command, Internal):
            raise _too_large(data)  # the engine's own wrap users' commands, so may be larger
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
    return checked(source)[0]


def checked(source: Command | Mapping[str, Any]) -> tuple[Command, bytes]:
    """What `to_command` gives, and its JSON."""
    if isinstance(source, Command):
        fields: Iterable[object] = msgspec.structs.astuple(source)
    elif type(source) is dict or isinstance(source, Mapping):
        fields = (source := dict(source)).values()
    else:
        cause = f"a command is a dict with `op` and `key`, not a {type(source).__name__}"
        raise Rejected("bad_request", cause)
    for value in fields:
        if value is not None and type(value) is not str:
            values.check(value)  # before encoding, which would write NaN as null
    try:
        data = encode(source)
    except UnicodeError:
        raise Rejected("bad_request", "a string holds a lone surrogate, which is no text") from None
    except TypeError as error:
        raise Rejected("bad_request", f"the command is not JSON: {error}") from None
    command = decode_item(data)
    if isinstance(command, Unreadable):
        raise command.error
    if isinstance(command, Internal):
        raise _unknown_op(op_of(type(command)))
    return command, data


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
            values.check_parsed(value)


def _too_large(data: bytes) -> Rejected:
    cause = f"the command is {len(data):,} bytes, and the limit is {limits.command_bytes_max:,}"
    return Rejected("too_large", cause)


class _Label(msgspec.Struct):
    op: Any = None
    key: Any = None
    id: Any = None


def _label(data: bytes) -> _Label:
    try:
        return msgspec.json.decode(data, type=_Label)
    except _PARSE_ERRORS:
        return _Label()


def _unreadable(data: bytes, error: Rejected) -> Unreadable:
    if may_overflow(data):
        return Unreadable(data, Rejected("too_deep", values.TOO_DEEP))
    label = _label(data)
    return Unreadable(data, error, _if_valid(label.key, Key), _if_valid(label.id, Id))


def _if_valid(value: object, kind: Any) -> str | None:
    try:
        return str(msgspec.convert(value, kind))
    except msgspec.ValidationError:
        return None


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
    if text == "Object missing required field `op`":
        text += ", such as `set.add`. In Avro, the record's name stands for it"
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
    if data.startswith(b"Obj\x01"):
        return "this is an Avro container file; send each command in single-object encoding"
    if not data.lstrip().startswith((b"{", b"[")):
        return (
            "not JSON in UTF-8, nor Avro with a header that names its schema; bare Avro is refused"
        )
    if "trailing characters" in complaint and re.search(rb"}\s*,?\s*{", data):
        return f"{complaint}; several commands go in one array"
    return complaint


def _unknown_op(op: str) -> Rejected:
    if op in ALL_COMMANDS:
        return Rejected("unknown_op", f"`{op}` is one of the engine's own commands")
    return Rejected("unknown_op", f"there is no op `{op[:100]}`{_hint(op, COMMANDS)}")


def _hint(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word[:100], list(known), n=1)
    return f"; did you mean `{close[0]}`?" if close else ""
