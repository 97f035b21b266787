"""Reads pieces in threads of this process."""

import threading
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice

from ..._client import JSON, stop_event
from .queue import PieceJob, PieceQueue


class _Stopped(BaseException):
    """Ends a piece that is under way, because the conversion has failed."""


class Threads:
    def __init__(self, job: PieceJob, count: int) -> None:
        self._job, self._count = job, count
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._pool = ThreadPoolExecutor(count, "flightsrv-piece", stop_event.set, (self._closed,))

    def run(self, queue: PieceQueue) -> None:
        def advance(done: int) -> None:
            if self._closed.is_set():
                raise _Stopped
            with self._lock:
                queue.advance(done)

        busy: dict[Future[str], JSON] = {}
        while True:
            for piece in islice(queue, self._count - len(busy)):
                busy[self._pool.submit(self._job.run, piece, advance)] = piece
            if not busy:
                return
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                with self._lock:
                    queue.note(busy.pop(future), future.result())

    def close(self) -> None:
        self._closed.set()
        self._pool.shutdown()
