"""The generated datasets. Each has an `id` column, by which a run proves that it saw every row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench import photos

DATA = Path(__file__).parent / ".data"


@dataclass(frozen=True)
class Workload:
    name: str
    rows: int
    batch_size: int
    columns: Callable[[np.random.Generator, int], dict[str, object]]

    @property
    def batches(self) -> int:
        return -(-self.rows // self.batch_size)

    def file(self) -> Path:
        """Returns the workload as Parquet, written with pyarrow's defaults on first use."""
        path = DATA / f"{self.name}.parquet"
        if not path.exists():
            DATA.mkdir(exist_ok=True)
            table = pa.table({"id": np.arange(self.rows), **self.columns(np.random.default_rng(0), self.rows)})
            partial = path.with_suffix(".partial")
            pq.write_table(table, partial)
            partial.rename(path)
        return path

    def pieces(self, size: int = 5_000) -> Iterator[pa.Table]:
        """Generates rows like the file's, a few at a time."""
        rng = np.random.default_rng(0)
        for start in range(0, self.rows, size):
            ids = np.arange(start, min(start + size, self.rows))
            yield pa.table({"id": ids, **self.columns(rng, len(ids))})

    def check_epoch(self, batches: list[Any]) -> None:
        """Fails unless these batches of ids hold each row once, and shuffled."""
        ids, stored = np.concatenate(batches), np.arange(self.rows)
        if not np.array_equal(np.sort(ids), stored) or np.array_equal(ids, stored):
            raise RuntimeError(f"{self.name}: an epoch is not a shuffle of the rows")


def dense(rng: np.random.Generator, rows: int) -> dict[str, object]:
    return {"pixels": pa.FixedSizeListArray.from_arrays(rng.random(rows * 784, dtype=np.float32), 784)}


def tabular(rng: np.random.Generator, rows: int) -> dict[str, object]:
    floats = {f"f{i}": rng.random(rows, dtype=np.float32) for i in range(20)}
    integers = {f"i{i}": rng.integers(0, 1 << 20, rows) for i in range(20)}
    return {**floats, **integers}


def tokens(rng: np.random.Generator, rows: int) -> dict[str, object]:
    lengths = rng.lognormal(5.6, 0.68, rows).clip(1, 2048).astype(np.int32)
    offsets = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
    return {"tokens": pa.ListArray.from_arrays(offsets, rng.integers(0, 50_000, offsets[-1], dtype=np.int32))}


def jpegs(rng: np.random.Generator, rows: int) -> dict[str, object]:
    return {"image": pa.array(list(photos.jpegs(rng, rows)), pa.binary())}


WORKLOADS = {
    w.name: w
    for w in [
        Workload("dense", 100_000, 256, dense),
        Workload("tabular", 2_000_000, 4096, tabular),
        Workload("tokens", 200_000, 64, tokens),
        Workload("jpegs", 10_000, 64, jpegs),
    ]
}
