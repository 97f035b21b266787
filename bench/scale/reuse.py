"""What adding one file to a large source costs, and what a source that never ends takes before it is refused."""

import gzip
import os
import resource
import sqlite3
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq

from bench import report
from bench.memory import allocated_mib, sampling
from bench.proxy import store_proxy
from bench.servers import BINARY, bucket
from bench.workloads import DATA

FILES, FILE_BYTES = 20, 50_000_000
OBJECTS, OBJECT_ROWS = 100, 60_000  # each is over 1 MiB, and so has its own part
LONG_LINES = {
    "CSV": ("a.csv", b"a,b\n1,2\n3,4\n5,6\n7,", b"x"),
    "CSV, in its first row": ("a.csv", b"a,b\n1,", b"x"),
    "CSV, an unclosed quote": ("a.csv", b'a,b\n1,2\n3,"', b"4,5\n"),
    "JSON Lines": ("a.jsonl", b'{"a":"b"}\n{"a":"', b"x"),
    "a JSON array": ("a.json", b'[{"a":[1]},\n{"a":[', b"1,\n"),
    "a JSON document": ("a.json", b'{"data":[{"a":"b"},\n{"a":"', b"x"),
    "plain text": ("a.txt", b"a line\n", b"x "),
    "libsvm": ("a.svm", b"1 1:1\n1 ", b"1:1 "),
}
COUNT = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
ENDLESS_QUERIES = {
    "rows": "SELECT i, printf('%1000d', i) AS text FROM n",
    "a sort": "SELECT i, printf('%1000d', i) AS text FROM n ORDER BY -i",
    "one value": "SELECT json_group_array(printf('%1000d', i)) AS text FROM n",
}


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mib: float
    error: str


def warm(binary: str, *args: object) -> Cost:
    began = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen([binary, "warm", *map(str, args)], stdout=subprocess.DEVNULL, stderr=errors) as process,
        sampling(lambda: allocated_mib(process.pid), 0.01) as mib,
    ):
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        errors.seek(0)
        return Cost(seconds, usage.ru_utime + usage.ru_stime, max(mib), errors.read() if status else "")


def converted(binary: str, *args: object) -> Cost:
    cost = warm(binary, *args)
    if cost.error:
        raise RuntimeError(cost.error)
    return cost


def refused(binary: str, cause: str, *args: object) -> Cost:
    cost = warm(binary, *args)
    if cause not in cost.error:
        raise RuntimeError(f"warm {args[0]} gave {cost.error!r}")
    return cost


def one_row(binary: str, folder: Path) -> None:
    (source := folder / "source").mkdir()
    for i in range(FILES):
        values = np.random.default_rng(i).integers(0, 2**62, FILE_BYTES // 8)
        pq.write_table(pa.table({"x": values}), source / f"{i:02}.parquet", use_dictionary=False, compression="none")
    time.sleep(2.1)  # the hash of a newer file is not remembered
    whole = converted(binary, source, "--cache", folder / "cache")
    pq.write_table(pa.table({"x": [1]}), source / "new.parquet")
    grown = converted(binary, source, "--cache", folder / "cache")
    alone = converted(binary, source / "new.parquet", "--cache", folder / "alone")
    print(f"Adding a file of one row to {FILES * FILE_BYTES / 1e9:.0f} GB")
    for label, cost in {"converting all": whole, "adding the row": grown, "converting only its file": alone}.items():
        report.line(label, f"{cost.seconds:.3f} s, {cost.cpu_seconds:.3f} s of CPU")


def one_object(binary: str, folder: Path) -> None:
    with bucket(folder / "store") as url:
        store = pyarrow.fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"], region="us-east-1")

        def add(i: int) -> None:
            table = pa.table(dict(zip("xyz", np.random.default_rng(i).random((3, OBJECT_ROWS)), strict=True)))
            pq.write_table(table, f"{url.removeprefix('s3://')}/source/{i:03}.parquet", filesystem=store)

        for i in range(OBJECTS):
            add(i)
        with store_proxy() as requests:
            converted(binary, f"{url}/source", "--cache", f"{url}/cache", "--disk-dir", folder / "first")
            add(OBJECTS)
            requests.clear()
            converted(binary, f"{url}/source", "--cache", f"{url}/cache", "--disk-dir", folder / "second")
    downloads = sum(method == "GET" and path.startswith("/bench/source/") for method, path in requests)
    print(f"Adding one object to {OBJECTS} in a bucket, from a machine with no index")
    report.line("objects downloaded", f"{downloads}  (target 1)")
    report.line("requests", f"{len(requests)}: {dict(Counter(method for method, _ in requests))}")


def long_lines(binary: str, folder: Path) -> None:
    print("Refusing a line of 1 GiB, compressed, under --memory 128MiB")
    for label, (name, start, filler) in LONG_LINES.items():
        path = folder / f"{name}.gz"
        path.write_bytes(gzip.compress(start) + gzip.compress(filler * (2**20 // len(filler))) * 1024)
        cost = refused(binary, "limit of 256 MiB", path, "--cache", folder / "cache", "--memory", "128MiB")
        report.line(label, f"{cost.mib:.0f} MiB, {cost.cpu_seconds:.1f} s of CPU")


def endless_queries(binary: str, folder: Path) -> None:
    print("Stopping an endless query, under --memory 128MiB and --disk 256MiB")
    with closing(sqlite3.connect(folder / "a.db")) as database:
        database.execute("CREATE TABLE t (x)")
    limits = ["--cache", folder / "cache", "--memory", "128MiB", "--disk", "256MiB"]
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**30, usual[1]))  # so that a broken limit does not fill the disk
    try:
        for label, query in ENDLESS_QUERIES.items():
            cost = refused(binary, "if it does end", folder / "a.db", "--query", COUNT + query, *limits)
            report.line(label, f"{cost.mib:.0f} MiB, {cost.cpu_seconds:.1f} s of CPU")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def measure(binary: str = BINARY) -> None:
    for part in (one_row, one_object, long_lines, endless_queries):
        with tempfile.TemporaryDirectory(dir=DATA) as folder:
            part(binary, Path(folder))
