"""Runs a generator of steps ahead of its consumer, in a thread."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from queue import SimpleQueue

from .._errors import FORKED, Error
from .position import Step, Steps

_STOP_SECONDS = 2.0


class Prefetch(Iterator[Step]):
    """Keeps up to `depth` steps ready, from the first `next` on. Dropping it ends the thread.

    After a step with `next_is_ready`, the consumer reads the generator directly and the thread pauses, because that is
    faster than passing steps between threads.
    """

    def __init__(self, steps: Steps, depth: int, stop: threading.Event) -> None:
        self._steps, self._pid = steps, os.getpid()
        self._producer = producer = _Producer(steps, depth, stop)
        self._reads_directly = False
        # This also runs at exit, when a thread inside gRPC could crash the interpreter.
        self.close = weakref.finalize(self, producer.stop, self._pid)

    def __next__(self) -> Step:
        if os.getpid() != self._pid:
            raise Error(FORKED)
        step = self._read_directly() if self._reads_directly else self._producer.take()
        self._reads_directly = step.next_is_ready
        return step

    def _read_directly(self) -> Step:
        step = next(self._steps)
        if not step.next_is_ready:
            self._producer.resume.put(None)
        return step


class _Producer(threading.Thread):
    def __init__(self, steps: Steps, depth: int, stop: threading.Event) -> None:
        super().__init__(name="flightsrv prefetch", daemon=True)
        self._steps, self._stopping = steps, stop
        self._ready: SimpleQueue[Step | BaseException] = SimpleQueue()
        self._free_slots: SimpleQueue[None] = SimpleQueue()
        self.resume: SimpleQueue[None] = SimpleQueue()
        for _ in range(depth - 1):
            self._free_slots.put(None)

    def take(self) -> Step:
        if self.ident is None:
            self.start()
        self._free_slots.put(None)
        item = self._ready.get()
        if isinstance(item, BaseException):
            self._ready.put(StopIteration())
            try:
                raise item
            finally:
                del item  # avoids a cycle through its traceback
        return item

    def run(self) -> None:
        try:
            try:
                self._produce()
            finally:
                with suppress(ValueError):  # the consumer is running it, and will drop it
                    self._steps.close()
            self._ready.put(StopIteration())
        except BaseException as error:
            self._ready.put(error)

    def _produce(self) -> None:
        for step in self._steps:
            pauses = step.next_is_ready
            self._ready.put(step)
            del step  # it may hold a segment
            if pauses:
                self.resume.get()
            self._free_slots.get()
            if self._stopping.is_set():
                return

    def stop(self, pid: int) -> None:
        if os.getpid() == pid:
            self._stopping.set()
            self.resume.put(None)
            self._free_slots.put(None)
            if self.is_alive() and self is not threading.current_thread():
                self.join(_STOP_SECONDS)
