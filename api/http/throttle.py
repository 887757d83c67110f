"""Keeps a library from flooding the log, as aiokafka does for as long as a broker is down."""

import logging
from typing import Final

PAUSE_SECONDS: Final = 5.0


class Throttle(logging.Filter):
    """Lets each statement in `libraries` log once in a while, and counts what it held back."""

    def __init__(self, *libraries: str) -> None:
        super().__init__()
        self._libraries = libraries
        self._shown: dict[tuple[str, int], tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name.partition(".")[0] not in self._libraries:
            return True
        kind = record.pathname, record.lineno
        shown_at, held = self._shown.get(kind, (0.0, 0))
        if 0 <= record.created - shown_at < PAUSE_SECONDS:
            self._shown[kind] = shown_at, held + 1
            return False
        self._shown[kind] = record.created, 0
        if held:
            record.msg = f"{record.msg} (and {held:,} more like it since the last)"
        return True
