"""Arranges a field's values as a dense, padded, ragged or sparse array, as `layout=` asks."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .containers import Ragged, Sparse, allocate, copy

# A size that all entries share, or the offsets of each entry into the next dimension.
Dimension = int | NDArray[np.integer[Any]]

_LONG_ROW = 48  # from this many values a row, copying each row is faster than using a mask


@dataclass
class Nested:
    """The values of some rows in row-major order, and how each dimension groups them."""

    rows: int
    dimensions: list[Dimension]
    values: NDArray[Any]  # shares memory with the Arrow message, and may be read-only
    missing: NDArray[np.bool_] | None = None  # for each value, if any is null


def dense(nested: Nested) -> NDArray[Any]:
    """The lists of each dimension must have one length."""
    sizes = [size if isinstance(size, int) else int(size[:2][-1]) for size in nested.dimensions]
    return copy(nested.values.reshape(nested.rows, *sizes))


def padded(nested: Nested, padding: Any) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """Returns the rows padded to the longest, and their lengths in each dynamic dimension."""
    first, *others = nested.dimensions
    if not isinstance(first, int) and all(isinstance(size, int) for size in others):
        return _pad_rows(nested, first, tuple(map(int, others)), padding)
    coordinates, shape = _coordinates(nested)
    array = allocate(shape, nested.values.dtype)
    array[...] = padding
    array[tuple(coordinates)] = nested.values
    extents = []
    owners = np.arange(nested.rows)
    for dimension in nested.dimensions:
        lengths = _lengths(dimension, len(owners))
        if not isinstance(dimension, int):
            extents.append(np.zeros(nested.rows, np.int32))
            np.maximum.at(extents[-1], owners, lengths)
        owners = np.repeat(owners, lengths)
    extents = extents or [np.full(nested.rows, first, np.int32)]
    return array, np.stack(extents, axis=1) if len(extents) > 1 else extents[0]


def _pad_rows(
    nested: Nested, offsets: NDArray[Any], inner: tuple[int, ...], padding: Any
) -> tuple[NDArray[Any], NDArray[np.int32]]:
    lengths = (offsets[1:] - offsets[:-1]).astype(np.int32, copy=False)
    longest = int(lengths.max(initial=0))
    array = allocate((nested.rows, longest, *inner), nested.values.dtype)
    if array.dtype.hasobject or padding:
        array.fill(padding)
    else:
        array.view(np.uint8).fill(0)  # twice as fast as by element
    if len(nested.values) < _LONG_ROW * nested.rows or array.dtype.kind not in "iufb":
        array[np.arange(longest) < lengths[:, None]] = nested.values.reshape(offsets[-1], *inner)
    elif nested.rows:
        # Slicing a memoryview is three times as fast as slicing an array.
        source, target = nested.values.view(np.uint8).data, array.reshape(-1).view(np.uint8).data
        width = math.prod(inner) * array.itemsize
        start, at, stride = 0, 0, longest * width
        for end in (offsets[1:] * np.int64(width)).tolist():
            target[at : at + end - start] = source[start:end]
            start, at = end, at + stride
    return array, lengths


def ragged_rank(dimensions: Any) -> int:
    """Counts the dimensions up to the last one that varies. The result is at least 1."""
    return max((i + 1 for i, size in enumerate(dimensions) if not isinstance(size, int)), default=1)


def ragged(nested: Nested) -> Ragged:
    """A scalar becomes a row of one value, or an empty row if it is null."""
    if not nested.dimensions:
        present = np.ones(nested.rows, bool) if nested.missing is None else ~nested.missing
        return Ragged(nested.values[present], offsets_of(present))
    rank = ragged_rank(nested.dimensions)
    levels, count = [], nested.rows
    for dimension in nested.dimensions[:rank]:
        offsets = np.arange(count + 1) * dimension if isinstance(dimension, int) else dimension.astype(np.int64)
        levels.append(offsets)
        count = int(offsets[-1])
    array: Any = copy(nested.values.reshape(count, *map(int, nested.dimensions[rank:])))
    for offsets in reversed(levels):
        array = Ragged(array, offsets)
    assert isinstance(array, Ragged)
    return array


def without_nulls(nested: Nested) -> Ragged:
    """Like `ragged` for scalars and flat lists, but leaves out every null."""
    if nested.missing is None or not nested.dimensions:
        return ragged(nested)
    starts = offsets_of(_lengths(nested.dimensions[0], nested.rows))
    return Ragged(nested.values[~nested.missing], offsets_of(~nested.missing)[starts])


def sparse(nested: Nested) -> Sparse:
    """Leaves out the nulls. A scalar is a row of one value."""
    coordinates, shape = _coordinates(Nested(nested.rows, nested.dimensions or [1], nested.values))
    indices, values = np.stack(coordinates, axis=1), nested.values
    if nested.missing is not None:
        indices, values = indices[~nested.missing], values[~nested.missing]
    return Sparse(indices, copy(values), shape)


def _coordinates(nested: Nested) -> tuple[list[NDArray[np.int64]], tuple[int, ...]]:
    """Returns each value's index along each axis, and the smallest shape that holds them all."""
    axes, shape = [np.arange(nested.rows)], [nested.rows]
    for dimension in nested.dimensions:
        lengths = _lengths(dimension, len(axes[0]))
        offsets = offsets_of(lengths)
        axes = [np.repeat(axis, lengths) for axis in axes]
        axes.append(np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths))
        shape.append(dimension if isinstance(dimension, int) else int(lengths.max(initial=0)))
    return axes, tuple(shape)


def _lengths(dimension: Dimension, count: int) -> NDArray[Any]:
    return np.full(count, dimension) if isinstance(dimension, int) else np.diff(dimension)


def offsets_of(lengths: Any) -> NDArray[np.int64]:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets
