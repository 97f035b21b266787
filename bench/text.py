"""Converts CSV and JSON Lines beside pyarrow, and at ten times their size."""

import gzip
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq

from bench.servers import timed_warm, warm
from bench.workloads import DATA

MEMORY = "256MiB"


def _words(rng: np.random.Generator, rows: int, most: int) -> list[str]:
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    vocabulary = np.array(["".join(rng.choice(letters, rng.integers(2, 10))) + "," * (i % 9 == 0) for i in range(5000)])
    return [" ".join(vocabulary[rng.integers(0, 5000, n)]) for n in rng.integers(1, most, rows)]


def _records(rng: np.random.Generator, rows: int = 600_000) -> pd.DataFrame:
    start = np.datetime64("2020-01-01T00:00:00")
    columns: dict[str, Any] = {"id": np.arange(rows), "time": (start + rng.integers(0, 10**8, rows)).astype(str)}
    columns |= {f"count{i}": rng.integers(0, 10**i, rows) for i in range(1, 6)}
    columns |= {f"price{i}": rng.uniform(0, 1000, rows).round(2) for i in range(4)}
    columns |= {f"score{i}": rng.standard_normal(rows) for i in range(4)}
    columns |= {"city": rng.choice(_words(rng, 200, 3), rows), "paid": rng.random(rows) < 0.5}
    return pd.DataFrame(columns)


def _pixels(rng: np.random.Generator, rows: int = 60_000) -> pd.DataFrame:
    values = rng.integers(0, 256, (rows, 784)) * (rng.random((rows, 784)) < 0.2)
    return pd.DataFrame(values, columns=[f"pixel{i}" for i in range(784)])


def _documents(rng: np.random.Generator, rows: int = 100_000) -> pd.DataFrame:
    return pd.DataFrame({"id": np.arange(rows), "text": _words(rng, rows, 400)})


def _tokens(rng: np.random.Generator, rows: int = 100_000) -> pd.DataFrame:
    return pd.DataFrame(
        {"id": np.arange(rows), "tokens": [rng.integers(0, 50_000, n) for n in rng.integers(1, 400, rows)]}
    )


SOURCES: dict[str, Callable[[np.random.Generator], pd.DataFrame]] = {
    "records.csv": _records,
    "pixels.csv": _pixels,
    "documents.csv": _documents,
    "records.jsonl": _records,
    "tokens.jsonl": _tokens,
    "documents.jsonl": _documents,
}


def _file(name: str) -> Path:
    path = DATA / name
    if not path.exists():
        DATA.mkdir(exist_ok=True)
        frame, partial = SOURCES[name](np.random.default_rng(0)), path.with_suffix(".partial")
        if path.suffix == ".csv":
            frame.to_csv(partial, index=False)
        else:
            frame.to_json(partial, orient="records", lines=True)
        partial.rename(path)
    return path


def measure(rounds: int) -> None:
    print("text to Parquet: flightsrv warm, against pyarrow's reader and write_table (target 1)")
    for name in SOURCES:
        path, ours, theirs = _file(name), [], []
        read = pyarrow.csv.read_csv if path.suffix == ".csv" else pyarrow.json.read_json
        for _ in range(rounds):
            with tempfile.TemporaryDirectory(dir=DATA) as folder:
                ours.append(warm(path, "--cache", Path(folder, "cache"))[0])
                start = time.perf_counter()
                pq.write_table(read(path), Path(folder, "out.parquet"))
                theirs.append(time.perf_counter() - start)
        size = path.stat().st_size / 1e6
        print(
            f"  {name:<18}{size:>4.0f} MB  {size / median(ours):>4.0f} MB/s against {size / median(theirs):>4.0f}: "
            f"{median(theirs) / median(ours):.2f}x",
            flush=True,
        )


def scale() -> None:
    print(f"ten times the rows, with --memory {MEMORY}")
    for name in ("records.csv", "pixels.csv", "records.csv.gz", "tokens.jsonl"):
        head, _, body = _file(name.removesuffix(".gz")).read_bytes().partition(b"\n")
        pieces = [gzip.compress(piece, 1) if name.endswith(".gz") else piece for piece in (head + b"\n", body)]
        figures = []
        for copies in (1, 10):
            with tempfile.TemporaryDirectory(dir=DATA) as folder:
                with Path(folder, name).open("wb") as out:
                    out.writelines([pieces[0], *[pieces[1]] * copies])
                figures.append(timed_warm(out.name, "--cache", Path(folder, "cache"), "--memory", MEMORY))
        (seconds, peak), (more_seconds, more_peak) = figures
        print(f"  {name:<18}time {more_seconds / seconds:.1f}x, peak {peak:.0f} and {more_peak:.0f} MiB", flush=True)
