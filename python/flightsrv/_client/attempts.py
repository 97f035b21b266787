"""Repeats a call on each replica in turn, and says what it is waiting for."""

import math
import re
import threading
import time
from collections.abc import Generator, Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from .._errors import DeniedError, DiskFullError, Error, NotFoundError, UnavailableError, log
from . import calls, embedded, grpc, planning

if TYPE_CHECKING:
    from .server import Server

_START_SECONDS = 30.0  # until a server has planned a read, its address may be wrong
_OUTAGE_SECONDS = 1800.0
_MAX_SILENCE = 30.0
_MAX_PAUSE = 1.0
_REMIND_SECONDS = 60.0
_AVOID_SECONDS = 60.0  # a replica that has failed is tried last for this long
_UNTRUSTED = re.compile(r"(?i)certificate.verify.failed|verification.*failed")  # gRPC reports this only as text

# What is awaited, by the reason of a server that does answer.
_OUTAGES = {"store_outage": "the store behind", "disk_full": "room on the disk of"}

# These are retried on the other replicas. The last two may come from only one replica, which has stale tokens or
# another cache. They are raised once every replica has been tried.
RETRIABLE = (UnavailableError, DeniedError, NotFoundError)

# A background thread sets this, so that the waits of all its calls end when it is told to stop.
stop_event: ContextVar[threading.Event | None] = ContextVar("stop_event", default=None)

_failed_at: dict[str, float] = {}  # by URI
_in_use: set[str] = set()  # the URIs and caches that this process reads from


def start_timeout(server: "Server") -> float:
    return _START_SECONDS if server.timeout is None else server.timeout


class Attempts:
    """Makes the attempts at one call: on each replica in turn, round after round, until the time is up."""

    def __init__(self, server: "Server", stop: threading.Event | None = None) -> None:
        self._server, self._stop = server, stop or stop_event.get() or threading.Event()
        self._round, self._rounds = self._ranked(), 0
        self._since: float | None = None  # of the first failure
        self._deadline = math.inf
        self._refused: Error | None = None
        self._outage: Error | None = None  # of this round; it says more than another replica's silence
        self._logged: tuple[str, float] | None = None  # what was awaited, and when that was logged
        self.silence = min(start_timeout(server) / 2, _MAX_SILENCE)  # after which a server counts as gone
        names = server.uris or (server.cache,)
        if server.has_begun:
            _in_use.update(names)
        self._has_begun = not _in_use.isdisjoint(names)
        self._timeout = _OUTAGE_SECONDS if server.timeout is None and self._has_begun else start_timeout(server)

    def _ranked(self) -> list[str]:
        """Puts replicas that failed recently last, the latest at the end. "" is the embedded server."""
        long_ago = time.monotonic() - _AVOID_SECONDS
        return sorted(self._server.uris, key=lambda uri: max(_failed_at.get(uri, long_ago), long_ago)) or [""]

    def run(self, call: calls.Call, *args: Any, inputs: Iterable[pa.RecordBatch] = ()) -> Generator[Any, None, None]:
        server, uri, credentials = self._server, self._round[0], self._server.credentials
        if not uri:
            uri = embedded.ensure(server.cache, server.variables(), may_wait=self._has_begun)
        results = grpc.run(uri, credentials if server.uris else None, self.silence, call, *args, inputs=inputs)
        yield from planning.wait_for(results, uri if server.uris else str(server)) if call is calls.plan else results
        if call is not calls.stream:  # that may have ended early, so its reader counts the batches
            self.note_progress()

    def note_progress(self) -> None:
        """Restarts the timeout, since the call has made progress."""
        if self._since is not None:
            if self._logged:
                waited = time.monotonic() - self._since
                log.warning("flightsrv: going on, after waiting %.0f s for %s", waited, self._logged[0])
            self._since = self._refused = self._outage = self._logged = None

    def wait(self, error: Error, *, queue: bool = False) -> None:
        """Returns when it is time to try again. With `queue`, time does not run out while a server is busy."""
        server, uri, now = self._server, self._round[0], time.monotonic()
        is_busy = error.reason == "busy"
        if not isinstance(error, UnavailableError):
            self._refused = self._refused or error
        else:
            if len(server.uris) > 1 and not is_busy and now - _failed_at.get(uri, -math.inf) > _AVOID_SECONDS:
                state = "cannot serve" if error.reason in _OUTAGES else "does not answer"
                log.warning("flightsrv: %s %s (%s); trying another replica", uri, state, error)
            _failed_at[uri] = now
            self._outage = error if error.reason in _OUTAGES else self._outage
        if self._since is None:
            self._since, self._deadline, self._round, self._rounds = now, now + self._timeout, self._ranked(), 0
        if queue and is_busy:
            self._deadline = now + self._timeout + _MAX_PAUSE
        self._round = [other for other in self._round if other != uri]
        if not self._round:
            if self._refused:
                raise self._refused from None
            cause, self._outage = self._outage or error, None
            self._round, self._rounds = self._ranked(), self._rounds + 1
            if self._rounds > 1:
                self._pause(cause, self._deadline - now)

    @property
    def _who(self) -> str:
        uris = self._server.uris
        return f"each of {', '.join(sorted(uris))}" if len(uris) > 1 else str(self._server)

    def _pause(self, cause: Error, left: float) -> None:
        if cause.reason is None and _UNTRUSTED.search(str(cause)):  # waiting will not fix it
            raise DeniedError(
                f"the certificate of {self._who} is not trusted ({cause}); check that it is for that host, "
                "and give its authority as tls=flightsrv.TLS(ca=…) or in FLIGHTSRV_TLS_CA"
            ) from None
        if left > 0:
            self._log(cause, left)
        if left <= 0 or self._stop.wait(min(0.02 * 2 ** min(self._rounds, 6), _MAX_PAUSE, left)):
            raise self._last_error(cause) from None

    def _awaited(self, cause: Error) -> str:
        return f"{_OUTAGES.get(cause.reason or '', '')} {self._who}".lstrip()

    def _log(self, cause: Error, left: float) -> None:
        awaited, now = self._awaited(cause), time.monotonic()
        if self._logged and self._logged[0] == awaited and now - self._logged[1] < _REMIND_SECONDS:
            return
        self._logged = awaited, now
        if cause.reason in _OUTAGES:
            log.warning("flightsrv: waiting up to %.0f s for %s: %s", left, awaited, cause)
        else:
            state = "is busy" if cause.reason == "busy" else "does not answer"
            log.warning("flightsrv: %s %s; trying for up to %.0f s", awaited, state, left)

    def _last_error(self, cause: Error) -> Error:
        seconds = f"{self._timeout:g} s"
        if cause.reason in _OUTAGES:
            problem = f"gave up after waiting {seconds} for {self._awaited(cause)}: {cause}; "
        elif cause.reason == "busy":
            problem = f"{self._who} has been busy for {seconds} ({cause}); "
        else:
            problem = f"{self._who} has not answered for {seconds} ({cause}); {_remedy(self._server, str(cause))}"
        kind = DiskFullError if cause.reason == "disk_full" else UnavailableError
        error = kind(f"{problem}or give a longer reconnect_timeout=")
        error.reason = cause.reason or "unavailable"
        return error


def _remedy(server: "Server", cause: str) -> str:
    if not server.uris or "refused" in cause or server.has_begun:
        return "check that it is running, "
    if server.uris[0].startswith("grpc+tls:"):
        return "check that it is running with TLS, and whether it asks for a client's certificate (tls=), "
    return "check that it is running, and write grpc+tls:// if it uses TLS, "
