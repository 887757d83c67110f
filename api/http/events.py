"""Server-sent events, as this server writes them: a name, one line of JSON, and perhaps an id."""

from typing import Final, NamedTuple

from foldbox.schemas.codec import encode

CONTENT_TYPE: Final = "text/event-stream"


class Event(NamedTuple):
    name: str
    data: bytes


def write(name: str, value: object, id: str | None = None) -> bytes:
    data = encode(value).translate(None, b"\r\n")  # in JSON these can only be spacing
    head = f"event: {name}\n" if id is None else f"event: {name}\nid: {id}\n"
    return b"%bdata: %b\n\n" % (head.encode(), data)


class Parser:
    def __init__(self) -> None:
        self._rest = b""

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that `chunk` completes."""
        *blocks, self._rest = (self._rest + chunk).split(b"\n\n")
        fields = (dict(line.partition(b": ")[::2] for line in each.split(b"\n")) for each in blocks)
        return [Event(each[b"event"].decode(), each[b"data"]) for each in fields if b"data" in each]
