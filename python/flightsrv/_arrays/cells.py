"""Splits a column into a cell for each row, and joins cells into a column again.

A cell is an array, or a list of cells if its parts differ in shape.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .containers import Ragged, allocate, copy
from .layouts import Dimension, Nested, offsets_of, ragged_rank
from .schema import LENGTH, Field


def split(nested: Nested) -> list[Any]:
    """The cells are views of the values."""
    return [_cell(nested.dimensions, nested.values, row) for row in range(nested.rows)]


def _cell(dimensions: list[Dimension], values: NDArray[Any], index: int) -> Any:
    first, end, shape = index, index + 1, []
    for dimension in dimensions:
        size = dimension if isinstance(dimension, int) else _shared_size(dimension, first, end)
        if size is None:
            parts = range(*_span(dimensions[0], index, index + 1))
            return [_cell(dimensions[1:], values, part) for part in parts]
        first, end = _span(dimension, first, end)
        shape.append(size)
    return values[first:end].reshape(shape)


def _span(dimension: Dimension, first: int, end: int) -> tuple[int, int]:
    if isinstance(dimension, int):
        return first * dimension, end * dimension
    return dimension.item(first), dimension.item(end)


def _shared_size(offsets: NDArray[Any], first: int, end: int) -> int | None:
    size: int = offsets.item(first + 1) - offsets.item(first) if end > first else 0
    return None if end > first + 1 and (offsets[first + 1 : end + 1] - offsets[first:end] != size).any() else size


def length_field(field: Field, axes: int) -> Field:
    """Describes the lengths of a field that is padded in so many axes."""
    return Field(field.name + LENGTH, "int32", (axes,) if axes > 1 else (), np.dtype(np.int32))


def lengths_of(shapes: Sequence[Sequence[int]], axes: Sequence[int]) -> NDArray[np.int32]:
    lengths = np.array([[shape[axis] for axis in axes] for shape in shapes], np.int32).reshape(-1, len(axes))
    return lengths if len(axes) > 1 else lengths.reshape(-1)


def join(field: Field, cells: Sequence[Any]) -> dict[str, Any]:
    """Returns the field's array in its layout, and its lengths if it is padded."""
    if field.layout == "ragged":
        return {field.name: _ragged(field, cells, ragged_rank(field.shape))}
    shapes = [extent(cell, len(field.shape)) for cell in cells]
    dynamic = [axis for axis, size in enumerate(field.shape) if size is None]
    shape = [
        max((s[axis] for s in shapes), default=0) if size is None else size for axis, size in enumerate(field.shape)
    ]
    array = allocate((len(cells), *shape), field.numpy_dtype)
    if dynamic:
        empty = {"string": "", "binary": b""}.get(field.dtype)
        array[...] = field.filler or (empty if array.dtype.hasobject else np.zeros((), array.dtype))
    for row, cell in enumerate(cells):
        _write(array[row, ...], cell)
    return {field.name: array} | ({field.name + LENGTH: lengths_of(shapes, dynamic)} if dynamic else {})


def extent(cell: Any, rank: int) -> tuple[int, ...]:
    """Returns a cell's largest size in each dimension."""
    if isinstance(cell, np.ndarray):
        return tuple(cell.shape)
    inner = [extent(part, rank - 1) for part in cell]
    return (len(cell), *(max((shape[axis] for shape in inner), default=0) for axis in range(rank - 1)))


def _write(out: NDArray[Any], cell: Any) -> None:
    if not isinstance(cell, np.ndarray):
        for index, part in enumerate(cell):
            _write(out[index, ...], part)
    elif cell.size:
        corner: Any = (*map(slice, cell.shape), ...)
        out[corner] = cell


def _ragged(field: Field, cells: Sequence[Any], rank: int, depth: int = 1) -> Ragged:
    offsets = offsets_of([len(cell) for cell in cells])
    if depth < rank:
        return Ragged(_ragged(field, [part for cell in cells for part in cell], rank, depth + 1), offsets)
    empty = np.empty((0, *(size or 0 for size in field.shape[rank:])), field.numpy_dtype)
    values = np.concatenate([empty, *(cell for cell in cells if len(cell))], dtype=empty.dtype, casting="unsafe")
    return Ragged(copy(values), offsets)
