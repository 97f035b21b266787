"""Measures the memory that a process uses."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


def allocated_mib(pid: int) -> float:
    """Counts private and shared memory, and leaves out mapped files, as the budget does. It gives 0 off Linux."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return 0
    return sum(int(line.split()[1]) for line in lines if line.startswith(("RssAnon", "RssShmem"))) / 1024


@contextmanager
def sampling(measure: Callable[[], float], every: float) -> Iterator[list[float]]:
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
