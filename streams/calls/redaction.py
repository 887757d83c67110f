"""Taking secrets out of whatever comes back, in the spellings that an echo may have."""

import base64
import json
import re
from collections.abc import Mapping
from html.entities import codepoint2name
from typing import Final
from urllib.parse import unquote

from foldbox.schemas.values import Json

_TELLING_CHARS_MIN: Final = 6  # fewer would turn up by chance
_URL: Final = re.compile(r"\w+://(?:[^/:@]*:(?P<password>[^/]*)@)?[^/?]*(?P<rest>.*)")
_ANY_ESCAPE: Final = (
    r"(?i:\\(?:u[0-9a-f]{4}|x[0-9a-f]{2}|[nrt])|%(?:25)*[0-9a-f]{2}|&(?:amp;)*#?\w+;)"
)


class Redactor:
    def __init__(self, secrets: Mapping[str, str]) -> None:
        names = sorted(secrets, key=lambda name: -len(secrets[name]))  # one may hold another
        forms = ("|".join(map(_spellings, _parts(secrets[name]))) for name in names)
        groups = (f"(?P<{name}>{form})" for name, form in zip(names, forms, strict=True))
        self._pattern = re.compile("|".join(groups)) if secrets else None

    def text(self, text: str) -> str:
        if self._pattern is None:
            return text
        return self._pattern.sub(lambda found: f"[secret {found.lastgroup}]", text)

    def value(self, value: Json) -> Json:
        if self._pattern is None or value is None or isinstance(value, bool):
            return value
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        if isinstance(value, dict):
            return {self.text(name): self.value(item) for name, item in value.items()}
        cleaned = self.text(text := str(value))
        return value if cleaned == text else cleaned


def _parts(secret: str) -> list[str]:
    """The whole, and what a server would pick out of a URL or of `Bearer TOKEN`."""
    if not (url := _URL.fullmatch(secret)):
        return [secret, *re.findall(r"(?<= )\S{12,}$", secret)]
    if url["password"]:
        return [secret, url["password"], unquote(url["password"])]
    pieces = re.findall(r"[\w%.~-]{12,}", url["rest"], re.ASCII)
    return [secret, *([url["rest"]] if len(url["rest"]) > _TELLING_CHARS_MIN else []), *pieces]


def _spellings(secret: str) -> str:
    return "|".join(
        ["".join(map(_character, secret)), *_mangled(secret), *_in_base64(secret.encode())]
    )


def _mangled(secret: str) -> list[str]:
    """Its letters and digits, however often the rest was escaped, as in JSON inside JSON."""
    pieces = re.findall("[A-Za-z0-9]+|[^A-Za-z0-9]+", secret)
    words = [place for place, piece in enumerate(pieces) if piece.isascii() and piece.isalnum()]
    if sum(len(pieces[place]) for place in words) < _TELLING_CHARS_MIN:
        return []
    inner = pieces[words[0] : words[-1] + 1]
    inner[1::2] = [f"(?:{_ANY_ESCAPE}|[^A-Za-z0-9]){{1,{16 * len(gap)}}}" for gap in inner[1::2]]
    return ["".join(inner)]


def _character(character: str) -> str:
    """As it is, or escaped for a URL, a form, JSON, Python or HTML."""
    if character.isascii() and character.isalnum():
        return character
    code, data = ord(character), character.encode()
    escapes = [
        "".join(f"%{byte:02x}" for byte in data),
        re.escape(json.dumps(character)[1:-1]),
        re.escape(repr(data)[2:-1]),
        rf"\\u{code:04x}",
        rf"\\{re.escape(character)}",
        f"&(?:#0*{code}|#x0*{code:x}|{codepoint2name.get(code, 'apos')});",
        r"\+" if character == " " else re.escape(character),
    ]
    return f"(?:{re.escape(character)}|(?i:{'|'.join(_distinct(escapes, character))}))"


def _distinct(escapes: list[str], character: str) -> list[str]:
    """Two ways to match the same text would make a near miss take exponential time."""
    return [each for each in dict.fromkeys(escapes) if each != re.escape(character)]


def _in_base64(secret: bytes) -> list[str]:
    """The characters that the secret alone decides, wherever it lies in what was encoded."""
    patterns = []
    for lead in range(3):
        encoded = base64.b64encode(bytes(lead) + secret).decode()
        own = encoded[(8 * lead + 5) // 6 : 8 * (lead + len(secret)) // 6]
        if len(own) >= _TELLING_CHARS_MIN:
            patterns.append(own.replace("+", "[-+]").replace("/", r"(?:\\?/|_)"))
    return patterns
