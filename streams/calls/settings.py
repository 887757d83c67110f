"""What the operator lets machines call. None of it decides a verdict, so workers may differ."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Final, Self

from foldbox.schemas.calls import SECRET_NAME
from foldbox.schemas.errors import StoreError

CONCURRENCY: Final = 32
ACTION: Final = "action:"


@dataclass(frozen=True)
class Secret:
    """A value that may be sent `to` one destination: a URL, or `action:NAME`."""

    value: str = field(repr=False)
    _: KW_ONLY
    to: str


@dataclass(frozen=True, kw_only=True)
class Calls:
    """The settings for outside calls. Raises `StoreError` for one that cannot be meant."""

    allow: Sequence[str] = ()
    """The destinations that may be called."""
    secrets: Mapping[str, Secret] = field(default_factory=dict)
    concurrency: int = CONCURRENCY
    """Attempts at once, for each destination and partition. With 0, calls stay pending."""

    def __post_init__(self) -> None:
        if isinstance(self.allow, str):
            raise StoreError("`allow` takes a list of destinations")
        for place, destination in enumerate(self.allow, 1):
            _check_destination(destination, f"allowed destination number {place}")
        for name, secret in self.secrets.items():
            _check_secret(name, secret)
        if self.concurrency < 0:
            raise StoreError("the concurrency of calls cannot be below 0")

    @classmethod
    def from_environment(
        cls, allow: Iterable[str] = (), secrets: Iterable[str] = (), concurrency: int | None = None
    ) -> Self:
        """The settings in `FOLDBOX_*` variables. An argument, written like one, replaces it."""
        if concurrency is None:
            text = os.environ.get("FOLDBOX_CALL_CONCURRENCY", "").strip() or str(CONCURRENCY)
            if not text.isdecimal():
                raise StoreError(f"FOLDBOX_CALL_CONCURRENCY must be a whole number, not {text!r}")
            concurrency = int(text)
        return cls(
            allow=_items(allow, "FOLDBOX_ALLOW"),
            secrets=_read_secrets(_items(secrets, "FOLDBOX_SECRET")),
            concurrency=concurrency,
        )


def _items(given: Iterable[str], variable: str) -> list[str]:
    return (" ".join(given) or os.environ.get(variable, "")).replace(",", " ").split()


def _read_secrets(ties: list[str]) -> dict[str, Secret]:
    """Values never come from arguments, which every user of the machine can see."""
    secrets: dict[str, Secret] = {}
    for tie in ties:
        name, _, destination = tie.partition("=")
        if not (re.fullmatch(SECRET_NAME, name) and ":" in destination):
            raise StoreError(
                "a secret is given as NAME=DESTINATION, such as PAYMENTS=https://pay.example.com, "
                "with its value in the variable FOLDBOX_SECRET_PAYMENTS"
            )
        if name in secrets:
            raise StoreError(f"the secret {name} is given twice, and can have one destination")
        if not (value := os.environ.get(f"FOLDBOX_SECRET_{name}", "").strip("\r\n")):
            raise StoreError(f"the secret {name} has no value: set FOLDBOX_SECRET_{name}")
        secrets[name] = Secret(value, to=destination)
    return secrets


def _check_secret(name: str, secret: object) -> None:
    if not re.fullmatch(SECRET_NAME, name):
        raise StoreError("a secret's name is up to 64 letters, digits and _, with no digit first")
    if not (isinstance(secret, Secret) and isinstance(secret.value, str) and secret.value):
        raise StoreError(f"the secret {name} must be a Secret(value, to=...) with some text")
    if re.search("[\ud800-\udfff]", secret.value):
        raise StoreError(f"the value of the secret {name} is not UTF-8 text")
    if not re.fullmatch(rf"{ACTION}\w+", secret.to):
        _check_destination(secret.to, f"the destination of the secret {name}")
    if "*" in secret.to:
        raise StoreError(f"the secret {name} must be tied to one host, with no *")


def _check_destination(text: str, what: str) -> None:
    """A mistyped one may hold a password, so it is not quoted."""
    from foldbox.streams.calls.destinations import Destination

    try:
        Destination.parse(text)
    except ValueError as error:
        raise StoreError(f"{what} is not valid: {error}") from None
