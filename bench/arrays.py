"""Turns Arrow batches into the arrays that make_reader gives, for the loaders that stop at Arrow."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

Batch = dict[str, Any]


class Ragged(NamedTuple):
    """Has the fields of flightsrv.Ragged, which Lance's environment cannot import."""

    values: Any
    offsets: Any


def to_numpy(rows: pa.RecordBatch | pa.Table, ragged: bool) -> Batch:
    """Avoids copies where it can. Most arrays are then read-only, so a peer does less work than flightsrv."""
    batch: Batch = {}
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        is_binary = pa.types.is_binary(column.type)
        if isinstance(column, pa.ChunkedArray) and (ragged or not is_binary):  # `bytes` need no joining first
            column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        if isinstance(column, pa.FixedSizeListArray):
            batch[name] = column.flatten().to_numpy().reshape(len(column), -1)
        elif isinstance(column, pa.ListArray):
            values, offsets = column.flatten().to_numpy(), column.offsets.to_numpy()
            offsets = offsets - offsets[0]
            if ragged:
                batch[name] = Ragged(values, offsets)
            else:
                batch[name], batch[f"{name}_length"] = pad(split(values, offsets)), offsets[1:] - offsets[:-1]
        elif is_binary and ragged:
            _, ends, data = column.buffers()
            offsets = np.frombuffer(ends, np.int32, len(column) + 1, 4 * column.offset)
            batch[name] = Ragged(np.frombuffer(data, np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0])
        else:
            batch[name] = column.to_numpy(zero_copy_only=False)
    return batch


def split(values: Any, offsets: Any) -> list[Any]:
    return [values[start:end] for start, end in pairwise(offsets.tolist())]


def pad(rows: list[Any]) -> Any:
    """For rows of hundreds of values, a copy for each is quicker than one assignment through a mask."""
    padded = np.zeros((len(rows), max(map(len, rows))), rows[0].dtype)
    for at, row in enumerate(rows):
        padded[at, : len(row)] = row
    return padded
