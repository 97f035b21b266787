"""Times a loader, and checks what it delivered."""

import time
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from bench.arrays import Batch
from bench.workloads import Workload

SAMPLED_ROWS = 32  # of an epoch; few, since copying them is timed


@dataclass(frozen=True)
class Delivery:
    seconds: float
    ids: list[Any]  # of each batch
    sample: list[dict[str, Any]]  # whole rows

    @property
    def rate(self) -> float:
        return sum(map(len, self.ids)) / self.seconds


def time_batches(workload: Workload, start: Callable[[], Iterable[Batch]]) -> Delivery:
    """Keeps only copies and drops each batch, as a trainer does, so that a loader can reuse its memory."""
    stride = max(1, workload.batches // SAMPLED_ROWS)
    ids, sample, began = [], [], time.perf_counter()
    for step, batch in enumerate(start()):
        ids.append(batch["id"].copy())
        if step % stride == 0:
            sample.append({name: copy(cell(column, step % len(ids[-1]))) for name, column in batch.items()})
    return Delivery(time.perf_counter() - began, ids, sample)


def cell(column: Any, row: int) -> Any:
    if isinstance(column, np.ndarray):
        return column[row]
    return column.values[column.offsets[row] : column.offsets[row + 1]]


def check(legs: list[Delivery], workload: Workload, source: pa.Table, ragged: bool) -> None:
    """Fails unless the legs make up a whole shuffle in full batches, and the sampled rows are the source's."""
    batches = [ids for leg in legs for ids in leg.ids]
    workload.check_epoch(batches)
    if len(batches) != workload.batches or max(map(len, batches)) != workload.batch_size:
        raise RuntimeError("a batch has the wrong size")
    # Uniformly drawn ids have a standard deviation of 0.29 of the rows. Those from one buffer have far less.
    if np.median([ids.std() for ids in batches]) < 0.25 * workload.rows:
        raise RuntimeError("the batches are not drawn from the whole dataset")
    for row in (row for leg in legs for row in leg.sample):
        expected = stored_row(source, row["id"])
        if ragged:
            expected |= {name: np.frombuffer(file, np.uint8) for name, file in expected.items() if type(file) is bytes}
        else:
            for name in (field.name for field in source.schema if pa.types.is_list(field.type)):
                length = len(expected[name])
                expected[name] = np.pad(expected[name], (0, max(0, len(row[name]) - length)))
                expected[f"{name}_length"] = np.int32(length)
        if row.keys() != expected.keys() or not all(same(row[name], expected[name]) for name in row):
            raise RuntimeError(f"row {row['id']} differs from the source")


def stored_row(source: pa.Table, number: int) -> dict[str, Any]:
    """Goes through Python's values, to share no code with the conversions that it checks."""
    (row,) = source.slice(number, 1).to_pylist()
    for field in source.schema:
        if not pa.types.is_binary(field.type):
            row[field.name] = np.array(row[field.name], getattr(field.type, "value_type", field.type).to_pandas_dtype())
    return dict(row)


def same(found: Any, expected: Any) -> bool:
    if isinstance(expected, bytes):
        return isinstance(found, bytes) and found == expected
    return bool(found.dtype == expected.dtype and np.array_equal(found, expected))
