"""Decodes the rows of consecutive batches in a pool of threads. The codecs release the GIL."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, TypeVar

import numpy as np

Result = TypeVar("Result")

_KEPT_BYTES = 16 << 20
_MAX_BATCHES_AHEAD = 4  # each holds a segment of shared memory


class Work(Generic[Result]):
    """One batch's rows. Threads take them one at a time, because some take far longer than others."""

    def __init__(self, rows: int, decode: Callable[[int], object], finish: Callable[[], Result]) -> None:
        self.rows, self._decode, self._finish = rows, decode, finish
        self._left, self._errors = deque(range(rows)), dict[int, Exception]()
        self.futures: list[Any] = []

    def run(self) -> None:
        while True:
            try:
                row = self._left.popleft()
            except IndexError:
                return
            try:
                self._decode(row)
            except Exception as error:
                self._errors[row] = error
                self.cancel()

    def cancel(self) -> None:
        self._left.clear()

    def result(self) -> Result:
        while self.futures:
            self.futures.pop().result()
        if self._errors:
            raise self._errors[min(self._errors)]
        return self._finish()


def keep_freed_memory() -> None:
    """Stops glibc from giving each picture's buffers back to the kernel, which costs a quarter of the time.

    It keeps blocks up to the size of the largest that it has freed. This one's pages are never touched.
    """
    np.empty(_KEPT_BYTES, np.uint8)


def in_threads(batches: Iterable[Work[Result]], threads: int) -> Generator[Result, None, None]:
    """Starts the next batch before it waits for one, so that no thread idles at a batch's end."""
    keep_freed_memory()
    pending: deque[Work[Result]] = deque()
    with ThreadPoolExecutor(threads, "flightsrv decode") as pool:
        try:
            for work in batches:
                work.futures = [pool.submit(work.run) for _ in range(min(threads, work.rows))]
                pending.append(work)
                del work
                ahead = sum(work.rows for work in pending) - pending[0].rows
                if ahead >= threads or len(pending) > _MAX_BATCHES_AHEAD:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for work in pending:
                work.cancel()
