"""Makes Flight calls in a way that survives fork.

A child that is forked while gRPC's threads run hangs at its first call. gRPC shuts down soon after its last client
closes, so a fork closes the connections that no call is using, and waits for the shutdown. If gRPC stays up, because a
stream is open or the program has its own client, the child makes its calls through a relay process.
"""

import atexit
import ctypes
import os
import re
import threading
import time
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.flight as flight

from .._errors import FORKED, Error, InputError
from . import failures
from .calls import Call, Connection, put
from .credentials import Credentials
from .relay import RelayPool

_THREAD_NAMES = ("event_engine", "lifeguard", "grpc", "timer_manager", "default-executo", "resolver-execut")
_LOOPBACK = re.compile(r"://(localhost|127(\.\d+){3}|\[::1]):")
_SHUTDOWN_SECONDS = 0.25  # it takes a few milliseconds
# Connecting takes longer than most calls, so a call that soon follows another uses its connection.
_SPARE_SECONDS = 1.0
_MAX_SPARES = 4


class _Spare(NamedTuple):
    settings: tuple[str, float, dict[str, Any]]  # the arguments of _connect
    client: flight.FlightClient
    expires: float


class _GrpcState:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.open: set[Connection] = set()
        self.spares: list[_Spare] = []  # the oldest first
        self.relays = RelayPool()
        # Never connects. It keeps gRPC up between calls, because each new gRPC thread holds on to memory.
        self.idle_client: flight.FlightClient | None = None
        self.was_used = self.needs_relay = self._child_needs_relay = False

    def take_spare(self, settings: tuple[str, float, dict[str, Any]]) -> flight.FlightClient | None:
        while self.spares and self.spares[0].expires < time.monotonic():
            self.spares.pop(0).client.close()
        for spare in reversed(self.spares):
            if spare.settings == settings:
                self.spares.remove(spare)
                return spare.client
        return None

    def close_spares(self, keep: int = 0) -> None:
        with self.lock:
            while len(self.spares) > keep:
                self.spares.pop(0).client.close()

    def before_fork(self) -> None:
        self.lock.acquire()
        self.close_spares()
        self._child_needs_relay = self.needs_relay or bool(self.open) or not self._shut_down()

    def after_fork_in_child(self) -> None:
        # Leak the parent's clients: destroying them would hang, or write to the parent's sockets.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((self.open, self.idle_client)))
        self.lock, self.open, self.needs_relay = threading.RLock(), set(), self._child_needs_relay
        self.relays.close_idle()

    def _shut_down(self) -> bool:
        """Lets gRPC shut down, and returns whether it has."""
        was_up, self.idle_client = self.idle_client is not None, None
        if not os.path.isdir("/proc/self/task"):  # the threads cannot be listed
            return not self.was_used
        deadline = time.monotonic() + _SHUTDOWN_SECONDS * was_up
        while _has_grpc_threads():
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.002)
        return True


def _has_grpc_threads() -> bool:
    """Also returns True if threads start or end meanwhile, because gRPC starts one to finish its shutdown."""
    threads = sorted(Path("/proc/self/task").iterdir())
    try:
        names = [(thread / "comm").read_text(errors="replace") for thread in threads]
    except OSError:
        return True
    return any(name.startswith(_THREAD_NAMES) for name in names) or threads != sorted(Path("/proc/self/task").iterdir())


_state = _GrpcState()
atexit.register(_state.close_spares)
os.register_at_fork(
    before=_state.before_fork,
    after_in_parent=lambda: _state.lock.release(),
    after_in_child=_state.after_fork_in_child,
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
    if _state.needs_relay:
        yield from _state.relays.run(run, (uri, credentials, silence, call, *args), inputs)
        return
    headers, tls = (credentials.headers(), credentials.for_pyarrow(uri)) if credentials else ([], {})
    settings, has_succeeded = (uri, silence, tls), False
    with _state.lock:
        # A spare may have broken unnoticed, and an upload cannot always be repeated.
        spare = None if call is put else _state.take_spare(settings)
        connection = Connection(spare or _connect(*settings), headers, iter(inputs))
        _state.open.add(connection)
        _state.was_used, _state.idle_client = True, _state.idle_client or _connect(*settings)
    try:
        for result in call(connection, *args):
            yield result
            if connection not in _state.open:
                raise Error(FORKED)
        has_succeeded = True
    except pa.ArrowException as error:
        raise failures.of_call(error) from None
    finally:
        if connection in _state.open:
            while connection.streams:
                connection.streams.pop().cancel()
            if has_succeeded:
                with _state.lock:
                    _state.spares.append(_Spare(settings, connection.client, time.monotonic() + _SPARE_SECONDS))
                    _state.close_spares(keep=_MAX_SPARES)
                    _state.open.remove(connection)
            else:
                connection.client.close()
                _state.open.remove(connection)


def _connect(uri: str, silence: float, tls: dict[str, Any]) -> flight.FlightClient:
    half = int(1000 * max(silence / 2, 1.5))  # a busy server may be slow to answer a ping
    waits = ["keepalive_time_ms", "keepalive_timeout_ms", "http2.ping_timeout_ms", "min_reconnect_backoff_ms"]
    options = [(f"grpc.{name}", half) for name in waits] + [("grpc.http2.max_pings_without_data", 0)]
    options.append(("grpc.client_idle_timeout_ms", int(1000 * _SPARE_SECONDS)))  # gRPC then disconnects a spare
    if _LOOPBACK.search(uri):  # unlike Go, this gRPC would send even these to an http_proxy
        options.append(("grpc.enable_http_proxy", 0))
    try:
        return flight.connect(uri, generic_options=options, **tls)
    except pa.ArrowException as error:
        raise InputError(f"{uri!r} is not a server's address ({error}); write it as in grpc://host:8815") from None
