"""Converts Parquet beside pyarrow, warms it again, and converts the same rows as one row group and as an upload."""

import json
import os
import resource
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

import pyarrow as pa
import pyarrow.flight as flight
import pyarrow.parquet as pq

from bench import report
from bench.servers import BINARY, connect, timed_warm, warm
from bench.workloads import DATA, Workload

MEMORY_MIB = 128
REPEATS = 5  # in each round, since one takes only milliseconds
SETTLE_SECONDS = 2.5  # a younger file is hashed again by every warm
MESSAGE_BYTES = 4 << 20  # as the Python package uploads
PLAIN_TARGETS = {"tabular": 1}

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


def _children_cpu() -> float:
    """Returns the core-seconds of the processes that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _as_one_row_group(workload: Workload) -> Path:
    """Returns the workload's own file, if that has only one."""
    source = workload.file()
    if pq.read_metadata(source).num_row_groups == 1:
        return source
    path = source.with_name(f"{workload.name}-one-row-group.parquet")
    if not path.exists():
        unfinished = path.with_suffix(".partial")
        pq.write_table(pq.read_table(source), unfinished, row_group_size=workload.rows)
        unfinished.rename(path)
    return path


def _checked_description(workload: Workload, path: Path, source: pa.Table) -> dict[str, Any]:
    """Compares every value of a conversion with the source. The timed conversions then only need the same id."""
    time.sleep(max(0, path.stat().st_ctime + SETTLE_SECONDS - time.time()))
    row = 0
    with _folder() as folder:
        _, made = warm(path, "--cache", folder)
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


def _upload(client: flight.FlightClient, table: pa.Table) -> tuple[float, dict[str, Any]]:
    rows = max(1, len(table) * MESSAGE_BYTES // table.nbytes)
    began = time.perf_counter()
    writer, answers = client.do_put(flight.FlightDescriptor.for_command(json.dumps({"rows": len(table)})), table.schema)
    with writer:
        writer.write_table(table, max_chunksize=rows)
        writer.done_writing()
        answer = answers.read()
    return time.perf_counter() - began, json.loads(answer.to_pybytes())


def _checked(result: tuple[float, dict[str, Any]], made: dict[str, Any], cached: bool = False) -> float:
    seconds, found = result
    if (found["id"], found.get("cached", False)) != (made["id"], cached):
        raise RuntimeError(f"a conversion must {'find' if cached else 'make'} the dataset {made['id']}")
    return seconds


def _repeated(run: Callable[[], tuple[float, dict[str, Any]]], made: dict[str, Any]) -> float:
    return median(_checked(run(), made, cached=True) for _ in range(REPEATS))


def _serve(folder: str) -> AbstractContextManager[flight.FlightClient]:
    return connect(BINARY, "serve", "--cache", folder, "--listen", "127.0.0.1:0", "--source-root", str(DATA))


class _Conversions:
    """Times the ways to convert one workload, and counts the cores that some of them keep busy."""

    def __init__(self, workload: Workload) -> None:
        self.source, self.one_group = workload.file(), _as_one_row_group(workload)
        self.table = pq.read_table(self.source)
        self.made = {path: _checked_description(workload, path, self.table) for path in {self.source, self.one_group}}
        self.ms: dict[str, list[float]] = defaultdict(list)
        self.cores: dict[str, list[float]] = defaultdict(list)

    def _note(self, label: str, seconds: float, cpu_before: float | None = None) -> None:
        self.ms[label].append(1000 * seconds)
        if cpu_before is not None:
            self.cores[label].append((_children_cpu() - cpu_before) / seconds)

    def run_round(self) -> None:
        source, made, whole = self.source, self.made[self.source], self.made[self.one_group]
        for label, options in PYARROW.items():
            with _folder() as folder:
                self._note(label, _seconds(_rewrite, source, folder, options))
        with _folder() as folder:
            run, cpu = partial(warm, source, "--cache", folder), _children_cpu()
            self._note("command", _checked(run(), made), cpu)
            self._note("command, repeated", _repeated(run, made))
        with _folder() as folder, _serve(folder) as client:
            run = partial(_warm_action, client, source)
            self._note("action", _checked(run(), made))
            self._note("action, repeated", _repeated(run, made))
        if self.one_group != source:
            with _folder() as folder:
                cpu = _children_cpu()
                self._note("command, as one row group", _checked(warm(self.one_group, "--cache", folder), whole), cpu)
        with _folder() as folder:
            cpu = _children_cpu()
            with _serve(folder) as client:
                seconds = _checked(_upload(client, self.table), whole)
            self._note("upload", seconds, cpu)
        with _folder() as folder:
            self._note("only writing and syncing as many bytes", _seconds(_write_and_sync, made["bytes"], folder))
        starts = [_seconds(subprocess.check_output, [BINARY, "version"]) for _ in range(REPEATS)]
        self._note("only starting the command", median(starts))


def measure(workload: Workload, rounds: int) -> None:
    conversions = _Conversions(workload)
    source, ms = conversions.source, conversions.ms
    groups, made = pq.read_metadata(source).num_row_groups, conversions.made[source]
    print(
        f"{workload.name}: {source.stat().st_size / 1e6:,.0f} MB of Parquet, in "
        f"{'one row group' if groups == 1 else f'{groups} row groups'}, into {made['bytes'] / 1e6:,.0f} MB"
    )
    for _ in range(rounds):
        conversions.run_round()
    for label, times in ms.items():
        report.line(label, report.spread(times, "ms", 1))
    for label, cores in conversions.cores.items():
        report.line(f"cores kept busy: {label}", report.spread(cores, "cores", 2))
    for label, target in zip(PYARROW, (2, PLAIN_TARGETS.get(workload.name)), strict=True):
        report.ratio(f"the command against {label}", ms[label], ms["command"], target)
    for way in ("command", "action"):
        report.ratio(f"a repeated {way} against the first", ms[way], ms[f"{way}, repeated"], 50)
    with _folder() as folder:
        _, peak = timed_warm(source, "--cache", folder, "--memory", f"{MEMORY_MIB}MiB")
    report.ratio_line(
        f"peak memory against --memory {MEMORY_MIB}MiB", report.verdict(peak / MEMORY_MIB, 1, at_most=True)
    )
