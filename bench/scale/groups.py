"""What a growing folder of images adds to the cache, and what very many small files cost."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.flight as flight
import pyarrow.parquet as pq

from bench import report
from bench.memory import allocated_mib, sampling
from bench.servers import BINARY, launch
from bench.workloads import DATA

BUDGET_MIB = 64
TABLE_ROWS = 50
JPEG_START = b"\xff\xd8\xff\xe0"


class Conversion(NamedTuple):
    cpu: float
    mib: float
    description: dict[str, Any]


def convert(source: Path, cache: Path, *flags: str) -> Conversion:
    command = [BINARY, "warm", str(source), "--cache", str(cache), "--json", "--force", *flags]
    with tempfile.TemporaryFile() as output, subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL) as run:
        with sampling(lambda: allocated_mib(run.pid), 0.02) as mib:
            _, status, usage = os.wait4(run.pid, 0)
        if status != 0:
            raise RuntimeError(f"warm {source} failed")
        output.seek(0)
        return Conversion(usage.ru_utime + usage.ru_stime, max(mib), json.load(output))


def first_epoch_cpu(cache: Path, dataset: dict[str, Any], batch_size: int) -> float:
    """Returns the CPU seconds that a new server spends on a shuffled epoch."""

    def cpu(pid: int) -> float:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    with (
        tempfile.TemporaryDirectory(dir=cache.parent) as disk,
        launch(BINARY, "serve", "--cache", str(cache), "--disk-dir", disk, "--listen", "127.0.0.1:0") as (uri, pid),
        flight.connect(uri) as client,
    ):
        client.wait_for_available()
        before, ticket = cpu(pid), flight.Ticket(json.dumps({"dataset": dataset["id"], "batch_size": batch_size}))
        if sum(chunk.data.num_rows for chunk in client.do_get(ticket)) != dataset["rows"]:
            raise RuntimeError("the epoch has lost or repeated rows")
        return cpu(pid) - before


def write_images(folder: Path, count: int, classes: int, mean_bytes: int, seed: int) -> int:
    """Returns the bytes written. They are random after the start, since a conversion does not decode images."""
    random, total = np.random.default_rng(seed), 0
    for n in range(count):
        path = folder / f"class{n % classes:03}" / f"{random.bytes(6).hex()}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        total += path.write_bytes(JPEG_START + random.bytes(int(mean_bytes * random.uniform(0.6, 1.4))))
    return total


def table(first: int, rows: int) -> pa.Table:
    ids = np.arange(first, first + rows)
    return pa.table({"id": ids, "a": np.sin(ids), "b": np.cos(ids).astype(np.float32), "label": ids % 10})


def write_tables(folder: Path, numbers: range) -> None:
    folder.mkdir(exist_ok=True)
    for n in numbers:
        pq.write_table(table(n * TABLE_ROWS, TABLE_ROWS), folder / f"{n:06}.parquet")


def stored_bytes(cache: Path) -> int:
    return sum(path.stat().st_size for path in cache.rglob("*") if path.is_file())


def added_images(folder: Path, rounds: int) -> None:
    print("50 images added across the 50 classes of a folder of 500 MB")
    images, cache = folder / "images", folder / "cache"
    write_images(images, 5000, 50, 100_000, seed=0)
    first = convert(images, cache)
    report.line("first conversion", f"{first.cpu:.1f} s of CPU, {len(first.description['file_urls']):,} parts")
    epochs = [first_epoch_cpu(cache, first.description, 64) for _ in range(rounds)]
    report.line("first epoch", report.spread(epochs, "s of CPU", 2))
    before, added = stored_bytes(cache), write_images(images, 50, 50, 100_000, seed=1)
    convert(images, cache)
    grown = stored_bytes(cache) - before
    report.line("the cache grows by", f"{grown / 1e6:.1f} MB, for {added / 1e6:.1f} MB of images")
    report.ratio("against 5 times those, or 32 MB", [grown], [max(5 * added, 32e6)], 1, at_most=True)


def report_scaling(kind: str, few: Conversion, many: Conversion) -> None:
    counts = [run.description["origin"]["files"] for run in (few, many)]
    print(f"Converting {kind} under --memory {BUDGET_MIB}MiB")
    for count, run in zip(counts, (few, many), strict=True):
        report.line(f"{count:,} files", f"{run.cpu:.1f} s of CPU, {run.mib:.0f} MiB")
    report.ratio("CPU for each file, many against few", [many.cpu / counts[1]], [few.cpu / counts[0]])
    report.ratio("memory against the budget", [many.mib], [BUDGET_MIB], 1, at_most=True)


def small_tables(folder: Path, rounds: int) -> None:
    tables, budget = folder / "tables", f"--memory={BUDGET_MIB}MiB"
    write_tables(tables, range(30_000))
    pq.write_table(table(0, 30_000 * TABLE_ROWS), folder / "one.parquet")
    few, one = convert(tables, folder / "few", budget), convert(folder / "one.parquet", folder / "one")
    apart, together = [], []
    for _ in range(rounds):
        apart.append(first_epoch_cpu(folder / "few", few.description, 1024))
        together.append(first_epoch_cpu(folder / "one", one.description, 1024))
    print("A first epoch of 1.5M rows")
    report.line("from 30,000 Parquet files", report.spread(apart, "s of CPU", 2))
    report.line("from one", report.spread(together, "s of CPU", 2))
    report.ratio("many files against one", apart, together, 2, at_most=True)
    write_tables(tables, range(30_000, 100_000))
    report_scaling("small Parquet files", few, convert(tables, folder / "many", budget))


def many_images(folder: Path, _rounds: int) -> None:
    images, budget = folder / "images", f"--memory={BUDGET_MIB}MiB"
    write_images(images, 30_000, 100, 200, seed=0)
    few = convert(images, folder / "few", budget)
    write_images(images, 270_000, 100, 200, seed=1)
    report_scaling("images", few, convert(images, folder / "many", budget))


def measure(rounds: int) -> None:
    for part in (added_images, small_tables, many_images):
        with tempfile.TemporaryDirectory(dir=DATA) as folder:
            part(Path(folder), rounds)
