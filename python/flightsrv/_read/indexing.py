"""Reads a dataset as rows: by their indices, or all in stored order."""

import operator
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from .._arrays import rows_of
from .._client import JSON, Hold, Server, calls
from .epochs import Epochs
from .order_choice import LATEST
from .position import Position

_MAX_INDICES = 50_000  # in one call, to stay within a server's default --max-request


def indices_of(index: Any, length: int) -> tuple[list[int], bool]:
    """Returns the indices that a subscript stands for, and whether it is a single one."""
    if isinstance(index, slice):
        return list(range(length)[index]), False
    if isinstance(index, str | bytes):
        raise TypeError(
            f"a dataset is indexed by row, not by column; write data[0][{index!r}] for one value, "
            f"[row[{index!r}] for row in data] for all, or data.make_reader(columns={index!r}) for batches"
        )
    index = index.tolist() if hasattr(index, "tolist") else index
    is_one = not isinstance(index, Iterable)
    return [_checked_index(item, length) for item in ([index] if is_one else index)], is_one


def _checked_index(index: Any, length: int) -> int:
    if isinstance(index, bool | np.bool_) or not hasattr(index, "__index__"):
        raise TypeError(
            f"a row's index is an integer, not {index!r:.80}; to choose rows by their values, use data.filter(…)"
        )
    number = operator.index(index)
    if not -length <= number < length:
        raise IndexError(f"there is no row {number}: the dataset has {length:,}")
    return number % length


def fetch(server: Server, request: JSON, indices: list[int]) -> list[dict[str, Any]]:
    rows = []
    for first in range(0, len(indices), _MAX_INDICES):
        for batch, _ in server.gather(calls.get, request | {"rows": indices[first : first + _MAX_INDICES]}):
            rows += rows_of(batch)
    return rows


def scan(server: Server, request: JSON) -> Iterator[dict[str, Any]]:
    epochs = Epochs(server, request | {"shuffle": False, "epoch": 0, "order": LATEST}, num_epochs=1)
    hold = Hold(server, [epochs.dataset])  # a stream holds its dataset too, but not across a restart of the server
    hold.take()
    with closing(hold), closing(epochs.read(Position(epochs.dataset, 0), None)) as stream:
        for _, served, _ in stream:
            yield from rows_of(served.record)
