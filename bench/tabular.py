"""Reads scalars with nulls, from a mix, with zstd and from a bucket, beside the plain table and NumPy's records."""

import os
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import flightsrv
from bench import report
from bench.arrays import Batch
from bench.contenders import in_ram
from bench.contenders.contender import Setting
from bench.servers import BINARY, bucket, start, warm
from bench.workloads import DATA, Workload

NUMPY_TARGET, VARIANT_TARGET = 1.3, 0.8
NULLS = 0.1  # of each column but the id
FIRST_SOURCE = 0.6  # of the mix's rows and of its weight
SECONDS = 0.5  # at least, for each reader in each round

PLAIN, NUMPY, NO_DISK = "plain", "NumPy records, tuned", "with no disk for a copy by rows"

Read = Callable[[int], Iterable[Batch]]  # takes the epoch


def convert(workload: Workload, folder: Path, url: str) -> None:
    def save(name: str, table: pa.Table) -> None:
        pq.write_table(table, source := folder / f"{name}.parquet", compression="none", use_dictionary=False)
        warm(source, "--cache", folder / "cache")
        source.unlink()

    table, rng, cut = pq.read_table(workload.file()), np.random.default_rng(0), int(workload.rows * FIRST_SOURCE)
    holed = {name: pa.array(table[name].to_numpy(), mask=rng.random(len(table)) < NULLS) for name in table.column_names}
    save("nulls", pa.table(holed | {"id": table["id"]}))
    save("first", table[:cut])
    save("second", table[cut:])
    warm(workload.file(), "--cache", folder / "cache", "--name", "plain")
    warm(workload.file(), "--cache", folder / "cache", "--name", "zstd", "--compression", "zstd")
    warm(workload.file(), "--cache", url, "--name", "plain", "--disk-dir", folder / "disk")
    in_ram.write(workload, folder)


def open_readers(workload: Workload, folder: Path, url: str, servers: ExitStack) -> dict[str, Read]:
    def serve(name: str, cache: object, *flags: str) -> Callable[[str], flightsrv.Converter]:
        where = [f"--cache={cache}", f"--disk-dir={folder / 'disk'}", f"--listen=unix:{sockets}/{name}"]
        return partial(flightsrv.open, server=servers.enter_context(start(BINARY, "serve", *where, *flags)))

    def epochs(data: flightsrv.Converter | flightsrv.Mixture, fill_nulls: int | None = None) -> Read:
        return lambda epoch: data.make_reader(batch_size=workload.batch_size, epoch=epoch, fill_nulls=fill_nulls)

    sockets = servers.enter_context(tempfile.TemporaryDirectory())
    local, numpy = serve("local", folder / "cache"), in_ram.open_numpy(Setting(workload, folder, folder), tuned=True)
    return {
        PLAIN: epochs(local("plain")),
        NUMPY: lambda epoch: numpy(epoch, "plain"),
        "with nulls": epochs(local("nulls"), fill_nulls=0),
        "from a mix": epochs(flightsrv.mix({local("first"): FIRST_SOURCE, local("second"): 1 - FIRST_SOURCE})),
        "with zstd": epochs(local("zstd")),
        "from a bucket": epochs(serve("remote", url)("plain")),
        NO_DISK: epochs(serve("cramped", folder / "cache", "--disk=32MiB")("plain")),
    }


def rate(workload: Workload, read: Read, epoch: int, least_seconds: float) -> float:
    """Reads whole epochs, and returns rows a second."""
    rows, seconds = 0, 0.0
    while not rows or seconds < least_seconds:
        began = time.perf_counter()
        ids = [batch["id"].copy() for batch in read(epoch)]
        rows, seconds, epoch = rows + workload.rows, seconds + time.perf_counter() - began, epoch + 1
        workload.check_epoch(ids)
    return rows / seconds


def measure(workload: Workload, rounds: int) -> None:
    workload.file()
    with tempfile.TemporaryDirectory(dir=DATA) as name, bucket(Path(name, "store")) as url, ExitStack() as servers:
        convert(workload, Path(name), url)
        readers = open_readers(workload, Path(name), url, servers)
        os.sync()
        first, second = {}, {}
        for kind, read in readers.items():
            first[kind], second[kind] = rate(workload, read, 0, 0), rate(workload, read, 1, 0)
        os.sync()  # or the first rounds would share the machine with the writing of the copies
        later: dict[str, list[float]] = {kind: [] for kind in readers}
        for at in range(1, rounds + 1):
            for kind, read in readers.items():
                later[kind].append(rate(workload, read, 100 * at, SECONDS))

    print(f"{workload.name}, through make_reader: later epochs; and the first and the second, timed once")
    for kind, rates in later.items():
        report.line(kind, f"{report.spread(rates)}; {first[kind]:,.0f} and {second[kind]:,.0f}")
    report.ratio("plain against NumPy", later[PLAIN], later[NUMPY], NUMPY_TARGET)
    for kind in list(later)[2:]:
        report.ratio(f"{kind}, against plain", later[kind], later[PLAIN], None if kind == NO_DISK else VARIANT_TARGET)
