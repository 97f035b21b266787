"""Runs a generator ahead of its consumer, in a thread."""

import os
import threading
import weakref
from collections.abc import Generator
from contextlib import closing
from queue import SimpleQueue
from typing import Generic, TypeVar

from ._errors import Error

T = TypeVar("T")

_STOP_SECONDS = 2.0


class Prefetch(Generic[T]):
    """Keeps up to `depth` items ready from the first `next` on. Dropping it ends the thread."""

    def __init__(self, items: Generator[T, None, None], depth: int, stop: threading.Event) -> None:
        self._ready: SimpleQueue[tuple[T] | BaseException] = SimpleQueue()
        self._room: SimpleQueue[None] = SimpleQueue()
        for _ in range(depth - 1):
            self._room.put(None)
        self._pid = os.getpid()
        self._thread = threading.Thread(
            target=_produce, args=(items, self._ready, self._room, stop), name="flightsrv prefetch", daemon=True
        )
        # It runs at exit too, when a thread that is inside gRPC could crash the interpreter.
        self.close = weakref.finalize(self, _halt, self._thread, self._room, stop, self._pid)

    def __iter__(self) -> "Prefetch[T]":
        return self

    def __next__(self) -> T:
        if os.getpid() != self._pid:
            raise Error("this iteration began before a fork; start a new one in this process")
        if self._thread.ident is None:
            self._thread.start()
        self._room.put(None)
        item = self._ready.get()
        if isinstance(item, BaseException):
            self._ready.put(StopIteration())
            try:
                raise item
            finally:
                del item  # or its traceback would hold it, in a cycle
        return item[0]


def _produce(
    items: Generator[T, None, None],
    ready: SimpleQueue[tuple[T] | BaseException],
    room: SimpleQueue[None],
    stop: threading.Event,
) -> None:
    try:
        with closing(items):
            for item in items:
                ready.put((item,))
                room.get()
                if stop.is_set():
                    ready.put(Error("this iteration was closed"))
                    return
        ready.put(StopIteration())
    except BaseException as error:
        ready.put(error)


def _halt(thread: threading.Thread, room: SimpleQueue[None], stop: threading.Event, pid: int) -> None:
    if os.getpid() == pid:
        stop.set()
        room.put(None)
        if thread.is_alive() and thread is not threading.current_thread():
            thread.join(_STOP_SECONDS)
