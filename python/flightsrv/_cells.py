"""Turns a column of Python values or of NumPy rows into Arrow, and changes no value."""

import datetime
import math
import numbers
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ._errors import InputError


@contextmanager
def blaming(column: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"column {column!r}: {error}; give its values one plain type, or leave it out") from None


def is_tensor(value: object) -> bool:
    """Reports whether NumPy can view a value: an array, a framework's tensor or an image."""
    return not isinstance(value, np.generic) and (hasattr(value, "__array__") or hasattr(value, "__array_interface__"))


def as_numpy(tensor: Any) -> NDArray[Any]:
    if hasattr(tensor, "detach"):
        tensor = tensor.detach().cpu()
    return tensor if isinstance(tensor, np.ma.MaskedArray) else np.asarray(tensor)


def from_numpy(rows: NDArray[Any]) -> pa.Array:
    """Converts an array whose first axis is the rows."""
    flat = rows.reshape(-1)
    if flat.dtype == object:
        array = from_cells(flat.tolist())
    elif flat.dtype.kind == "S":  # Arrow would end each value at its first zero byte
        array = pa.array(flat.tolist(), pa.binary())
    else:
        array = _whole(pa.array(flat.astype(flat.dtype.newbyteorder("="), copy=False)))
    for axis in range(rows.ndim - 1, 0, -1):
        kind = pa.list_(array.type, rows.shape[axis])
        array = pa.Array.from_buffers(kind, math.prod(rows.shape[:axis]), [None], children=[array])
    return array


def from_cells(cells: Sequence[Any], *, nan_is_null: bool = False) -> pa.Array:
    """Converts values of any kind and depth. None is null, as is NaN in place of text or an array."""
    samples = dict(zip(map(type, cells), cells, strict=True))
    kinds = {_kind(sample) for sample in samples.values()} - {None}
    if "number" in kinds and (len(kinds) > 1 or nan_is_null):
        cells = [None if isinstance(cell, float) and math.isnan(cell) else cell for cell in cells]
        samples = dict(zip(map(type, cells), cells, strict=True))
        kinds = {_kind(sample) for sample in samples.values()} - {None}
    if any(_kind(sample) is None for sample in samples.values() if sample is not None):
        cells = [None if _kind(cell) is None else cell for cell in cells]
    if len(kinds) > 1:  # Arrow would make True a 1.0, or cut the time off a datetime
        raise TypeError(f"it mixes values of the kinds {' and '.join(sorted(map(str, kinds)))}")
    if kinds == {"array"}:
        return _from_arrays(cells)
    if kinds == {"dict"}:
        return _from_dicts(cells)
    if any(map(is_tensor, samples.values())):  # of no dimensions
        cells = [cell if cell is None else as_numpy(cell)[()] for cell in cells]
    try:
        return _whole(pa.array(cells))
    except OverflowError:
        return pa.array(cells, pa.uint64())


_KINDS: list[tuple[Any, str]] = [
    (str, "text"),
    ((bool, np.bool_), "bool"),
    (np.timedelta64, "timedelta"),
    ((numbers.Real, np.floating), "number"),
    ((bytes, bytearray, memoryview), "bytes"),
    ((datetime.datetime, np.datetime64), "datetime"),
    (datetime.timedelta, "timedelta"),
    (Mapping, "dict"),
    ((list, tuple), "array"),
]


def _kind(cell: Any) -> str | None:
    pandas = sys.modules.get("pandas")
    if cell is None or (pandas and (cell is pandas.NA or cell is pandas.NaT)):
        return None
    if is_tensor(cell):
        return _kind(as_numpy(cell)[()]) if getattr(cell, "ndim", 1) == 0 else "array"
    return next((name for types, name in _KINDS if isinstance(cell, types)), type(cell).__name__)


def _from_arrays(cells: Sequence[Any]) -> pa.Array:
    rows = [as_numpy(cell) if is_tensor(cell) else cell for cell in cells if cell is not None]
    filled = [row for row in rows if len(row)] or rows
    forms = {(row.dtype, row.ndim) if isinstance(row, np.ndarray) else None for row in filled}
    if len(forms) == 1 and None not in forms:
        values = _from_tensors(filled)
    else:
        values = from_cells([value for row in rows for value in row])
    return _lists(
        [0 if cell is None else len(as_numpy(cell) if is_tensor(cell) else cell) for cell in cells], values, cells
    )


def _from_tensors(rows: list[NDArray[Any]]) -> pa.Array:
    """Returns what lies below the first axis of arrays that have one dtype and rank."""
    join = np.ma.concatenate if any(isinstance(row, np.ma.MaskedArray) for row in rows) else np.concatenate
    values = from_numpy(join([row.reshape(-1) for row in rows]))
    shapes = np.array([row.shape for row in rows])
    for axis in range(shapes.shape[1] - 1, 0, -1):
        values = _lists(np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1)), values)
    return values


def _from_dicts(cells: Sequence[Any]) -> pa.Array:
    keys = list(dict.fromkeys(key for cell in cells if cell is not None for key in cell))
    if not keys:
        return pa.nulls(len(cells))
    fields = [from_cells([None if cell is None else cell.get(key) for cell in cells]) for key in keys]
    return pa.StructArray.from_arrays(fields, list(map(str, keys)), mask=_missing(cells))


def _lists(lengths: Any, values: pa.Array, cells: Sequence[Any] = ()) -> pa.Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return pa.LargeListArray.from_arrays(offsets, values, mask=_missing(cells))


def _missing(cells: Sequence[Any]) -> pa.Array | None:
    missing = [cell is None for cell in cells]
    return pa.array(missing) if any(missing) else None


def _whole(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
