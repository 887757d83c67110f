"""Exit codes, and turning a foreseen failure into one line instead of a traceback."""

import contextlib
import enum
import os
import sys
from collections.abc import Iterator
from typing import NoReturn

from foldbox.cli.kit.output import note
from foldbox.schemas.errors import FoldboxError, OutcomeUnknown, Rejected


class Exit(enum.IntEnum):
    REFUSED = 1
    """It ran, and a command or a check was turned down."""
    USAGE = 2
    """The arguments, or a file that they name, are at fault."""
    UNAVAILABLE = 3
    """The store could not be used."""
    UNKNOWN = 4
    """Some commands may or may not have been written."""
    INTERRUPTED = 130
    PIPE_CLOSED = 141


def fail(message: str, code: Exit = Exit.USAGE) -> NoReturn:
    note(f"error: {message}")
    raise SystemExit(int(code))


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    try:
        yield
    except Rejected as error:
        fail(str(error), Exit.REFUSED)
    except OutcomeUnknown as error:
        fail(str(error), Exit.UNKNOWN)
    except FoldboxError as error:
        fail(str(error), Exit.UNAVAILABLE)
    except KeyboardInterrupt:
        raise SystemExit(int(Exit.INTERRUPTED)) from None
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # exit flushes once more
        raise SystemExit(int(Exit.PIPE_CLOSED)) from None
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
