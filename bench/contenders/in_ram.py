"""The whole table in the trainer's RAM, read from an uncompressed Arrow file."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.arrays import Batch, Ragged, pad, split, to_numpy
from bench.contenders.contender import (
    CORES,
    JPEGS,
    MAIN_CASES,
    PACKED,
    RAGGED,
    Contender,
    Format,
    Layout,
    Loader,
    Setting,
    in_threads,
)
from bench.packing import Packer
from bench.workloads import Workload

FILE = "rows.arrow"


def write(workload: Workload, folder: Path) -> None:
    """One contiguous batch is the form that `take` is fastest on."""
    table = pq.read_table(workload.file()).combine_chunks()
    with pa.ipc.new_stream(str(folder / FILE), table.schema) as writer:
        writer.write_table(table)


def open_numpy(setting: Setting, tuned: bool = False) -> Loader:
    """Takes from copies, which lie in the huge pages that NumPy asks for. A list column is held as an array a row.

    Tuned, it has threads, and holds scalar columns as records, so that a row is one read.
    """
    columns, lists = {}, {}
    stored = pa.ipc.open_stream(pa.memory_map(str(setting.folder / FILE))).read_next_batch()
    for name, column in to_numpy(stored, ragged=True).items():
        if isinstance(column, Ragged):
            lists[name] = split(column.values.copy(), column.offsets), np.diff(column.offsets)
        else:
            columns[name] = column.copy()
    packer = Packer(columns["id"], *lists["tokens"]) if lists else None
    scalars = [name for name, column in columns.items() if tuned and column.ndim == 1]
    records = np.empty(setting.workload.rows, [(name, columns[name].dtype) for name in scalars])
    for name in scalars:
        records[name] = columns.pop(name)
    whole = records.view(f"V{records.itemsize}") if scalars else None  # with no fields, `take` releases the GIL

    def take(layout: Layout, rows: Any) -> Batch:
        batch = {name: column.take(rows, axis=0) for name, column in columns.items()}
        if whole is not None:
            taken = whole.take(rows).view(records.dtype)
            batch |= {name: taken[name].copy() for name in scalars}
        for name, (cells, lengths) in lists.items():
            found = [cells[row] for row in rows.tolist()]
            if layout == "ragged":
                batch[name] = Ragged(np.concatenate(found), np.concatenate([[0], lengths[rows].cumsum()]))
            else:
                batch[name], batch[f"{name}_length"] = pad(found), lengths[rows]
        return batch

    def read(epoch: int, layout: Layout) -> Iterable[Batch]:
        if packer and layout == "packed":
            return packer.batches(setting.shuffled(epoch))
        return in_threads(partial(take, layout), setting.order(epoch), CORES if tuned else 0)

    return read


def open_pyarrow(setting: Setting, threads: int = 0) -> Loader:
    stored = pa.ipc.open_stream(pa.OSFile(str(setting.folder / FILE))).read_next_batch()
    return lambda epoch, layout: in_threads(
        lambda rows: to_numpy(stored.take(rows), layout == "ragged"), setting.order(epoch), threads
    )


ARROW = Format("arrow", write, "pyarrow")
# An array of `bytes` objects is indexed without reading one, so NumPy has no rate on JPEGs.
NUMPY = Contender("numpy", "NumPy in RAM", "numpy", ARROW, open_numpy, cases=(*MAIN_CASES, RAGGED, PACKED))
TUNED_NUMPY = replace(
    NUMPY,
    key="numpy-tuned",
    name="NumPy in RAM, tuned",
    open=partial(open_numpy, tuned=True),
    cases=(*MAIN_CASES, RAGGED),
)
PYARROW = Contender("pyarrow", "pyarrow in RAM", "pyarrow", ARROW, open_pyarrow, cases=(*MAIN_CASES, RAGGED, *JPEGS))
TUNED_PYARROW = replace(
    PYARROW, key="pyarrow-tuned", name="pyarrow in RAM, tuned", open=partial(open_pyarrow, threads=CORES)
)
