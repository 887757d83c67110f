"""Where the brokers are, how to log in, and what this store's topics are called."""

import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from foldbox.schemas.errors import StoreError

Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]


@dataclass(frozen=True, kw_only=True)
class Security:
    """TLS is on if `tls` is set or any file is given; SASL is on if there is a `username`."""

    tls: bool = False
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    mechanism: Mechanism = "SCRAM-SHA-512"
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    def ssl_context(self) -> ssl.SSLContext | None:
        if not (self.tls or self.ca_file or self.cert_file):
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file)
        except OSError as error:
            raise StoreError(f"the TLS files for Kafka cannot be loaded: {error}") from error
        return context


@dataclass(frozen=True)
class Cluster:
    """One store on a Kafka cluster. `brokers` is `host:port`, or several with commas between."""

    brokers: str
    namespace: str = "foldbox"
    security: Security = field(default_factory=Security)
    topic_format: Literal["json", "avro"] = "json"
    """How rows and results are written. Both are always read."""
    registry: str | None = field(default=None, repr=False)
    """The URL of a schema registry, for commands in the Confluent framing."""

    def __post_init__(self) -> None:
        if not isinstance(self.brokers, str):
            raise TypeError(f"brokers are text, with commas between them, not {self.brokers!r}")
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", self.namespace):
            raise StoreError(
                f"the namespace {self.namespace!r} cannot begin a topic's name; "
                "use up to 200 letters, digits, dots, dashes and underscores"
            )

    @property
    def hosts(self) -> list[str]:
        return [host.strip() for host in self.brokers.split(",") if host.strip()]

    def topic(self, name: str) -> str:
        return f"{self.namespace}.{name}"

    def client_options(self) -> dict[str, Any]:
        """The keyword arguments that every aiokafka client takes."""
        security, context = self.security, self.security.ssl_context()
        protocol = "SSL" if context else "PLAINTEXT"
        options: dict[str, Any] = {"bootstrap_servers": self.hosts, "ssl_context": context}
        if security.username is None:
            return options | {"security_protocol": protocol}
        return options | {
            "security_protocol": f"SASL_{protocol}",
            "sasl_mechanism": security.mechanism,
            "sasl_plain_username": security.username,
            "sasl_plain_password": security.password or "",
        }
