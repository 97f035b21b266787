"""Turns a column that is stored sparse into a sparse or a dense array."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from .._errors import InputError
from .column import Batch, Column, Target
from .containers import Sparse, allocate, copy
from .layouts import Nested
from .schema import Field, Layout, Leaf


class SparseColumn(Column):
    """Its leaf is the values of a struct of indices and values. A null vector has no values, or is all fill."""

    def __init__(self, leaf: Leaf, layout: Layout, target: Target) -> None:
        if layout == "ragged":
            raise InputError(f'column {leaf.field.name!r} is sparse; give it the layout "sparse" or "padded"')
        super().__init__(leaf, "sparse" if layout == "sparse" else "dense", target)
        self._size = int(leaf.field.shape[0] or 0)
        self._indices = Column(replace(leaf, members=(*leaf.members[:-1], 0)), "ragged", target)
        self._indices.dtype = np.dtype(np.int32)

    def fields(self) -> Iterator[Field]:
        yield replace(self.leaf.field, layout=self.layout, nulls=0)

    def decode(self, array: pa.Array, batch: Batch) -> None:
        indices, values = self._indices.nest(array), self.nest(array).values
        rows = np.repeat(np.arange(len(array)), np.diff(indices.dimensions[0]))
        shape = (len(array), self._size)
        if self.layout == "sparse":
            batch[self.name] = Sparse(np.stack([rows, indices.values], axis=1), copy(values), shape)
            return
        dense: Any = allocate(shape, self.dtype)
        dense.fill(0)
        dense[rows, indices.values] = values
        for member in self.leaf.members[:-1]:
            array = array.flatten()[member]
        if array.null_count:
            dense[array.is_null().to_numpy(zero_copy_only=False)] = self.fill
        batch[self.name] = dense

    def arrange(self, nested: Nested, batch: Batch) -> None:
        """Takes a probe's values, and makes each the only one of its row."""
        places = np.stack([np.arange(nested.rows), np.zeros(nested.rows, np.int64)], axis=1)
        sparse = Sparse(places, nested.values, (nested.rows, self._size))
        batch[self.name] = sparse if self.layout == "sparse" else sparse.to_dense()

    def stretch(self, values: Any, rows: int, longest: bool) -> Nested:
        return Nested(rows, [], np.resize(np.asarray(values, self.dtype), rows))
