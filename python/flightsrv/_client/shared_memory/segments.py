"""Maps the segments of shared memory that a server sends, and knows when no array points into one."""

import ctypes
import mmap
import os
import threading
import weakref
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MAP_FIXED = 0x10

# Python's own mmap can neither replace a mapping nor be closed by the last array on it.
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_ssize_t, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
_libc.munmap.argtypes = [ctypes.c_ssize_t, ctypes.c_size_t]


def _map(address: int, size: int, flags: int, file: int) -> int:
    mapped: int = _libc.mmap(address, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, file, 0)
    if mapped == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return mapped


def _unmap(address: int, size: int, file: int) -> None:
    _libc.munmap(address, size)
    os.close(file)


class Segment:
    """Takes over a file, and maps it for as long as anything refers to it."""

    def __init__(self, file: int) -> None:
        try:
            self._file, self.size = file, os.fstat(file).st_size
            self._address = _map(0, self.size, mmap.MAP_SHARED | mmap.MAP_POPULATE, file)
        except OSError:
            os.close(file)
            raise
        weakref.finalize(self, _unmap, self._address, self.size, file).atexit = False
        self.is_shared = True
        with process.lock:
            process.segments.add(self)

    def lend(self, number: int, freed: deque[int]) -> NDArray[np.uint8]:
        """Returns its bytes. The number joins `freed` when the last view of them is dropped."""
        interface = {"version": 3, "data": (self._address, False), "shape": (self.size,), "typestr": "|u1"}
        return np.asarray(_Loan(self, interface, number, freed))

    def make_private(self) -> None:
        """Keeps its address and bytes, but from now on each process sees only its own writes."""
        if self.is_shared:
            _map(self._address, self.size, mmap.MAP_PRIVATE | _MAP_FIXED, self._file)
            self.is_shared = False


class _Loan:
    def __init__(self, segment: Segment, interface: dict[str, Any], number: int, freed: deque[int]) -> None:
        self._segment, self.__array_interface__, self._number, self._freed = segment, interface, number, freed

    def __del__(self) -> None:
        self._freed.append(self._number)


class _Process:
    """A fork gives a child the batches that its parent holds, and neither may see the other's writes, or the server's.

    So every segment becomes private, and a ring that began before the fork frees none again.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.segments: weakref.WeakSet[Segment] = weakref.WeakSet()
        self.left_over: weakref.WeakValueDictionary[int, Segment] = weakref.WeakValueDictionary()  # by ended rings
        self.forks = 0

    def before_fork(self) -> None:
        self.lock.acquire()
        self.forks += 1
        for segment in list(self.segments):
            segment.make_private()

    def after_fork_in_child(self) -> None:
        self.lock = threading.RLock()


process = _Process()
os.register_at_fork(
    before=process.before_fork,
    after_in_parent=lambda: process.lock.release(),
    after_in_child=process.after_fork_in_child,
)
