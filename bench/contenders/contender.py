"""What a loader gives to be compared: a step that writes its copy of the data, and a step that opens it."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from bench.arrays import Batch
from bench.workloads import Workload

CORES = os.cpu_count() or 1

# "plain" pads lists, and gives files as `bytes`.
Layout = Literal["plain", "ragged", "packed"]
Loader = Callable[[int, Layout], Iterable[Batch]]  # takes the epoch


@dataclass(frozen=True)
class Case:
    title: str
    workload: str
    layout: Layout = "plain"


DENSE, TABULAR, PADDED = Case("Dense", "dense"), Case("Tabular", "tabular"), Case("Tokens, padded", "tokens")
RAGGED, PACKED = Case("Tokens, ragged", "tokens", "ragged"), Case("Tokens, packed", "tokens", "packed")
JPEGS = Case("JPEGs, as bytes", "jpegs"), Case("JPEGs, ragged", "jpegs", "ragged")
MAIN_CASES = (DENSE, TABULAR, PADDED)
CASES = (*MAIN_CASES, PACKED, RAGGED, *JPEGS)


@dataclass(frozen=True)
class Setting:
    workload: Workload
    folder: Path  # the loader's copy of the data
    scratch: Path  # empty at first, and the same for all ranks; downloads are cached in it
    url: str | None = None  # of an upload of `folder` to S3, to read in its place
    server: str | None = None  # for flightsrv, in place of the embedded one
    paced: bool = False  # the trainer works between batches, so reading ahead may pay where it otherwise does not
    rank: int = 0
    ranks: int = 1

    def shuffled(self, epoch: int) -> Any:
        """Returns this rank's row numbers."""
        return np.random.default_rng(epoch).permutation(self.workload.rows)[self.rank :: self.ranks]

    def order(self, epoch: int) -> list[Any]:
        """Returns the row numbers of each batch."""
        rows, size = self.shuffled(epoch), self.workload.batch_size
        return [rows[start : start + size] for start in range(0, len(rows), size)]


@dataclass(frozen=True)
class Format:
    """How a copy is written. Loaders of one format share a copy."""

    name: str
    write: Callable[[Workload, Path], None]  # into an empty folder
    package: str | None  # whose version the copy depends on; with None, it is written again for each run


@dataclass(frozen=True)
class Contender:
    key: str  # for --loader
    name: str
    package: str
    format: Format
    open: Callable[[Setting], Loader]
    shuffles_all: bool = True
    cases: tuple[Case, ...] = MAIN_CASES
    reads_s3: bool = False
    starts_ranks: bool = False  # rank 0 starts the others
    python: tuple[str, ...] = (sys.executable,)
    env: Mapping[str, str] = field(default_factory=dict)


def in_threads(make: Callable[[Any], Batch], steps: Iterable[Any], threads: int) -> Iterator[Batch]:
    """Makes several batches at once, which helps where `make` releases the GIL. With 0 threads, it is `map`."""
    if not threads:
        yield from map(make, steps)
        return
    pending: deque[Future[Batch]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for step in steps:
            pending.append(pool.submit(make, step))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
