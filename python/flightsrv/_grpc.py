"""Makes Flight calls in a way that survives fork.

A child that is forked while gRPC's threads run hangs at its first call. So a client lasts for one
call, which lets gRPC shut down in between, and a fork waits for that. Where it does not shut down,
because a stream is open or the program has a client of its own, the child calls through a relay.
"""

import ctypes
import os
import threading
import time
from collections.abc import Generator, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.flight as flight

from . import _relay
from ._calls import Call, Connection, translate
from ._errors import Error, InputError

_THREAD_NAMES = ("event_engine", "lifeguard", "grpc", "timer_manager", "default-executo", "resolver-execut")
_SHUTDOWN_SECONDS = 0.25  # it takes a few milliseconds


class _Process:
    """What this process knows of its gRPC."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.open: set[Connection] = set()
        self.closed_at: float | None = None
        self.broken = self._child_broken = False

    def before_fork(self) -> None:
        self.lock.acquire()
        self._child_broken = self.broken or bool(self.open) or self._still_running()

    def after_fork_in_child(self) -> None:
        for connection in self.open:  # destroying one would write to the parent's socket
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))
        self.lock, self.open, self.broken = threading.RLock(), set(), self._child_broken

    def _still_running(self) -> bool:
        if not os.path.isdir("/proc/self/task"):
            return self.closed_at is not None
        deadline = time.monotonic() + _SHUTDOWN_SECONDS
        while _has_grpc_threads():
            if self.closed_at is None or time.monotonic() > min(deadline, self.closed_at + 4 * _SHUTDOWN_SECONDS):
                return True
            time.sleep(0.002)
        return False


def _has_grpc_threads() -> bool:
    for thread in os.listdir("/proc/self/task"):
        with suppress(OSError):  # it has just ended
            if Path("/proc/self/task", thread, "comm").read_text(errors="replace").startswith(_THREAD_NAMES):
                return True
    return False


_process = _Process()
os.register_at_fork(
    before=_process.before_fork,
    after_in_parent=lambda: _process.lock.release(),
    after_in_child=_process.after_fork_in_child,
)


def run(
    uri: str, silence: float, call: Call, *args: Any, inputs: Iterable[pa.RecordBatch] = ()
) -> Generator[Any, None, None]:
    """Yields a call's results. It fails if the server answers no ping for `silence` seconds."""
    if _process.broken:
        yield from _relay.run(run, (uri, silence, call, *args), inputs)
        return
    with _process.lock:
        connection = Connection(_connect(uri, silence), iter(inputs))
        _process.open.add(connection)
    try:
        for result in call(connection, *args):
            yield result
            if connection not in _process.open:
                raise Error("this iteration began before a fork; start a new one in this process")
    except pa.ArrowException as error:
        raise translate(error) from None
    finally:
        if connection in _process.open:
            while connection.streams:
                connection.streams.pop().cancel()
            connection.client.close()
            _process.closed_at = time.monotonic()
            _process.open.remove(connection)


def _connect(uri: str, silence: float) -> flight.FlightClient:
    half = int(1000 * max(silence / 2, 1.5))  # the server refuses pings less than a second apart
    waits = ["keepalive_time_ms", "keepalive_timeout_ms", "http2.ping_timeout_ms", "min_reconnect_backoff_ms"]
    options = [(f"grpc.{name}", half) for name in waits] + [("grpc.http2.max_pings_without_data", 0)]
    try:
        return flight.connect(uri, generic_options=options)
    except pa.ArrowException as error:
        raise InputError(f"{uri!r} is not a server's address ({error}); write it as in grpc://host:8815") from None
