"""The export file: JSON Lines, with a header, each partition's rows, and a seal.

    {"foldbox":"export","format":1,"time":1767225600000,"partitions":2,"missing":[]}
    {"partition":0}
    ["scart-7 0 element ~tea",{"element":"tea", ...}]
    {"rows":1,"sha256":"..."}

The digest covers every line before the seal, without the white space around it. So a file whose
line endings have been changed on its way is still good, and any other change is caught.
"""

import hashlib
from collections.abc import Callable, Iterator
from typing import IO, Final, Literal

import msgspec
from msgspec import Raw, Struct

from foldbox.schemas import limits
from foldbox.schemas.codec import encode
from foldbox.schemas.errors import FoldboxError
from foldbox.schemas.system import FORMAT

_LINE_BYTES_MAX: Final = 8 * limits.record_bytes_max  # an address may grow sixfold by escapes
_REPORT_BYTES: Final = 1 << 20
_PARSE_ERRORS: Final = (msgspec.DecodeError, UnicodeError, RecursionError)


class BadExport(FoldboxError):
    """The file is not a whole export that this release can read. Nothing was written."""


class Stamp(Struct):
    foldbox: Literal["export"]
    format: int


class Header(Stamp):
    time: int
    partitions: int
    missing: list[str]


class Section(Struct, forbid_unknown_fields=True):
    partition: int


class Seal(Struct, forbid_unknown_fields=True):
    rows: int
    sha256: str


_decode_row = msgspec.json.Decoder(tuple[str, Raw]).decode


class Writer:
    def __init__(self, file: IO[bytes], header: Header) -> None:
        self._file, self._digest = file, hashlib.sha256()
        self.rows = 0
        self._write(encode(header) + b"\n")

    def begin(self, partition: int) -> None:
        self._write(encode(Section(partition)) + b"\n")

    def add(self, rows: dict[str, bytes]) -> None:
        # In JSON a bare line break can only be white space.
        lines = (encode((each, Raw(data))).replace(b"\n", b" ") for each, data in rows.items())
        self._write(b"\n".join(lines) + b"\n")
        self.rows += len(rows)

    def seal(self) -> None:
        self._file.write(encode(Seal(self.rows, self._digest.hexdigest())) + b"\n")

    def _write(self, lines: bytes) -> None:
        self._digest.update(lines)
        self._file.write(lines)


class Reader:
    """Nothing that it gives can be trusted until `rows` has run to its end."""

    def __init__(self, file: IO[bytes], advance: Callable[[int], None] = lambda _: None) -> None:
        self._digest = hashlib.sha256()
        self._lines = self._read_lines(file, advance)
        self.line = 0
        self.seal = Seal(0, "")
        self.header = self._read_header()

    def rows(self) -> Iterator[tuple[int, str, bytes]]:
        """Each row with its partition and its address."""
        partition, count, update = 0, 0, self._digest.update
        for line in self._lines:
            try:
                if line.startswith(b"["):
                    address, data = _decode_row(line)
                    count += 1
                    yield partition, address, bytes(data)
                elif line.startswith(b'{"partition"'):
                    partition = msgspec.json.decode(line, type=Section).partition
                else:
                    self.seal = msgspec.json.decode(line, type=Seal)
                    break
            except _PARSE_ERRORS:
                if next(self._lines, None) is not None:
                    raise BadExport(f"it is damaged at line {self.line - 1:,}") from None
            update(line + b"\n")
        self._check_seal(count)

    def _check_seal(self, count: int) -> None:
        if not self.seal.sha256:
            raise BadExport(f"it is cut short: it ends at line {self.line:,}, without its seal")
        if self.seal != Seal(count, self._digest.hexdigest()):
            raise BadExport("it has been damaged or edited: its lines do not match its checksum")
        if next(self._lines, None) is not None:
            raise BadExport(f"it goes on after its seal, at line {self.line:,}")

    def _read_header(self) -> Header:
        line = next(self._lines, b"").removeprefix(b"\xef\xbb\xbf")
        try:
            if (found := msgspec.json.decode(line, type=Stamp).format) > FORMAT:
                raise BadExport(
                    f"it has format {found}, and this release of Foldbox reads up to {FORMAT}; "
                    "upgrade Foldbox"
                )
            header = msgspec.json.decode(line, type=Header)
        except _PARSE_ERRORS:
            raise BadExport(
                "it does not begin as `foldbox export` writes it: uncompressed JSON Lines in "
                "UTF-8, with a header first. A file of commands goes to `foldbox apply`"
                if line
                else "it is empty"
            ) from None
        self._digest.update(line + b"\n")
        return header

    def _read_lines(self, file: IO[bytes], advance: Callable[[int], None]) -> Iterator[bytes]:
        unreported = 0
        while line := file.readline(_LINE_BYTES_MAX):
            self.line += 1
            if (unreported := unreported + len(line)) >= _REPORT_BYTES:
                advance(unreported)
                unreported = 0
            if line := line.strip():
                yield line
