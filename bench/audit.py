"""Checks what a loader delivered, and measures how well it was shuffled."""

from typing import Any

import numpy as np
import pyarrow as pa

from bench import packing
from bench.contenders.contender import CORES, Layout
from bench.delivery import Delivery
from bench.workloads import Workload

FULL_MIXING = 0.9  # a whole shuffle measures 1, give or take a few hundredths
MIXING_BATCHES = 16  # of each turn


class Audit:
    """Follows one loader's epochs, turn by turn."""

    def __init__(self, workload: Workload, source: pa.Table, layout: Layout) -> None:
        self.workload, self.source, self.layout = workload, source, layout
        self.seen, self.sizes = np.zeros(workload.rows, bool), list[int]()
        self.beginnings: set[bytes] = set()
        self.mixings: list[float] = []
        self.ended_batches = 0  # in epochs that have ended

    def add(self, given: Delivery) -> None:
        """Fails if an id came twice or not at all, a batch has the wrong size, or a sampled row is not the source's."""
        if given.ids:
            if not self.sizes:
                self.begin_epoch(given.ids[0])
            self.seen[np.concatenate(given.ids)] = True
            self.sizes += map(len, given.ids)
            self.mixings += [
                mixing(ids, self.workload.rows) for ids in given.ids[:: len(given.ids) // MIXING_BATCHES + 1]
            ]
        if np.count_nonzero(self.seen) != sum(self.sizes):
            raise RuntimeError("an id came twice in an epoch")
        for row in given.sample:
            expected = self.expected(row)
            if row.keys() != expected.keys() or not all(same(row[name], expected[name]) for name in row):
                raise RuntimeError(f"row {row['id']} differs from the source")
        if given.ended_epoch:
            self.end_epoch()

    def begin_epoch(self, ids: Any) -> None:
        if ids.tobytes() in self.beginnings:
            raise RuntimeError("two epochs began with the same batch")
        self.beginnings.add(ids.tobytes())

    def end_epoch(self) -> None:
        if not self.seen.all():
            raise RuntimeError("an epoch left rows out")
        short = sum(size != self.workload.batch_size for size in self.sizes)
        if self.layout != "packed" and (short > CORES or max(self.sizes) > self.workload.batch_size):
            raise RuntimeError("a batch has the wrong size")  # only each worker's last may be short
        self.ended_batches += len(self.sizes)
        self.seen[:], self.sizes = False, []

    def expected(self, row: dict[str, Any]) -> dict[str, Any]:
        if self.layout == "packed":
            return packed_row(self.source, row["id"][: row["id_length"]], len(row["id"]))
        stored = stored_row(self.source, row["id"])
        if self.layout == "ragged":
            return stored | {name: np.frombuffer(v, np.uint8) for name, v in stored.items() if type(v) is bytes}
        for name in (field.name for field in self.source.schema if pa.types.is_list(field.type)):
            stored |= {name: filled(stored[name], len(row[name])), f"{name}_length": np.int32(len(stored[name]))}
        return stored


def mixing(ids: Any, rows: int) -> float:
    """Cuts the table into as many equal stretches as the batch has rows, and counts those that the batch draws on.

    The count is given as a share of what a whole shuffle draws on.
    """
    size = len(ids)
    return float(len(np.unique(ids * size // rows)) / (size * (1 - (1 - 1 / size) ** size)))


def stored_row(source: pa.Table, number: int) -> dict[str, Any]:
    """Goes through Python's values, to share no code with the conversions that it checks."""
    (row,) = source.slice(number, 1).to_pylist()
    for field in source.schema:
        if not pa.types.is_binary(field.type):
            row[field.name] = np.array(row[field.name], getattr(field.type, "value_type", field.type).to_pandas_dtype())
    return dict(row)


def packed_row(source: pa.Table, ids: Any, width: int) -> dict[str, Any]:
    cells = [stored_row(source, number)["tokens"] for number in ids]
    parts = {
        "tokens": cells,
        "tokens_segment_ids": [np.full_like(cell, at + 1) for at, cell in enumerate(cells)],
        "tokens_positions": [np.arange(len(cell), dtype=np.int32) for cell in cells],
    }
    row = {name: filled(np.concatenate(arrays), packing.LENGTH) for name, arrays in parts.items()}
    return row | {"id": filled(ids, width), "id_length": np.int32(len(ids))}


def filled(values: Any, length: int) -> Any:
    return np.pad(values, (0, max(0, length - len(values))))


def same(found: Any, expected: Any) -> bool:
    if isinstance(expected, bytes):
        return isinstance(found, bytes) and found == expected
    return bool(found.dtype == expected.dtype and np.array_equal(found, expected))
