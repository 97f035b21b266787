"""Keeps a reader's datasets in the cache while the reader lives, even if someone removes them.

A hold is a lease in the cache. A thread renews it with short calls, because an open stream would slow down every fork.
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
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from .._errors import Error, UnavailableError
from . import calls
from .server import Server

_RENEW_SECONDS = 20.0  # a lease lasts for two minutes
_RETRY_SECONDS = 2.0  # so that a lease which lapsed in an outage is soon taken again
_CALL_SECONDS = 60.0
_FORK_WAIT_SECONDS = 0.5
_EXIT_WAIT_SECONDS = 2.0  # for all leases together; the rest expire


class _Lease:
    """One reader's lease in one process. It does not refer to the reader, so that the reader can be collected."""

    def __init__(self, server: Server, datasets: frozenset[str]) -> None:
        self.server, self.pid = server, os.getpid()
        self._body = {"holder": str(uuid.uuid4()), "datasets": sorted(datasets)}
        self._lock = threading.RLock()  # keeps a renewal from following the release
        self.has_ended = self.is_overdue = False

    def take(self) -> None:
        try:
            replace(self.server, timeout=0).ask(calls.act, "hold", self._body)
        except UnavailableError as error:
            self.is_overdue = error.reason == "store_outage"  # a store that takes no writes may still give rows
            if not self.is_overdue:
                self.server.ask(calls.act, "hold", self._body)

    def renew(self) -> None:
        with self._lock:
            if not self.has_ended:
                self.is_overdue = not self._try("hold", time.monotonic() + _CALL_SECONDS)

    def end(self, seconds: float = _CALL_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        if self.pid == os.getpid() and self._lock.acquire(timeout=seconds):
            try:
                if not self.has_ended:
                    self.has_ended = True
                    self._try("release", deadline)
            finally:
                self._lock.release()
        _renewer.forget(self)

    def _try(self, action: str, deadline: float) -> bool:
        """Returns False in an outage. It raises nothing: a renewal is repeated, and an unreleased lease expires."""
        try:
            replace(self.server, timeout=0).ask(calls.act, action, self._body, deadline)
        except (Error, OSError) as error:
            return not isinstance(error, UnavailableError)
        return True


class _Renewer:
    """Renews all leases of this process, and ends those whose readers were garbage collected."""

    def __init__(self) -> None:
        self._reset()
        atexit.register(self.end_all)
        # Pause before grpc.py's hook runs. If it found a renewal's connection open, the child would need a relay.
        os.register_at_fork(before=self._pause, after_in_parent=self._resume, after_in_child=self._reset)

    def _reset(self) -> None:
        self._leases: dict[_Lease, frozenset[str]] = {}  # each with the datasets that it reads rows from
        self._dropped: queue.SimpleQueue[_Lease | None] = queue.SimpleQueue()
        self._lock, self._call_lock = threading.RLock(), threading.RLock()
        self._queue_lock = threading.Lock()  # makes _call_lock fair, so that a fork gets its turn
        self._is_running = self._has_finalizer = False

    def _pause(self) -> None:
        with self._queue_lock:
            self._call_lock.acquire(timeout=_FORK_WAIT_SECONDS)

    def _resume(self) -> None:
        with suppress(RuntimeError):  # _pause timed out
            self._call_lock.release()

    def add(self, lease: _Lease, rows: frozenset[str]) -> None:
        with self._lock:
            self._leases[lease] = rows
            if not self._has_finalizer:  # multiprocessing's forked children skip atexit
                multiprocessing.util.Finalize(None, self.end_all, exitpriority=0)
            if not self._is_running:
                threading.Thread(target=self._run, name="flightsrv-holds", daemon=True).start()
            self._is_running = self._has_finalizer = True
        if lease.is_overdue:
            self._dropped.put(None)  # wakes the thread

    def drop(self, lease: _Lease) -> None:
        """Ends a lease later. It takes no lock, so a finalizer may call it."""
        self._dropped.put(lease)

    def forget(self, lease: _Lease) -> None:
        self._leases.pop(lease, None)
        self._dropped.put(None)  # wakes the thread, which exits if no lease is left

    def end_all(self) -> None:
        deadline = time.monotonic() + _EXIT_WAIT_SECONDS
        for lease in self._leases.copy():
            lease.end(max(deadline - time.monotonic(), 0))

    def end_on(self, server: Server, dataset: str) -> None:
        for lease, rows in self._leases.copy().items():
            if dataset in rows and server.has_cache_of(lease.server):  # another cache may have the same rows
                lease.end()

    def _run(self) -> None:
        renewed = time.monotonic()
        while self._has_work():
            is_behind = any(lease.is_overdue for lease in self._leases.copy())
            due = renewed + (min(_RETRY_SECONDS, _RENEW_SECONDS) if is_behind else _RENEW_SECONDS)
            with suppress(queue.Empty):
                if dropped := self._dropped.get(timeout=max(due - time.monotonic(), 0)):
                    self._call(dropped.end)
            if time.monotonic() >= due:
                renewed = time.monotonic()
                for lease in self._leases.copy():
                    self._call(lease.renew)

    def _call(self, call: Callable[[], None]) -> None:
        with self._queue_lock:
            self._call_lock.acquire()
        try:
            call()
        finally:
            self._call_lock.release()

    def _has_work(self) -> bool:
        with self._lock:
            self._is_running = bool(self._leases)
            return self._is_running


_renewer = _Renewer()


def end_holds_on(server: Server, dataset: str) -> None:
    _renewer.end_on(server, dataset)


class Hold:
    """Holds datasets from `take` until `close` or garbage collection. A copy in another process has its own lease."""

    def __init__(self, server: Server, rows: Iterable[str], classes: Iterable[str] = ()) -> None:
        """`rows` has the ids of the datasets that the reader reads, and `classes` of those that supply classes."""
        self._server, self._rows, self._classes = server, frozenset(rows), frozenset(classes)
        self._lease: _Lease | None = None
        self._parent_holds = False

    @property
    def is_held(self) -> bool:
        return self._parent_holds or (self._lease is not None and not self._lease.has_ended)

    def take(self) -> None:
        """Does nothing if the datasets are already held."""
        lease = self._lease
        is_own = lease is not None and lease.pid == os.getpid()
        if self._rows and not (self.is_held and (is_own or _is_loader_worker())):
            self._replace_lease(self._rows)

    def add(self, rows: Iterable[str]) -> None:
        if not self._rows.issuperset(rows := frozenset(rows)) and not _is_loader_worker():
            self._replace_lease(self._rows | rows)

    def _replace_lease(self, rows: frozenset[str], *, wait: bool = True) -> None:
        earlier, lease = self._lease, _Lease(self._server, rows | self._classes)
        if wait:
            lease.take()
        else:
            lease.renew()
        self._rows, self._lease, self._parent_holds = rows, lease, False
        _renewer.add(lease, rows)
        weakref.finalize(self, _renewer.drop, lease)
        if earlier:
            earlier.end()

    def close(self) -> None:
        self._parent_holds = False
        if self._lease:
            self._lease.end()

    def __getstate__(self) -> dict[str, Any]:
        is_for_child = multiprocessing.context.get_spawning_popen() is not None
        return {**vars(self), "_lease": None, "_parent_holds": self.is_held, "is_for_child": is_for_child}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Takes a lease now. A spawned child may be a DataLoader worker, so it waits for its first read instead."""
        is_for_child = state.pop("is_for_child")
        vars(self).update(state)
        if self._parent_holds and not is_for_child:
            self._replace_lease(self._rows, wait=False)


def _is_loader_worker() -> bool:
    """A DataLoader worker relies on its trainer's lease, because a killed worker would leave its own behind."""
    loading = sys.modules.get("torch.utils.data")
    return loading is not None and loading.get_worker_info() is not None
