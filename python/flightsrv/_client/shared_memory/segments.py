"""Maps the segments of shared memory that a server sends, and detects when no array points into one."""

import ctypes
import mmap
import os
import socket
import threading
import weakref
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

_MAP_FIXED = 0x10

# Python's mmap can neither replace a mapping nor close when its last array is dropped.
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
    """Owns a file descriptor, and keeps the file mapped while anything refers to the segment."""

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

    def view(self, number: int, freed: deque[int]) -> NDArray[np.uint8]:
        """Returns the segment's bytes. `number` is appended to `freed` when the last view of them is dropped."""
        interface = {"version": 3, "data": (self._address, False), "shape": (self.size,), "typestr": "|u1"}
        return np.asarray(_Buffer(self, interface, number, freed))

    def make_private(self) -> None:
        """Remaps the segment as copy-on-write, with the same address and bytes."""
        if self.is_shared:
            _map(self._address, self.size, mmap.MAP_PRIVATE | _MAP_FIXED, self._file)
            self.is_shared = False


class _Buffer:
    def __init__(self, segment: Segment, interface: dict[str, Any], number: int, freed: deque[int]) -> None:
        self._segment, self.__array_interface__, self._number, self._freed = segment, interface, number, freed

    def __del__(self) -> None:
        self._freed.append(self._number)


class _ProcessState:
    """The segments and sockets of this process, which a fork must handle.

    A child inherits the batches that its parent holds, and neither may see the other's writes or the server's. So a
    fork makes every segment private, and older rings stop freeing segments.
    """

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.segments: weakref.WeakSet[Segment] = weakref.WeakSet()
        self.leftover: weakref.WeakValueDictionary[int, Segment] = weakref.WeakValueDictionary()  # of ended rings
        self.sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self.forks = 0

    def before_fork(self) -> None:
        self.lock.acquire()
        self.forks += 1
        for segment in list(self.segments):
            segment.make_private()

    def after_fork_in_child(self) -> None:
        self.lock = threading.RLock()
        for inherited in list(self.sockets):  # or the server would not notice the parent's death
            inherited.close()


process = _ProcessState()
os.register_at_fork(
    before=process.before_fork,
    after_in_parent=lambda: process.lock.release(),
    after_in_child=process.after_fork_in_child,
)
