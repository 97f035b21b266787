"""The loaders that are compared, each with the fastest settings that were found for a whole shuffle.

A loader imports its library when it is opened, since no one environment has them all.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.arrays import Batch, Ragged, pad, split, to_numpy
from bench.workloads import Workload

OURS, OURS_OVER_GRPC = "flightsrv", "flightsrv, over gRPC"
HUGGING_FACE, LANCE = "Hugging Face", "Lance"
PYARROW, NUMPY = "pyarrow, all in RAM", "NumPy, all in RAM"
TUNED_PYARROW, TUNED_NUMPY = "pyarrow, tuned", "NumPy, tuned"

LANCE_THREADS, RAM_THREADS, HUGGING_FACE_WORKERS = 4, 2, 2


@dataclass(frozen=True)
class Turn:
    """What a loader reads in one round: an epoch, or one of several parts (legs) of it. Only peers read legs."""

    epoch: int
    ragged: bool  # or else lists are padded, and binary values are `bytes`
    leg: int = 0
    legs: int = 1


Loader = Callable[[Turn], Iterable[Batch]]


@dataclass(frozen=True)
class Setting:
    workload: Workload
    source: Path
    folder: Path  # for a peer's own copy of the data
    server: str

    def rows(self) -> pa.RecordBatch:
        (rows,) = pq.read_table(self.source).combine_chunks().to_batches()
        return rows

    def order(self, turn: Turn) -> list[Any]:
        """Returns the row numbers of each batch."""
        order, size = np.random.default_rng(turn.epoch).permutation(self.workload.rows), self.workload.batch_size
        return [order[start : start + size] for start in range(0, len(order), size)[turn.leg :: turn.legs]]


def taking(setting: Setting, take: Callable[[Any, bool], Batch], threads: int = 1) -> Loader:
    """With threads, it takes several batches at once, which helps where `take` releases the GIL."""

    def read(turn: Turn) -> Iterator[Batch]:
        pending: deque[Future[Batch]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for rows in setting.order(turn):
                pending.append(pool.submit(take, rows, turn.ragged))
                if len(pending) > threads:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)

    return read if threads > 1 else lambda turn: (take(rows, turn.ragged) for rows in setting.order(turn))


def open_flightsrv(setting: Setting, **options: Any) -> Loader:
    import flightsrv

    data = flightsrv.open(setting.workload.name, server=setting.server)
    lists = [name for name, field in data.schema.items() if None in field.shape]
    files = [name for name, field in data.schema.items() if field.dtype == "binary"]
    ragged: dict[str, Any] = {"layout": dict.fromkeys(lists + files, "ragged")}
    if files:
        ragged["transforms"] = {"as_bytes": files}
    return lambda turn: data.make_reader(
        batch_size=setting.workload.batch_size, epoch=turn.epoch, **options, **(ragged if turn.ragged else {})
    )


def open_numpy(setting: Setting, tuned: bool = False) -> Loader:
    """Indexes copies, which lie in the huge pages that NumPy asks for. A list column is held as an array a row.

    Tuned, it has threads, and holds scalar columns as records, so that a row is one read.
    """
    columns, lists = {}, {}
    for name, column in to_numpy(setting.rows(), ragged=True).items():
        if isinstance(column, Ragged):
            lists[name] = split(column.values.copy(), column.offsets), np.diff(column.offsets)
        else:
            columns[name] = column.copy()
    scalars = [name for name, column in columns.items() if tuned and column.ndim == 1]
    records = np.empty(setting.workload.rows, [(name, columns[name].dtype) for name in scalars])
    for name in scalars:
        records[name] = columns.pop(name)
    whole = records.view(f"V{records.itemsize}") if scalars else None  # with no fields, `take` releases the GIL

    def take(rows: Any, ragged: bool) -> Batch:
        batch = {name: column[rows] for name, column in columns.items()}
        if whole is not None:
            taken = whole.take(rows).view(records.dtype)
            batch |= {name: taken[name].copy() for name in scalars}
        for name, (cells, lengths) in lists.items():
            found = [cells[row] for row in rows.tolist()]
            if ragged:
                batch[name] = Ragged(np.concatenate(found), np.concatenate([[0], lengths[rows].cumsum()]))
            else:
                batch[name], batch[f"{name}_length"] = pad(found), lengths[rows]
        return batch

    return taking(setting, take, RAM_THREADS if tuned else 1)


def open_pyarrow(setting: Setting, threads: int = 1) -> Loader:
    """One contiguous batch is the form that `take` is fastest on."""
    everything = setting.rows()
    return taking(setting, lambda rows, ragged: to_numpy(everything.take(rows), ragged), threads)


def open_hugging_face(setting: Setting) -> Loader:
    """Indexes a Dataset in the "arrow" format, which is up to four times as fast as the "numpy" one.

    It is held in RAM as one chunk, which on tabular beats mapped files and elsewhere ties. `shuffle().iter()` is no
    faster, `flatten_indices` costs an epoch or more, and an IterableDataset shuffles only within a buffer.
    """
    import datasets

    table = pa.Table.from_batches([setting.rows()])
    data = datasets.Dataset(table, fingerprint=setting.workload.name).with_format("arrow")

    if setting.workload.name != "tabular":
        return lambda turn: (to_numpy(data[rows.tolist()], turn.ragged) for rows in setting.order(turn))

    # Only here does making a batch cost more than sending it from a worker.
    from torch.utils.data import DataLoader

    return lambda turn: DataLoader(
        data,
        sampler=setting.order(turn),
        batch_size=None,
        num_workers=HUGGING_FACE_WORKERS,
        collate_fn=lambda found: to_numpy(found, turn.ragged),
        multiprocessing_context="fork",  # so that the workers share the table
    )


def open_lance(setting: Setting) -> Loader:
    """Takes sorted rows from one fragment, in threads.

    Tabular's columns go in a packed struct, which is one read for a row. Each workload has the faster of the formats.
    """
    import lance

    table = pa.Table.from_batches([setting.rows()])
    packed = setting.workload.name == "tabular"
    if packed:
        structs = table.to_struct_array()
        table = pa.table([structs], pa.schema([pa.field("row", structs.type, metadata={"packed": "true"})]))
    version = "2.0" if setting.workload.name in ("tabular", "jpegs") else "2.1"
    data = lance.write_dataset(
        table, setting.folder / "lance", data_storage_version=version, max_rows_per_file=len(table)
    )

    def take(rows: Any, ragged: bool) -> Batch:
        found = data.take(np.sort(rows))
        return to_numpy(pa.Table.from_struct_array(found["row"]) if packed else found, ragged)

    return taking(setting, take, LANCE_THREADS)


CONTENDERS: dict[str, Callable[[Setting], Loader]] = {
    OURS: open_flightsrv,
    OURS_OVER_GRPC: partial(open_flightsrv, shared_memory=False),
    HUGGING_FACE: open_hugging_face,
    LANCE: open_lance,
    PYARROW: open_pyarrow,
    NUMPY: open_numpy,
    TUNED_PYARROW: partial(open_pyarrow, threads=RAM_THREADS),
    TUNED_NUMPY: partial(open_numpy, tuned=True),
}
