"""A batch as it arrives: over gRPC, or in shared memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._arrays.containers import copy

_SMALL_SHARE = 256
_FEW_BYTES = 4 << 10  # of scalars, which are copied in less time than it takes to align them


@dataclass(slots=True)
class Sent:
    schema: pa.Schema  # the same object for all of a stream
    metadata: bytes
    record: pa.RecordBatch

    @property
    def rows(self) -> int:
        return int(self.record.num_rows)


@dataclass(slots=True)
class Lent:
    """An Arrow IPC message in a segment, which the server leaves alone while any array points into it."""

    schema: pa.Schema
    metadata: bytes
    memory: NDArray[np.uint8]
    start: int
    end: int
    rows: int
    places: tuple[int, ...]  # for each column, where it begins and where its values do; 0 if it has a null
    may_keep: bool  # or else the user holds so many segments already that arrays are to be copies

    @property
    def record(self) -> pa.RecordBatch:
        return pa.ipc.read_record_batch(pa.py_buffer(self.memory[self.start : self.end]), self.schema)

    def keep(self, view: NDArray[Any], of_scalars: bool = False) -> NDArray[Any]:
        """Copies a small array, such as the labels that a loop collects, so that it does not hold a whole segment."""
        if self.may_keep and view.nbytes * _SMALL_SHARE > len(self.memory):
            return view
        return view.copy() if of_scalars and view.nbytes <= _FEW_BYTES else copy(view)


Served = Sent | Lent
