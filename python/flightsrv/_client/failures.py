"""Turns a server's failure, which arrives as data, into an exception that names our keywords."""

import json
import re
from typing import Any

import pyarrow as pa
import pyarrow.flight as flight

from .._errors import DeniedError, DiskFullError, Error, InputError, NotFoundError, UnavailableError

HEADER = (b"flightsrv-json-errors", b"true")

_BY_CODE: dict[str, type[Error]] = {
    **dict.fromkeys(["Unauthenticated", "PermissionDenied"], DeniedError),
    **dict.fromkeys(["InvalidArgument", "ResourceExhausted", "FailedPrecondition"], InputError),
    "NotFound": NotFoundError,
}
_BY_EXCEPTION: list[tuple[Any, type[Error]]] = [
    ((flight.FlightUnavailableError, flight.FlightCancelledError, flight.FlightTimedOutError), UnavailableError),
    ((flight.FlightUnauthenticatedError, flight.FlightUnauthorizedError), DeniedError),
    (pa.ArrowKeyError, NotFoundError),
    (pa.ArrowInvalid, InputError),
]
# gRPC calls these internal or unknown errors. They come from a link that is cut, or a proxy that has lost its server.
_BROKEN = re.compile("RST_STREAM|Stream removed|Socket closed|http2 header with status: (404|5..)")
_PYARROW_NOISE = re.compile(r"^.*? with message: |\. (gRPC client debug context|Client context|Detail): .*", re.DOTALL)

_TLS_OPTIONS = {"tls_ca": "tls=flightsrv.TLS(ca=…)", "client_cert": "tls=flightsrv.TLS(cert=…, key=…)"}
_NO_KEYWORD = {"dataset", "rows", "row_groups", "gather_order", "equal_epochs", "upload"}


def of_call(error: pa.ArrowException) -> Error:
    """Finds the server's JSON in pyarrow's message. If there is none, gRPC itself has failed."""
    message = str(error)
    try:
        return from_json(json.JSONDecoder().raw_decode(message, message.index('{"code":'))[0])
    except ValueError:
        kind = next((ours for theirs, ours in _BY_EXCEPTION if isinstance(error, theirs)), Error)
        kind = UnavailableError if _BROKEN.search(message) else kind
        return kind(_PYARROW_NOISE.sub("", message))


def from_json(failure: dict[str, Any]) -> Error:
    reason, option, message = failure.get("reason"), failure.get("option"), spell(failure["text"])
    if failure["retry"]:
        error: Error = UnavailableError(f"the server is busy: {message}" if reason == "busy" else message)
    else:
        error = (DiskFullError if reason == "disk_full" else _BY_CODE.get(failure["code"], Error))(message)
    error.reason, error.option = reason, option
    error._table = next((span["table"] for span in failure["text"] if "table" in span), None)
    return error


def spell(text: list[dict[str, Any]]) -> str:
    """Returns a message with its options as keyword arguments."""
    return "".join(map(_spell_span, text))


def _spell_span(span: dict[str, Any]) -> str:
    option = span.get("option", "")
    if "action" in span:
        return f"flightsrv {span['action']}"
    if option in _TLS_OPTIONS:
        return _TLS_OPTIONS[option]
    if not option.isidentifier() or option in _NO_KEYWORD:
        return str(span["text"])
    return f"{option}={span['value']!r}" if "value" in span else f"{option}="
