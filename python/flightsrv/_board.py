"""A value that a process shares with its DataLoader workers, however they are started."""

import fcntl
import multiprocessing.context
import multiprocessing.reduction
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Board(Generic[T]):
    """It lives in a file with no name, under a lock that dies with its holder.

    Each trainer has a value of its own, so that ranks which inherit one board do not meet.
    """

    def __init__(self, value: T) -> None:
        with tempfile.TemporaryFile() as file:
            self._attach(os.dup(file.fileno()), value)

    def _attach(self, descriptor: int, value: T) -> None:
        self._descriptor, self._last_seen = descriptor, value
        weakref.finalize(self, os.close, descriptor)

    @contextmanager
    def edit(self, trainer: int) -> Iterator[T]:
        """Yields the value of the trainer with this process id, and saves it afterwards."""
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
        try:
            data = os.pread(self._descriptor, os.fstat(self._descriptor).st_size, 0)
            values: dict[int, T] = pickle.loads(data) if data else {}
            self._last_seen = values.setdefault(trainer, self._last_seen)
            yield self._last_seen
            os.pwrite(self._descriptor, pickle.dumps(values), 0)  # pickle ignores what a longer one left behind
        finally:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN)

    def __reduce__(self) -> Any:
        """Shares the board with a process that is being spawned. Any other pickle gets a copy."""
        with self.edit(os.getpid()) as value:
            if multiprocessing.context.get_spawning_popen() is None:
                return Board, (value,)
        return _inherit, (multiprocessing.reduction.DupFd(self._descriptor), value)


def _inherit(descriptor: Any, value: T) -> Board[T]:
    board: Board[T] = Board.__new__(Board)
    board._attach(descriptor.detach(), value)
    return board
