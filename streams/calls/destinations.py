"""URLs as they are sent, and the operator's patterns that they are held against.

A URL is parsed once, and that same object is both checked and sent. No message here quotes one,
since it may hold a secret.
"""

import re
from dataclasses import dataclass
from typing import Final, Self
from urllib.parse import quote, urlsplit

from yarl import URL

from foldbox.streams.calls.attempts import CallFailed

PORTS: Final = {"http": 80, "https": 443, "amqp": 5672, "amqps": 5671}

_HOST: Final = re.compile(r"(\*\.)?[\w.-]+|[0-9a-f:.]+", re.ASCII)
_KEPT: Final = "%/:?@!$&'()*+,;=[]"
_CLIMBS: Final = re.compile(r"[/\\]\.\.([/\\;]|$)")


def parse_url(text: str) -> URL:
    """Escapes stay as they are written: decoding one could turn a value into structure."""
    try:
        url, parts = URL(text.strip()), urlsplit(text.strip())
        if url.scheme in PORTS and _HOST.fullmatch(url.raw_host or "") and url.explicit_port != 0:
            return URL.build(
                scheme=url.scheme,
                authority=url.raw_authority,
                path=quote(parts.path, _KEPT),
                query_string=quote(parts.query, _KEPT),
                encoded=True,
            )
    except ValueError:
        pass
    raise CallFailed("the URL is not valid: it needs http(s):// or amqp(s):// and then a host")


def origin_of(url: URL) -> str:
    port = "" if _port_of(url) == PORTS[url.scheme] else f":{url.port}"
    return f"{url.scheme}://{url.host_subcomponent}{port}"


@dataclass(frozen=True)
class Destination:
    """A scheme, a host or `*.domain`, a port, and the path that URLs must lie under."""

    scheme: str
    host: str
    port: int
    path: str

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            url = parse_url(text)
        except CallFailed:
            raise ValueError("write it like https://pay.example.com or amqp://mq:5672") from None
        if "@" in url.raw_authority or url.raw_query_string or "*" in url.raw_path:
            raise ValueError("it takes a host, a port and a path's start, and no login, ? or /*")
        return cls(url.scheme, url.raw_host or "", _port_of(url), url.raw_path.rstrip("/"))

    def covers(self, url: URL) -> bool:
        if not self.shares_origin(url):
            return False
        inside = f"{url.raw_path}/".startswith(f"{self.path}/")
        return not self.path or (inside and not _CLIMBS.search(url.path))

    def shares_origin(self, url: URL) -> bool:
        host = url.raw_host or ""
        named = host.endswith(self.host[1:]) if self.host[0] == "*" else host == self.host
        return named and (url.scheme, _port_of(url)) == (self.scheme, self.port)


def _port_of(url: URL) -> int:
    return url.explicit_port or PORTS[url.scheme]
