"""Turns the failures of a server and of the command into our errors, in the terms of our arguments."""

import json
import re
import shlex
from typing import Any

import pyarrow as pa
import pyarrow.flight as flight

from .._errors import DeniedError, Error, InputError, NotFoundError, UnavailableError

BUSY = "the server is busy:"  # it starts a refusal that may pass

_KINDS: list[tuple[Any, type[Error]]] = [
    ((flight.FlightUnavailableError, flight.FlightCancelledError, flight.FlightTimedOutError), UnavailableError),
    ((flight.FlightUnauthenticatedError, flight.FlightUnauthorizedError), DeniedError),
    (pa.ArrowKeyError, NotFoundError),
    (pa.ArrowInvalid, InputError),
]
_CODES: dict[str, type[Error]] = {
    "Unavailable": UnavailableError,
    **dict.fromkeys(["Unauthenticated", "PermissionDenied"], DeniedError),
    "NotFound": NotFoundError,
    **dict.fromkeys(["InvalidArgument", "ResourceExhausted", "FailedPrecondition"], InputError),  # as pyarrow has them
}
_WRAPPING = re.compile(
    r"^.*?(Flight|gRPC) (returned .*?|RPC failed|cancelled call|prerequisite failed),? with message: "
    r"|\. (gRPC client debug context|Client context|Detail): .*",
    re.DOTALL,
)


def of_call(error: Exception) -> Error:
    """Returns one of our errors, with the server's words alone."""
    kind = next((ours for theirs, ours in _KINDS if isinstance(error, theirs)), Error)
    message = _WRAPPING.sub("", str(error))
    return UnavailableError(message) if message.startswith(BUSY) else kind(in_our_terms(message))


def of_command(printed: bytes, lines: list[str], status: int) -> Error:
    """Takes the stdout, the stderr and the exit status of `flightsrv warm --json`."""
    try:
        failure = json.loads(printed)
    except ValueError:
        return Error(f"flightsrv warm ended with status {status}: {' '.join(lines)[-2000:]}")
    message = in_our_terms(failure["error"])
    if message.endswith("check that it is running") or message.startswith(BUSY):
        return UnavailableError(f"{message}, or give a longer reconnect_timeout=")
    return (DeniedError if "x509: " in message else _CODES.get(failure["code"], Error))(message)


_SWITCHES = ("force", "keep-empty-rows", "per-file")  # on their own, they mean True
_FLAG = re.compile(
    r"(?<= )--(name|shape|dtype|compression|exclude|split|like|columns|type|stack|sparse|decode|resize|exif|query"
    r"|format|encoding|null|delimiter|quote|skip|skip-after-header|skip-footer|header|column-names|decimal|dates"
    rf"|{'|'.join(_SWITCHES)})(?![\w-])"
    r"(?:[ =]('[^']*'|\S+=[\w\[\]]+|(?:\d+|yes|no|true|false|none|double|backslash|dmy|mdy|csv|json)\b|[.,](?= |$)"
    r"|(?<=--delimiter )(?:space|tab)\b|(?<=--null )\S+|(?<=--split )[\w-]+))?(?!=)"
)
_NULLS = re.compile(r"--null ('[^']*'|[^\s']+)( --null ('[^']*'|[^\s']+))+(?!\S)")
_BOOLEANS = {"yes": True, "true": True, "no": False, "false": False}


def _as_argument(match: re.Match[str]) -> str:
    flag, value = match[1], (match[2] or "").strip("'")
    name = {"shape": "shapes", "type": "types"}.get(flag, flag).replace("-", "_")
    column, is_pair, setting = value.rpartition("=")
    if flag in ("type", "decode") and is_pair:
        return f"{name}={ {column: setting} }"
    if flag in (*_SWITCHES, "header", "exif", "split", "like") and value in _BOOLEANS:
        return f"{name}={_BOOLEANS[value]}"
    if flag in _SWITCHES:
        return f"{name}=True"
    return f"{name}={value if flag.startswith('skip') else value and repr(value)}"


def in_our_terms(message: str) -> str:
    """Names our arguments where a remedy names the command's flags."""
    message = _NULLS.sub(lambda flags: f"null={shlex.split(flags[0])[1::2]}", message)
    return _FLAG.sub(_as_argument, message).replace("declare ? where", "declare None where")
