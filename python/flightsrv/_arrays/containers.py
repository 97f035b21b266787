"""The ragged, jagged and sparse arrays that NumPy lacks."""

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Shape = tuple[int | None, ...]


@dataclass(frozen=True, eq=False)
class Ragged:
    """Rows of different lengths. Row `i` is `values[offsets[i]:offsets[i + 1]]`.

    If a deeper dimension varies too, `values` is itself a Ragged.
    """

    values: Any
    offsets: Any

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int | slice) -> Any:
        """Returns a row, or a Ragged of consecutive rows."""
        if not isinstance(index, slice):
            row = range(len(self))[operator.index(index)]
            return self.values[self.offsets[row] : self.offsets[row + 1]]
        rows = range(len(self))[index]
        if rows.step != 1:
            raise IndexError(f"a Ragged takes only slices of consecutive rows, not a step of {rows.step}")
        offsets = self.offsets[rows.start : rows.start + len(rows) + 1]
        return Ragged(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    @property
    def lengths(self) -> Any:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def shape(self) -> Shape:
        return (len(self), None, *self.values.shape[1:])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    @property
    def ragged_rank(self) -> int:
        """The number of dimensions that vary."""
        return 1 + getattr(self.values, "ragged_rank", 0)

    def tolist(self) -> list[Any]:
        return [row.tolist() for row in self]

    def pin_memory(self) -> "Ragged":
        """Called by a DataLoader that has pin_memory=True."""
        return Ragged(*(a if isinstance(a, np.ndarray) else a.pin_memory() for a in (self.values, self.offsets)))


@dataclass(frozen=True, eq=False)
class Sparse:
    """The values that are present, in row-major order. `indices` has a row of coordinates for each."""

    indices: Any
    values: Any
    dense_shape: tuple[int, ...]

    def __len__(self) -> int:
        return self.dense_shape[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.dense_shape

    @property
    def ndim(self) -> int:
        return len(self.dense_shape)

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    def to_dense(self, *, fill: Any = 0) -> NDArray[Any]:
        dense = np.full(self.dense_shape, fill, self.dtype)
        dense[tuple(self.indices.T)] = self.values
        return dense

    def to_jax(self) -> Any:
        from jax.experimental.sparse import BCOO

        return BCOO((self.values, self.indices), shape=self.dense_shape, indices_sorted=True, unique_indices=True)


@dataclass(frozen=True, eq=False)
class KeyedJagged:
    """Lists of ids under several keys, in the layout of TorchRec's KeyedJaggedTensor.

    `values` has every row's ids of the first key, then those of the second, and so on. `lengths` has the length of
    each list, in the same order.
    """

    keys: tuple[str, ...]
    values: Any
    lengths: Any


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Works like np.empty, but aligns to 64 bytes, so that JAX and TensorFlow need no copy."""
    if dtype.hasobject:
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, pa.allocate_buffer(math.prod(shape) * dtype.itemsize))


def copy(view: NDArray[Any]) -> NDArray[Any]:
    """Returns a writable, aligned copy, which does not keep the Arrow message alive."""
    array = allocate(view.shape, view.dtype)
    array[...] = view
    return array
