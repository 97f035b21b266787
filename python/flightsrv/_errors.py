"""What the package raises, warns of and logs."""

import difflib
import inspect
import logging
import re
import warnings
from collections.abc import Iterable
from errno import ENOSPC
from typing import Any

log = logging.getLogger("flightsrv")

FORKED = "this iteration began before a fork; start a new one in this process"

_FROM_WORKER = re.compile(r"Caught \w+ in .*\nOriginal Traceback")  # PyTorch's report of a worker's error


def printable(text: str) -> str:
    """Returns text as one line, with escapes for the characters that a terminal would act on."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


class Error(Exception):
    """Any failure that flightsrv reports.

    Attributes:
        reason: The class of the failure, if it is known, such as "disk_full" or "busy".
        option: The keyword that the server's message concerns, if any.
    """

    reason: str | None = None
    option: str | None = None
    _table: dict[str, Any] | None = None  # what the server says of a source that turned out to be a table

    def __str__(self) -> str:
        message = super().__str__()
        return "\n".join(map(printable, message.split("\n"))) if _FROM_WORKER.match(message) else printable(message)


class InputError(Error, ValueError):
    """A source, an option, a state or a transform's output cannot be used as it is."""


class MapError(InputError):
    """A map's function has raised an error, which is this one's `__cause__`.

    Attributes:
        row: The index of the row that it failed on, if one row alone makes it fail.
    """

    row: int | None = None


class NotFoundError(Error, LookupError):
    """There is no such dataset or source."""


class DeniedError(Error, PermissionError):
    """The server refuses the token or the source, or its own certificate is not trusted."""


class UnavailableError(Error, ConnectionError):
    """The server cannot be reached, stays busy, or cannot reach its store."""


class DiskFullError(Error, OSError):
    """The disk of the cache, or that of temporary files, has no room left."""

    errno = ENOSPC
    reason = "disk_full"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warns at the nearest line outside this package."""
    level, frame = 1, inspect.currentframe()
    while frame and str(frame.f_globals.get("__name__")).partition(".")[0] == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(printable(message), category, stacklevel=level)


def describe(error: BaseException) -> str:
    """Returns the type and the message of a user's error."""
    return f"{type(error).__name__}: {error}".removesuffix(": ").encode(errors="replace").decode()


def suggest(name: object, known: Iterable[str]) -> str:
    """Returns the end of a message about an unknown name."""
    known = list(known)
    if close := difflib.get_close_matches(str(name), known, n=1):
        return f"did you mean {close[0]!r}?"
    return f"there are {', '.join(map(repr, known[:30]))}{', …' * (len(known) > 30)}"
