"""Stores a row as one string of bytes, for the libraries that read a row at a time.

They then decode nothing for each row or column, and NumPy decodes a batch at once. Typed fields are slower in all.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.arrays import Batch, pad, split, to_numpy
from bench.contenders.contender import CORES, Loader, Setting
from bench.workloads import Workload


def fixed_part(schema: pa.Schema) -> Any:
    """Returns the dtype of a record's start. The values of a list column, if there is one, follow it."""
    fields: list[Any] = []
    for field in schema:
        if pa.types.is_fixed_size_list(field.type):
            fields.append((field.name, field.type.value_type.to_pandas_dtype(), field.type.list_size))
        elif not pa.types.is_list(field.type):
            fields.append((field.name, field.type.to_pandas_dtype()))
    return np.dtype(fields)


def encode(workload: Workload) -> Iterator[bytes]:
    for rows in pq.ParquetFile(workload.file()).iter_batches():
        columns, starts = to_numpy(rows, ragged=True), np.empty(len(rows), fixed_part(rows.schema))
        for name in starts.dtype.names or ():
            starts[name] = columns.pop(name)
        records = starts.view(f"V{starts.itemsize}").tolist()
        for column in columns.values():
            records = [start + cell.tobytes() for start, cell in zip(records, split(*column), strict=True)]
        yield from records


class Decoder:
    """Turns records into a batch. It is a class so that it can be sent to a worker."""

    def __init__(self, workload: Workload) -> None:
        schema = pq.read_schema(workload.file())
        self.fixed = fixed_part(schema)
        self.lists = {f.name: np.dtype(f.type.value_type.to_pandas_dtype()) for f in schema if pa.types.is_list(f.type)}

    def __call__(self, records: Sequence[bytes]) -> Batch:
        size = self.fixed.itemsize
        starts = np.frombuffer(b"".join([record[:size] for record in records] if self.lists else records), self.fixed)
        batch = {name: starts[name].copy() for name in self.fixed.names}
        for name, dtype in self.lists.items():
            batch |= padded(name, [np.frombuffer(record, dtype, -1, size) for record in records])
        return batch

    def from_column(self, column: pa.ChunkedArray) -> Batch:
        """Takes records of one size, which lie end to end in Arrow's buffer."""
        return self([column.combine_chunks().buffers()[-1][: len(column) * self.fixed.itemsize]])

    def from_samples(self, samples: Sequence[dict[str, bytes]]) -> Batch:
        return self([sample["row"] for sample in samples])


def torch_loader(setting: Setting, data: Any, **batching: Any) -> Loader:
    """Has workers only where they pay. On local dense rows and tokens, sending a batch costs more than making it."""
    from torch.utils.data import DataLoader

    workers = CORES if setting.workload.name == "tabular" or setting.paced or setting.url else 0
    collate = Decoder(setting.workload).from_samples
    loader = DataLoader(data, num_workers=workers, persistent_workers=workers > 0, collate_fn=collate, **batching)
    return lambda *_: loader


def padded(name: str, cells: list[Any]) -> Batch:
    return {name: pad(cells), f"{name}_length": np.fromiter(map(len, cells), np.int32, len(cells))}
