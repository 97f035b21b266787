"""Runs a generator of steps ahead of its consumer, in a thread."""

import os
import threading
import weakref
from collections.abc import Generator
from contextlib import suppress
from queue import SimpleQueue

from .._errors import FORKED, Error
from .position.cursor import Step

_STOP_SECONDS = 2.0


class Prefetch:
    """Keeps up to `depth` steps ready from the first `next` on. Dropping it ends the thread.

    A step that follows one with `next_is_ready` costs less than to pass it between threads. So the consumer takes
    such steps from the generator itself, while the thread rests.
    """

    def __init__(self, steps: Generator[Step, None, None], depth: int, stop: threading.Event) -> None:
        self._steps, self._pid = steps, os.getpid()
        self._producer = producer = _Producer(steps, depth, stop)
        self._has_turn = False
        # It runs at exit too, when a thread that is inside gRPC could crash the interpreter.
        self.close = weakref.finalize(self, producer.halt, self._pid)

    def __iter__(self) -> "Prefetch":
        return self

    def __next__(self) -> Step:
        if os.getpid() != self._pid:
            raise Error(FORKED)
        step = self._step_here() if self._has_turn else self._producer.take()
        self._has_turn = step.next_is_ready
        return step

    def _step_here(self) -> Step:
        step = next(self._steps)
        if not step.next_is_ready:
            self._producer.turn.put(None)
        return step


class _Producer(threading.Thread):
    def __init__(self, steps: Generator[Step, None, None], depth: int, stop: threading.Event) -> None:
        super().__init__(name="flightsrv prefetch", daemon=True)
        self._steps, self._halted = steps, stop
        self._ready: SimpleQueue[Step | BaseException] = SimpleQueue()
        self._room: SimpleQueue[None] = SimpleQueue()
        self.turn: SimpleQueue[None] = SimpleQueue()
        for _ in range(depth - 1):
            self._room.put(None)

    def take(self) -> Step:
        if self.ident is None:
            self.start()
        self._room.put(None)
        item = self._ready.get()
        if isinstance(item, BaseException):
            self._ready.put(StopIteration())
            try:
                raise item
            finally:
                del item  # or its traceback would hold it, in a cycle
        return item

    def run(self) -> None:
        try:
            try:
                self._produce()
            finally:
                with suppress(ValueError):  # the consumer is inside it, and closes it by dropping it
                    self._steps.close()
            self._ready.put(StopIteration())
        except BaseException as error:
            self._ready.put(error)

    def _produce(self) -> None:
        for step in self._steps:
            rests = step.next_is_ready
            self._ready.put(step)
            del step  # it may hold a segment
            if rests:
                self.turn.get()
            self._room.get()
            if self._halted.is_set():
                return

    def halt(self, pid: int) -> None:
        if os.getpid() == pid:
            self._halted.set()
            self.turn.put(None)
            self._room.put(None)
            if self.is_alive() and self is not threading.current_thread():
                self.join(_STOP_SECONDS)
