"""Measures the memory that a process uses."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

T = TypeVar("T")


def allocated_mib(pid: int) -> float:
    """Counts private and shared memory, and leaves out mapped files, as the budget does. It gives 0 off Linux."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return 0
    return sum(int(line.split()[1]) for line in lines if line.startswith(("RssAnon", "RssShmem"))) / 1024


class Share(NamedTuple):
    """Proportional set sizes (PSS), in which a page that several processes map counts once."""

    allocated_mib: float  # private and shared memory
    mapped_mib: float  # pages of code and data files, which are in the page cache; `read` leaves none here


def share(pids: Iterable[int]) -> Share:
    """Returns the processes' total, or zeros on a system other than Linux."""
    lines = []
    for pid in pids:
        with suppress(OSError):
            lines += Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    kinds = ("Pss_Anon", "Pss_Shmem"), "Pss_File"
    return Share(*(sum(int(line.split()[1]) for line in lines if line.startswith(kind)) / 1024 for kind in kinds))


@contextmanager
def sampling(measure: Callable[[], T], every: float) -> Iterator[list[T]]:
    """Yields a list of the results of `measure`: at the start, every so many seconds, and at the end."""
    samples, done = [measure()], threading.Event()

    def watch() -> None:
        while not done.wait(every):
            samples.append(measure())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()
    samples.append(measure())


def keep_freed() -> None:
    """Stops glibc from returning each freed batch to the kernel, which can halve a rate that is timed in this process.

    After one large block has been freed, glibc keeps all freed blocks up to that size.
    """
    bytearray(16 << 20)
