"""Makes Flight calls in a way that survives fork.

A child that is forked while gRPC's threads run hangs at its first call. gRPC shuts down soon
after its last client closes, so a connection lasts for one call, and a fork waits for the shutdown.
Where none comes, because a stream is open or the program has a client of its own, the child makes
its calls through a relay.
"""

import ctypes
import os
import re
import threading
import time
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.flight as flight

from .._errors import FORKED, Error, InputError
from . import failures, relay
from .calls import Call, Connection
from .credentials import Credentials

_THREAD_NAMES = ("event_engine", "lifeguard", "grpc", "timer_manager", "default-executo", "resolver-execut")
_LOOPBACK = re.compile(r"://(localhost|127(\.\d+){3}|\[::1]):")
_SHUTDOWN_SECONDS = 0.25  # it takes a few milliseconds


class _Process:
    """What this process knows of its gRPC."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.open: set[Connection] = set()
        # It never connects. It keeps gRPC up between calls, since new threads would each hoard memory.
        self.anchor: flight.FlightClient | None = None
        self.used = self.broken = self._child_broken = False

    def before_fork(self) -> None:
        self.lock.acquire()
        self._child_broken = self.broken or bool(self.open) or not self._shut_down()

    def after_fork_in_child(self) -> None:
        # Destroying these would hang, or write to the parent's sockets.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((self.open, self.anchor)))
        self.lock, self.open, self.broken = threading.RLock(), set(), self._child_broken

    def _shut_down(self) -> bool:
        was_up, self.anchor = self.anchor is not None, None
        if not os.path.isdir("/proc/self/task"):  # so there is no telling when it has
            return not self.used
        deadline = time.monotonic() + _SHUTDOWN_SECONDS * was_up
        while _has_grpc_threads():
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.002)
        return True


def _has_grpc_threads() -> bool:
    """Says yes if threads come or go meanwhile: gRPC's last ones start another to finish the shutdown."""
    threads = sorted(Path("/proc/self/task").iterdir())
    try:
        names = [(thread / "comm").read_text(errors="replace") for thread in threads]
    except OSError:
        return True
    return any(name.startswith(_THREAD_NAMES) for name in names) or threads != sorted(Path("/proc/self/task").iterdir())


_process = _Process()
os.register_at_fork(
    before=_process.before_fork,
    after_in_parent=lambda: _process.lock.release(),
    after_in_child=_process.after_fork_in_child,
)


def run(
    uri: str,
    credentials: Credentials | None,
    silence: float,
    call: Call,
    *args: Any,
    inputs: Iterable[pa.RecordBatch] = (),
) -> Generator[Any, None, None]:
    """Yields a call's results. It fails if the server answers no ping for `silence` seconds."""
    if _process.broken:
        yield from relay.run(run, (uri, credentials, silence, call, *args), inputs)
        return
    headers, tls = (credentials.headers(), credentials.for_pyarrow(uri)) if credentials else ([], {})
    with _process.lock:
        connection = Connection(_connect(uri, silence, tls), headers, iter(inputs))
        _process.open.add(connection)
        _process.used, _process.anchor = True, _process.anchor or _connect(uri, silence, tls)
    try:
        for result in call(connection, *args):
            yield result
            if connection not in _process.open:
                raise Error(FORKED)
    except pa.ArrowException as error:
        raise failures.of_call(error) from None
    finally:
        if connection in _process.open:
            while connection.streams:
                connection.streams.pop().cancel()
            connection.client.close()
            _process.open.remove(connection)


def _connect(uri: str, silence: float, tls: dict[str, Any]) -> flight.FlightClient:
    half = int(1000 * max(silence / 2, 1.5))  # a busy server may be slow to answer one
    waits = ["keepalive_time_ms", "keepalive_timeout_ms", "http2.ping_timeout_ms", "min_reconnect_backoff_ms"]
    options = [(f"grpc.{name}", half) for name in waits] + [("grpc.http2.max_pings_without_data", 0)]
    if _LOOPBACK.search(uri):  # which gRPC would ask an http_proxy for, unlike Go's
        options.append(("grpc.enable_http_proxy", 0))
    try:
        return flight.connect(uri, generic_options=options, **tls)
    except pa.ArrowException as error:
        raise InputError(f"{uri!r} is not a server's address ({error}); write it as in grpc://host:8815") from None
