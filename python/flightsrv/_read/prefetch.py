"""Runs a generator of steps ahead of its consumer, in a thread."""

import math
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from queue import SimpleQueue
from time import perf_counter, thread_time

from .._client import stop_event
from .._errors import FORKED, Error
from .position import Step, Steps

_STOP_SECONDS = 2.0
_IDLE_SECONDS = 1e-3  # between two steps; that leaves the thread time to work


class Prefetch(Iterator[Step]):
    """Keeps up to `depth` steps ready, from the first `next` on. Dropping it ends the thread.

    After a step with `next_is_ready`, the consumer reads the generator directly and the thread pauses, because that is
    faster than taking turns at the GIL. The thread goes on only for a consumer that is idle between its steps.
    """

    def __init__(self, steps: Steps, depth: int, stop: threading.Event) -> None:
        self._steps, self._pid = steps, os.getpid()
        self._producer = producer = _Producer(steps, depth, stop)
        self._reads_directly = False
        self._left_at, self._cpu_seconds = math.inf, 0.0
        # This also runs at exit, when a thread inside gRPC could crash the interpreter.
        self.close = weakref.finalize(self, producer.stop, self._pid)

    def __next__(self) -> Step:
        if os.getpid() != self._pid:
            raise Error(FORKED)
        producer = self._producer
        producer.may_pause = not self._was_idle()
        if self._reads_directly:
            step = next(self._steps)
            if not (step.next_is_ready and producer.may_pause):
                self._reads_directly = False
                producer.resume.put(None)
        else:
            step, self._reads_directly = producer.take()
        self._left_at = perf_counter()
        return step

    def _was_idle(self) -> bool:
        if (away := perf_counter() - self._left_at) < _IDLE_SECONDS:
            return False
        before, self._cpu_seconds = self._cpu_seconds, thread_time()  # it is a system call, so quick loops skip it
        return away - (self._cpu_seconds - before) >= _IDLE_SECONDS


class _Producer(threading.Thread):
    def __init__(self, steps: Steps, depth: int, stop: threading.Event) -> None:
        super().__init__(name="flightsrv prefetch", daemon=True)
        self._steps, self._stopping = steps, stop
        self._ready: SimpleQueue[tuple[Step, bool] | BaseException] = SimpleQueue()
        self._free_slots: SimpleQueue[None] = SimpleQueue()
        self.resume: SimpleQueue[None] = SimpleQueue()
        self.may_pause = True
        for _ in range(depth - 1):
            self._free_slots.put(None)

    def take(self) -> tuple[Step, bool]:
        """Returns the next step, and whether the thread has paused after it."""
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
        stop_event.set(self._stopping)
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
            pauses = step.next_is_ready and self.may_pause
            self._ready.put((step, pauses))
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
