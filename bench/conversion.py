"""Converts Parquet beside pyarrow, and then warms it again."""

import json
import os
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

import pyarrow.flight as flight
import pyarrow.parquet as pq

from bench import report
from bench.servers import BINARY, connect, timed_warm, warm
from bench.workloads import DATA, Workload

MEMORY_MIB = 128
REPEATS = 5  # in each round, since one takes only milliseconds
SETTLE_SECONDS = 2.5  # a younger file is hashed again by every warm

# The cache holds plain pages. In both cases pyarrow hashes nothing, and does not wait for the disk.
PYARROW: dict[str, dict[str, Any]] = {
    "pyarrow": {},
    "pyarrow, plain": {"compression": "none", "use_dictionary": False, "write_statistics": False},
}


@contextmanager
def _folder() -> Iterator[str]:
    os.sync()  # so that no run waits for the writes of the one before
    with tempfile.TemporaryDirectory(dir=DATA) as folder:
        yield folder


def _seconds(work: Callable[..., object], *args: object) -> float:
    began = time.perf_counter()
    work(*args)
    return time.perf_counter() - began


def _checked_description(workload: Workload) -> dict[str, Any]:
    """Compares every value of a conversion with the source. The timed conversions then only need the same id."""
    source, row = pq.read_table(workload.file()), 0
    with _folder() as folder:
        _, made = warm(workload.file(), "--cache", folder)
        for url in made["file_urls"]:
            part = pq.read_table(url2pathname(urlparse(url).path)).cast(source.schema)
            if not part.equals(source.slice(row, len(part))):
                raise RuntimeError(f"{workload.name}: the part from row {row} on differs from the source")
            row += len(part)
    if row != workload.rows:
        raise RuntimeError(f"{workload.name}: {workload.rows} rows became {row}")
    return made


def _rewrite(source: Path, folder: str, options: dict[str, Any]) -> None:
    pq.write_table(pq.read_table(source), Path(folder, "out.parquet"), **options)


def _write_and_sync(size: int, folder: str) -> None:
    piece = memoryview(os.urandom(2 << 20))
    with Path(folder, "bytes").open("wb", buffering=0) as file:
        for start in range(0, size, len(piece)):
            file.write(piece[: size - start])
        os.fsync(file.fileno())


def _warm_action(client: flight.FlightClient, source: Path) -> tuple[float, dict[str, Any]]:
    began = time.perf_counter()
    *_, result = client.do_action(flight.Action("warm", json.dumps({"sources": [str(source)]}).encode()))
    return time.perf_counter() - began, json.loads(result.body.to_pybytes())


def _first_and_repeated(run: Callable[[], tuple[float, dict[str, Any]]], dataset: str) -> tuple[float, float]:
    seconds, found = zip(*(run() for _ in range(1 + REPEATS)), strict=True)
    if [(d["id"], d.get("cached", False)) for d in found] != [(dataset, False)] + [(dataset, True)] * REPEATS:
        raise RuntimeError(f"the first warm must make the dataset {dataset}, and the others find it")
    return seconds[0], median(seconds[1:])


def _round(source: Path, made: dict[str, Any]) -> dict[str, float]:
    times = {}
    for label, options in PYARROW.items():
        with _folder() as folder:
            times[label] = _seconds(_rewrite, source, folder, options)
    with _folder() as folder:
        run = partial(warm, source, "--cache", folder)
        times["command"], times["command, repeated"] = _first_and_repeated(run, made["id"])
    with (
        _folder() as folder,
        connect(BINARY, "serve", "--cache", folder, "--listen", "127.0.0.1:0", "--source-root", str(DATA)) as client,
    ):
        run = partial(_warm_action, client, source)
        times["action"], times["action, repeated"] = _first_and_repeated(run, made["id"])
    with _folder() as folder:
        times["only writing and syncing as many bytes"] = _seconds(_write_and_sync, made["bytes"], folder)
    starts = [_seconds(subprocess.check_output, [BINARY, "version"]) for _ in range(REPEATS)]
    return times | {"only starting the command": median(starts)}


def measure(workload: Workload, rounds: int) -> None:
    source = workload.file()
    time.sleep(max(0, source.stat().st_ctime + SETTLE_SECONDS - time.time()))
    made = _checked_description(workload)
    print(f"{workload.name}: {source.stat().st_size / 1e6:,.0f} MB of Parquet into {made['bytes'] / 1e6:,.0f} MB")
    ms: dict[str, list[float]] = defaultdict(list)
    for _ in range(rounds):
        for label, seconds in _round(source, made).items():
            ms[label].append(1000 * seconds)
    for label, times in ms.items():
        report.line(label, report.spread(times, "ms", 1))
    for label in PYARROW:
        report.ratio(f"the command against {label}", ms[label], ms["command"], 2)
    for way in ("command", "action"):
        report.ratio(f"a repeated {way} against the first", ms[way], ms[f"{way}, repeated"], 50)
    with _folder() as folder:
        _, peak = timed_warm(source, "--cache", folder, "--memory", f"{MEMORY_MIB}MiB")
    report.ratio_line(f"peak memory against --memory {MEMORY_MIB}MiB", report.verdict(peak / MEMORY_MIB))
