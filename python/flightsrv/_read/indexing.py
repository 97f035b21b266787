"""Fetches a dataset's rows one by one: by their indices, or all in stored order."""

import operator
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from .._arrays.rows import rows_of
from .._client import calls
from .._client.calls import JSON
from .._client.holds import Hold
from .._client.server import Server
from .epochs import Epochs
from .position.cursor import Point

_MOST_INDICES = 50_000  # in one call, which then fits a server's default --max-request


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
    return [_position(item, length) for item in ([index] if is_one else index)], is_one


def _position(index: Any, length: int) -> int:
    if isinstance(index, bool | np.bool_) or not hasattr(index, "__index__"):
        raise TypeError(
            f"a row's index is an integer, not {index!r:.80}; to choose rows by their values, use data.filter(…)"
        )
    position = operator.index(index)
    if not -length <= position < length:
        raise IndexError(f"there is no row {position}: the dataset has {length:,}")
    return position % length


def fetch(server: Server, request: JSON, indices: list[int]) -> list[dict[str, Any]]:
    rows = []
    for first in range(0, len(indices), _MOST_INDICES):
        for batch, _ in server.gather(calls.get, request | {"rows": indices[first : first + _MOST_INDICES]}):
            rows += rows_of(batch)
    return rows


def scan(server: Server, request: JSON) -> Iterator[dict[str, Any]]:
    epochs = Epochs(server, request | {"shuffle": False, "epoch": 0}, num_epochs=1)
    hold = Hold(server, [epochs.dataset])  # the stream's own ends if the server restarts
    with hold.taken(), closing(epochs.read(Point(epochs.dataset, 0), threading.Event())) as stream:
        for _, served, _ in stream:
            yield from rows_of(served.record)
