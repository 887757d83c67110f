"""Who may do what.

- With no tokens the server listens on loopback alone and trusts whoever reaches it. A browser on
  the same machine can reach it too, so a request that another site's page made is refused.
- With tokens, each has a name, rights and a key prefix. The name becomes its commands' `actor`.
- Workers share a secret, and only they may pass on an `actor`. Whoever holds all the tokens could
  work it out, so it is derived from them only if one of them has every right already.
"""

import functools
import hashlib
import ipaddress
import re
import secrets
import tomllib
from collections.abc import Collection, Iterator, Mapping
from enum import IntEnum
from pathlib import Path
from typing import Annotated, Any, Final, Literal, NamedTuple, TypeVar

import msgspec

from foldbox.backend import Watch
from foldbox.schemas import limits
from foldbox.schemas.base import Command, Query, op_of
from foldbox.schemas.catalog import COMMANDS
from foldbox.schemas.errors import Rejected, StoreError
from foldbox.schemas.keys import Atomic

QueryT = TypeVar("QueryT", bound=Query[Any] | Watch)


class Right(IntEnum):
    """Each includes those before it."""

    NONE = 0
    READ = 1
    WRITE = 2
    ADMIN = 3
    WORKER = 4


class Token(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    secret: str
    rights: Literal["read", "write", "admin"]
    prefix: Annotated[str, msgspec.Meta(max_length=limits.key_chars_max)] = ""

    def __repr__(self) -> str:
        return f"Token(rights={self.rights!r}, prefix={self.prefix!r})"


class Caller(NamedTuple):
    name: str | None
    right: Right
    prefix: str = ""

    def require(self, right: Right, purpose: str) -> None:
        if self.right >= right:
            return
        if self.right is Right.NONE:
            cause = "this needs the header `Authorization: Bearer <token>`, with a known token"
            raise Rejected("unauthorized", cause)
        raise Rejected(
            "forbidden",
            f"{purpose} takes {right.name.lower()} rights, and the token {self.name!r} has "
            f"{self.right.name.lower()}",
        )

    def require_every_key(self, purpose: str) -> None:
        if self.prefix:
            raise self._beyond_prefix(f"{purpose} concerns every key")

    @property
    def reads_every_key(self) -> bool:
        return self.right >= Right.READ and not self.prefix

    def check_command(self, command: Command) -> None:
        self._check_key(command.key)
        for cls in _classes_in(command):
            if cls.admin:
                self.require(Right.ADMIN, f"`{op_of(cls)}`")
            if cls.broadcasts:
                self.require_every_key(f"`{op_of(cls)}`")

    def narrow(self, query: QueryT) -> QueryT:
        """The query, cut down to the keys that this caller may see."""
        if isinstance(query, Query) and query.admin:
            self.require(Right.ADMIN, f"`{query.path}`")
        if not self.prefix:
            return query
        if (key := getattr(query, "key", None)) is not None:
            self._check_key(key)
            return query
        if (prefix := getattr(query, "prefix", None)) is None:
            raise self._beyond_prefix("this read concerns every key")
        if self.prefix.startswith(prefix):
            return msgspec.structs.replace(query, prefix=self.prefix)
        self._check_key(prefix)
        return query

    def _check_key(self, key: str) -> None:
        if not key.startswith(self.prefix):
            raise self._beyond_prefix(f"{key!r} is out of reach")

    def _beyond_prefix(self, cause: str) -> Rejected:
        limit = f"the token {self.name!r} is for keys that start with {self.prefix!r}"
        return Rejected("forbidden", f"{cause}: {limit}")


_STRANGER: Final = Caller(None, Right.NONE)
_TRUSTED: Final = Caller(None, Right.WORKER)


class Access:
    """`tokens` are by name. With `is_shared`, workers set up alike have one `worker_secret`."""

    def __init__(
        self, tokens: Mapping[str, Token] | None = None, worker_secret: str | None = None
    ) -> None:
        self._callers: dict[bytes, Caller] = {}
        for name, token in (tokens or {}).items():
            self._admit(token.secret, Caller(name, Right[token.rights.upper()], token.prefix))
        self.is_open = not self._callers
        if self.is_open and worker_secret:
            raise StoreError("a secret for workers protects nothing without --token or --tokens")
        self.worker_secret, self.is_shared = None, True
        if tokens:
            shared = worker_secret or _derived_secret(tokens.values())
            self.worker_secret, self.is_shared = shared or secrets.token_hex(), bool(shared)
            self._admit(self.worker_secret, _TRUSTED)

    def identify(self, headers: Mapping[str, str]) -> Caller:
        if self.is_open:
            _check_same_site(headers)
            return _TRUSTED
        scheme, _, secret = headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return _STRANGER
        # By digest, so that the time a look-up takes says nothing about any secret.
        return self._callers.get(_digest(secret.strip()), _STRANGER)

    def _admit(self, secret: str, caller: Caller) -> None:
        whose = "the workers' secret" if caller.name is None else f"the token {caller.name!r}"
        if not re.fullmatch("[!-~]+", secret):
            raise StoreError(f"{whose} must be ASCII letters, digits or signs, with no spaces")
        if len(caller.name or "") > limits.actor_chars_max:
            raise StoreError(f"a token's name is at most {limits.actor_chars_max} characters")
        if (other := self._callers.setdefault(_digest(secret), caller)) is not caller:
            raise StoreError(f"{whose} has the same secret as the token {other.name!r}")


def read_tokens(path: Path) -> dict[str, Token]:
    """A TOML file with one table for each token."""
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeError:
        raise StoreError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise StoreError(f"{path} cannot be read as a TOML file of tokens: {error}") from None
    if not tables:
        raise StoreError(f"{path} has no tokens; each is a [name] with a `secret` and `rights`")
    tokens = {}
    for name, table in tables.items():
        try:
            tokens[name] = msgspec.convert(table, Token)
        except msgspec.ValidationError as error:
            raise StoreError(
                f"{path}, [{name}]: {error}. A token is a [name] with a `secret`, `rights` "
                '("read", "write" or "admin") and perhaps a `prefix`.'
            ) from None
    return tokens


@functools.lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    """Whether a name or address, with or without a port, can only mean this machine."""
    name = host if host.count(":") > 1 and "[" not in host else re.sub(r":\d*$", "", host)
    try:
        return ipaddress.ip_address(name.strip("[]")).is_loopback
    except ValueError:
        return name.lower() == "localhost"


def _check_same_site(headers: Mapping[str, str]) -> None:
    host = headers.get("Host", "localhost")
    if not is_loopback(host):  # some site's name may have been pointed at this machine
        cause = f"without tokens this server answers only as localhost, not as {host!r}"
        raise Rejected("forbidden", cause)
    origin = headers.get("Origin")
    embedded = headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and (
        headers.get("Sec-Fetch-Dest") != "document"
    )
    if embedded or (origin is not None and origin.partition("://")[2] != host):
        raise Rejected("forbidden", "without tokens this server refuses pages from other sites")


def _classes_in(command: Command) -> Iterator[type[Command]]:
    yield type(command)
    pending: list[Any] = list(command.commands) if isinstance(command, Atomic) else []
    while pending:
        fields = pending.pop()
        if isinstance(fields, dict) and (cls := COMMANDS.get(str(fields.get("op")))):
            yield cls
            if cls is Atomic and isinstance(inner := fields.get("commands"), list):
                pending += inner


def _derived_secret(tokens: Collection[Token]) -> str | None:
    if not any(token.rights == "admin" and not token.prefix for token in tokens):
        return None
    return _digest(" ".join(["workers", *sorted(token.secret for token in tokens)])).hex()


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
