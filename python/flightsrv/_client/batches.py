"""A batch as it arrives from the server: over gRPC, or in shared memory."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


@dataclass(slots=True)
class GrpcBatch:
    schema: pa.Schema  # the same object for every batch of a stream
    metadata: bytes
    record: pa.RecordBatch

    @property
    def rows(self) -> int:
        return int(self.record.num_rows)


@dataclass(slots=True)
class SharedBatch:
    """An Arrow IPC message in a segment. The server does not reuse the segment while any array points into it."""

    schema: pa.Schema
    metadata: bytes
    memory: NDArray[np.uint8]
    start: int
    end: int
    rows: int
    buffers: tuple[int, ...]  # the offsets of each column's first and last buffer; 0 if it has a null
    may_view: bool  # False if the user holds so many segments that arrays must be copied

    @property
    def record(self) -> pa.RecordBatch:
        return pa.ipc.read_record_batch(pa.py_buffer(self.memory[self.start : self.end]), self.schema)


ServedBatch = GrpcBatch | SharedBatch
