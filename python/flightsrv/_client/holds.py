"""Keeps a reader's datasets in the cache for as long as the reader lives, whoever removes them.

A hold is a lease in the cache, which a thread renews with short calls. An open stream would make every fork slow.
"""

import atexit
import multiprocessing.context
import multiprocessing.util
import os
import queue
import sys
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from .._errors import Error
from . import calls
from .server import Server

_RENEW_SECONDS = 20.0  # a lease lasts for two minutes
_CALL_SECONDS = 60.0
_FORK_WAIT_SECONDS = 0.5
_EXIT_WAIT_SECONDS = 2.0  # for all the leases together; those that are left run out


class _Lease:
    """One reader's lease in one process. It does not refer to the reader, so that the reader can be collected."""

    def __init__(self, server: Server, datasets: frozenset[str]) -> None:
        self.server, self.process = server, os.getpid()
        self._body = {"holder": str(uuid.uuid4()), "datasets": sorted(datasets)}
        self._turn = threading.RLock()  # or a renewal could bring back what was just released
        self.has_ended = False

    def take(self) -> None:
        self.server.ask(calls.act, "hold", self._body)

    def renew(self) -> None:
        with self._turn:
            if not self.has_ended:
                self._try("hold", time.monotonic() + _CALL_SECONDS)

    def end(self, seconds: float = _CALL_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        if self.process == os.getpid() and self._turn.acquire(timeout=seconds):
            try:
                if not self.has_ended:
                    self.has_ended = True
                    self._try("release", deadline)
            finally:
                self._turn.release()
        _keeper.forget(self)

    def _try(self, action: str, deadline: float) -> None:
        """Does not wait for a server that is away: the next renewal may find it, and a lease runs out anyway."""
        with suppress(Error, OSError):
            replace(self.server, timeout=0).ask(calls.act_until, action, self._body, deadline)


class _Keeper:
    """Renews the leases of this process, and ends those whose readers were collected."""

    def __init__(self) -> None:
        self._start_afresh()
        atexit.register(self.end_all)
        # This runs before _grpc's hook, which would find a renewal's connection open and send the child to a relay.
        os.register_at_fork(before=self._pause, after_in_parent=self._resume, after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._leases: dict[_Lease, frozenset[str]] = {}  # with the datasets whose rows each is for
        self._dropped: queue.SimpleQueue[_Lease | None] = queue.SimpleQueue()
        self._lock, self._calling = threading.RLock(), threading.RLock()
        self._turnstile = threading.Lock()  # lets a fork in between two calls, which a lock alone may not
        self._is_running = self._has_finalizer = False

    def _pause(self) -> None:
        with self._turnstile:
            self._calling.acquire(timeout=_FORK_WAIT_SECONDS)

    def _resume(self) -> None:
        with suppress(RuntimeError):  # the wait ran out
            self._calling.release()

    def keep(self, lease: _Lease, rows: frozenset[str]) -> None:
        with self._lock:
            self._leases[lease] = rows
            if not self._has_finalizer:  # a child that multiprocessing has forked skips atexit
                multiprocessing.util.Finalize(None, self.end_all, exitpriority=0)
            if not self._is_running:
                threading.Thread(target=self._run, name="flightsrv-holds", daemon=True).start()
            self._is_running = self._has_finalizer = True

    def drop(self, lease: _Lease) -> None:
        """Is safe in a finalizer, which may run inside any lock."""
        self._dropped.put(lease)

    def forget(self, lease: _Lease) -> None:
        self._leases.pop(lease, None)
        self._dropped.put(None)  # so the thread ends with the last

    def end_all(self) -> None:
        deadline = time.monotonic() + _EXIT_WAIT_SECONDS
        for lease in self._leases.copy():
            lease.end(max(deadline - time.monotonic(), 0))

    def end_on(self, server: Server, dataset: str) -> None:
        for lease, rows in self._leases.copy().items():
            if dataset in rows and server.has_cache_of(lease.server):  # another cache may have the same rows
                lease.end()

    def _run(self) -> None:
        due = time.monotonic() + _RENEW_SECONDS
        while self._has_work():
            with suppress(queue.Empty):
                if dropped := self._dropped.get(timeout=max(due - time.monotonic(), 0)):
                    self._call(dropped.end)
            if time.monotonic() >= due:
                due = time.monotonic() + _RENEW_SECONDS
                for lease in self._leases.copy():
                    self._call(lease.renew)

    def _call(self, call: Callable[[], None]) -> None:
        with self._turnstile:
            self._calling.acquire()
        try:
            call()
        finally:
            self._calling.release()

    def _has_work(self) -> bool:
        with self._lock:
            self._is_running = bool(self._leases)
            return self._is_running


_keeper = _Keeper()


def end_holds_on(server: Server, dataset: str) -> None:
    """Ends the holds of this process's readers of a dataset."""
    _keeper.end_on(server, dataset)


class Hold:
    """Holds from `take` until `release`, or until it is collected. A copy in another process has its own lease."""

    def __init__(self, server: Server, rows: Iterable[str], classes: Iterable[str] = ()) -> None:
        """Takes the ids of the datasets that have the reader's rows, and of any others that have its classes."""
        self._server, self._rows, self._classes = server, frozenset(rows), frozenset(classes)
        self._lease: _Lease | None = None
        self._parent_holds = False

    @property
    def is_held(self) -> bool:
        return self._parent_holds or (self._lease is not None and not self._lease.has_ended)

    def take(self) -> None:
        """Costs nothing if it is held already."""
        lease = self._lease
        is_own = lease is not None and lease.process == os.getpid()
        if self._rows and not (self.is_held and (is_own or _is_loader_worker())):
            self._lease_anew(self._rows)

    def add(self, rows: Iterable[str]) -> None:
        if not self._rows.issuperset(rows := frozenset(rows)) and not _is_loader_worker():
            self._lease_anew(self._rows | rows)

    def _lease_anew(self, rows: frozenset[str], *, wait: bool = True) -> None:
        earlier, lease = self._lease, _Lease(self._server, rows | self._classes)
        if wait:
            lease.take()
        else:
            lease.renew()
        self._rows, self._lease, self._parent_holds = rows, lease, False
        _keeper.keep(lease, rows)
        weakref.finalize(self, _keeper.drop, lease)
        if earlier:
            earlier.end()

    def release(self) -> None:
        self._parent_holds = False
        if self._lease:
            self._lease.end()

    @contextmanager
    def taken(self) -> Iterator[None]:
        self.take()
        try:
            yield
        finally:
            self.release()

    def __getstate__(self) -> dict[str, Any]:
        is_for_child = multiprocessing.context.get_spawning_popen() is not None
        return {**vars(self), "_lease": None, "_parent_holds": self.is_held, "is_for_child": is_for_child}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A spawned child waits for its first read, as a forked one does, since it may be a DataLoader's worker."""
        is_for_child = state.pop("is_for_child")
        vars(self).update(state)
        if self._parent_holds and not is_for_child:
            self._lease_anew(self._rows, wait=False)


def _is_loader_worker() -> bool:
    """Such a worker ends before its trainer, and may be killed, which would leave a lease behind."""
    loading = sys.modules.get("torch.utils.data")
    return loading is not None and loading.get_worker_info() is not None
