"""A file and a value that a process shares with its DataLoader workers, under any start method."""

import ctypes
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

_MFD_CLOEXEC = 1
_memfd_create = getattr(ctypes.CDLL(None), "memfd_create", None)  # the os module of conda's Python lacks it


class SharedFile:
    """A file with no name. On Linux it is in memory, but does not count against the limit of /dev/shm."""

    def __init__(self, inherited: Any = None) -> None:
        if inherited is not None:
            self.descriptor: int = inherited.detach()
        elif _memfd_create and (descriptor := _memfd_create(b"flightsrv-workers", _MFD_CLOEXEC)) >= 0:
            self.descriptor = descriptor
        else:
            with tempfile.TemporaryFile() as file:
                self.descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self.descriptor)

    def __reduce__(self) -> Any:
        """Shares the file with a process that is being spawned. Any other pickle gets an empty one."""
        if multiprocessing.context.get_spawning_popen() is None:
            return SharedFile, ()
        return SharedFile, (multiprocessing.reduction.DupFd(self.descriptor),)


class SharedValue(Generic[T]):
    """A value that is edited under a file lock, which the kernel releases if its holder dies.

    Each trainer process has its own value, so ranks that inherit one SharedValue do not affect each other.
    """

    def __init__(self, value: T) -> None:
        self._file, self._last_seen = SharedFile(), value

    @contextmanager
    def edit(self, trainer: int) -> Iterator[T]:
        """Yields the value of the trainer with this process id, and saves it afterwards."""
        descriptor = self._file.descriptor
        fcntl.lockf(descriptor, fcntl.LOCK_EX)
        try:
            data = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
            values: dict[int, T] = pickle.loads(data) if data else {}
            self._last_seen = values.setdefault(trainer, self._last_seen)
            yield self._last_seen
            os.pwrite(descriptor, pickle.dumps(values), 0)  # pickle ignores trailing bytes of a longer value
        finally:
            fcntl.lockf(descriptor, fcntl.LOCK_UN)

    def __getstate__(self) -> dict[str, Any]:
        with self.edit(os.getpid()):  # so that a copy starts from the latest value
            return dict(vars(self))


def trainer_of_worker() -> int:
    parent = multiprocessing.parent_process()
    return parent.pid if parent and parent.pid else os.getppid()
