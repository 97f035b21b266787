"""Turns one served column into NumPy arrays."""

import math
from collections.abc import Iterator, Sequence
from copy import copy as shallow_copy
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._client.batches import Lent
from .._errors import InputError
from . import dtypes, layouts
from .containers import Ragged, copy
from .dtypes import NO_FILL
from .json_values import is_json, parse
from .layouts import Dimension, Nested
from .schema import LENGTH, Field, Layout, Leaf

Batch = dict[str, Any]

_UNKNOWN_BOUND = 64  # for a probe of a map, whose longest is not recorded


@dataclass(frozen=True)
class Target:
    """What the framework that takes the arrays can hold."""

    decimals: bool = True  # or else they become float64
    null_kinds: str = "fmMO"  # the kinds of dtype in which it can mark a null
    cells: frozenset[str] = frozenset()  # the arrays that it takes row by row, and so can take null
    joins: bool = False  # the features, into one matrix

    @property
    def holds_objects(self) -> bool:
        """Whether it takes any of Python's values. If not, it gets JSON as text."""
        return "O" in self.null_kinds


class Column:
    """Decodes one leaf."""

    def __init__(self, leaf: Leaf, layout: Layout, target: Target) -> None:
        self._parses_json = is_json(leaf.kind) and target.holds_objects
        if is_json(leaf.kind) and not target.holds_objects:
            leaf = replace(leaf, kind=pa.string())
        self.leaf, self.name, self._is_joined = leaf, leaf.field.name, target.joins
        self.dtype = leaf.field.numpy_dtype
        if pa.types.is_decimal(leaf.kind) and not target.decimals:
            self.dtype = np.dtype(np.float64)
        self.layout: Layout = "dense" if layout == "padded" and not leaf.field.shape else layout
        self._is_even = leaf.padded and layout == "padded"  # and the server sends the lengths
        self.fill = dtypes.natural_fill(self.dtype) if self.dtype.kind in target.null_kinds else NO_FILL
        self._padding = dtypes.padding(leaf.kind, self.dtype)
        self._omits_nulls = layout == "sparse" or (layout == "ragged" and not leaf.field.shape)
        self._is_plain = not leaf.members and (pa.types.is_integer(leaf.kind) or pa.types.is_floating(leaf.kind))

    def fields(self) -> Iterator[Field]:
        field = replace(self.leaf.field, numpy_dtype=self.dtype, layout=self.layout, nulls=0)
        if self.layout == "ragged":
            rank = layouts.ragged_rank(field.shape)
            field = replace(field, shape=(None,) * rank + field.shape[rank:])
        yield replace(field, shape=field.shape or (1,)) if self.layout == "sparse" else field
        if self.layout == "padded" and not self._is_even:
            dynamic = field.shape.count(None)
            yield Field(self.name + LENGTH, "int32", (dynamic,) if dynamic > 1 else (), np.dtype(np.int32))

    @property
    def is_plain_scalar(self) -> bool:
        return self._is_plain and self.layout == "dense" and not self.leaf.field.shape

    @property
    def can_point(self) -> bool:
        """Whether `point` can decode it, in a batch where it has no null."""
        shape = self.leaf.field.shape
        is_whole = self.layout == "dense" or self._is_even
        return type(self) is Column and self._is_plain and None not in shape[1:] and (is_whole or None in shape)

    @property
    def only_points(self) -> bool:
        """Whether that is sure to move no value."""
        return self.can_point and not self.leaf.field.nulls and (self._is_even or self.layout in ("dense", "ragged"))

    @property
    def is_paddable(self) -> bool:
        """Whether the server's padding would give the same arrays."""
        return self.can_point and self.layout == "padded" and not self._is_even

    def as_padded(self) -> list["Column"]:
        """Returns what decodes it and its lengths once the server has padded it."""
        even, (_, lengths) = shallow_copy(self), self.fields()
        even._is_even = True
        return [even, Column(Leaf(lengths, lengths.name, (), pa.int32()), "dense", Target())]

    @property
    def fills_with_nan(self) -> bool:
        return self.fill is not NO_FILL and self.dtype.itemsize > 2 and self.dtype.kind == "f" and math.isnan(self.fill)

    @property
    def has_unshown_nulls(self) -> bool:
        """Whether the description shows that a batch would fail."""
        field = self.leaf.field
        return bool(field.nulls and None not in field.shape and self.fill is NO_FILL and not self._omits_nulls)

    def null_error(self, others: Sequence["Column"] = ()) -> InputError:
        fills = {c.name: "" if c.dtype.hasobject else -1 if c.leaf.field.classes else 0 for c in (self, *others)}
        also = f", and so {'do' if others[1:] else 'does'} {', '.join(repr(c.name) for c in others)}" if others else ""
        if self._is_joined:
            nan = ", or fill_nulls=np.nan if the model takes NaN" if self.dtype.kind == "f" else ""
            return InputError(
                f"column {self.name!r} has nulls{also}, and concat=True needs a number for each; "
                f"pass fill_nulls={fills}{nan}, or leave it out of features="
            )
        return InputError(
            f"column {self.name!r} has nulls, which its {self.leaf.field.dtype} values cannot show here{also}; pass "
            f"fill_nulls={fills}, name only the columns that you need in columns=, "
            f"or pass layout={{{self.name!r}: 'sparse'}}"
        )

    def decode(self, array: pa.Array, batch: Batch) -> None:
        """Takes numbers with no null straight from their buffers, at a fraction of the cost of `nest`."""
        rows, shape = len(array), cast(Any, self.leaf.field.shape)
        if self._is_plain and rows:
            # Arrow gives no buffer for validity where there is no null.
            buffers = [buffer for buffer in array.buffers() if buffer is not None]
            if (self.layout == "dense" or self._is_even) and len(buffers) == 1:
                batch[self.name] = copy(np.ndarray((rows, *shape), self.dtype, buffers[0]))
                return
            if shape == (None,) and len(buffers) == 2 and not array.null_count:
                offsets = np.ndarray(rows + 1, np.int32, buffers[0])
                return self.arrange(Nested(rows, [offsets], np.ndarray(offsets[-1], self.dtype, buffers[1])), batch)
        self.arrange(self.nest(array), batch)

    def point(self, lent: Lent, first: int, last: int, batch: Batch) -> None:
        """Makes views of shared memory, given where the column's first and last buffers lie."""
        rows = lent.rows
        shape: Any = self.leaf.field.shape
        if None not in shape:
            batch[self.name] = lent.keep(np.ndarray((rows, *shape), self.dtype, lent.memory, last), not shape)
            return
        offsets, inner = np.ndarray(rows + 1, np.int32, lent.memory, first), shape[1:]
        if self._is_even:
            batch[self.name] = lent.keep(np.ndarray((rows, offsets.item(1), *inner), self.dtype, lent.memory, last))
            return
        values = np.ndarray((offsets.item(rows), *inner), self.dtype, lent.memory, last)
        if self.layout == "ragged":
            batch[self.name] = Ragged(lent.keep(values), offsets.astype(np.int64))
        else:
            self.arrange(Nested(rows, [offsets, *inner], values.reshape(-1)), batch)

    def nest(self, array: pa.Array) -> Nested:
        """Follows the lists and structs down to the values. The server leaves no gap between lists."""
        rows, members, missing = len(array), iter(self.leaf.members), None
        dimensions: list[Dimension] = []
        while True:
            tensor = array.type.shape if isinstance(array, pa.FixedShapeTensorArray) else None
            if isinstance(array, pa.ExtensionArray):
                array = array.storage
            if array.null_count:
                nulls = array.is_null().to_numpy(zero_copy_only=False)
                missing = nulls if missing is None else missing | nulls
            if isinstance(array, pa.FixedSizeListArray):
                size = array.type.list_size
                dimensions += tensor or [size]
                array, missing = array.values, missing if missing is None else np.repeat(missing, size)
            elif isinstance(array, pa.ListArray):  # or a map; a null one is empty
                count = len(array)
                offsets = np.frombuffer(array.buffers()[1], np.int32, count + 1) if count else np.zeros(1, np.int32)
                dimensions.append(offsets)
                array, missing = array.values, None
            elif isinstance(array, pa.StructArray):
                array = array.field(next(members))
            elif self._parses_json:
                return Nested(rows, dimensions, np.fromiter(parse(array.to_pylist()), object, len(array)), missing)
            else:
                return Nested(rows, dimensions, dtypes.to_numpy(array, self.dtype), missing)

    def arrange(self, nested: Nested, batch: Batch) -> None:
        if nested.missing is not None and not self._omits_nulls and nested.missing.any():
            if self.fill is NO_FILL:
                raise self.null_error()
            nested.values = nested.values.copy()
            nested.values[nested.missing] = self.fill
        if self.layout == "dense" or self._is_even:
            batch[self.name] = layouts.dense(nested)
        elif self.layout == "padded":
            batch[self.name], batch[self.name + LENGTH] = layouts.padded(nested, self._padding)
        else:
            batch[self.name] = (layouts.ragged if self.layout == "ragged" else layouts.sparse)(nested)

    def stretch(self, values: Any, rows: int, longest: bool) -> Nested:
        """Makes rows of the given values whose dynamic dimensions are all at one extreme."""
        field = self.leaf.field
        dimensions: list[Dimension] = []
        sizes = [rows]
        for size, bound in zip(field.shape, field.max_shape or [_UNKNOWN_BOUND] * len(field.shape), strict=True):
            extreme = max(bound, 2) if longest else 1
            dimensions.append(np.arange(math.prod(sizes) + 1) * extreme if size is None else size)
            sizes.append(extreme if size is None else size)
        if not len(values):
            values = np.full(1, self._padding, self.dtype)
        return Nested(rows, dimensions, np.resize(values, math.prod(sizes)))


class CellColumn(Column):
    """Gives an array for each row, and None for a null one, as pandas holds them."""

    @property
    def has_unshown_nulls(self) -> bool:
        return False

    def decode(self, array: pa.Array, batch: Batch) -> None:
        cells = np.full(len(array), None, object)
        if len(present := array.drop_null()):
            self.arrange(self.nest(present), batch)
            cells[array.is_valid().to_numpy(zero_copy_only=False)] = as_cells(batch[self.name])
        batch[self.name] = cells


def as_cells(array: Any) -> NDArray[Any]:
    """Returns an array of one dimension."""
    if isinstance(array, Ragged):
        return np.fromiter((as_cells(row) if isinstance(row, Ragged) else row for row in array), object, len(array))
    return np.fromiter(array, object, len(array)) if array.ndim > 1 else np.asarray(array)
