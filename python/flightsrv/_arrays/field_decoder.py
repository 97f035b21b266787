"""Decodes one field of a served batch into NumPy arrays."""

import math
from collections.abc import Iterator, Sequence
from copy import copy as shallow_copy
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._client import SharedBatch
from .._errors import InputError
from . import cells, dtypes, layouts
from .containers import Ragged, Sparse, allocate, copy
from .dtypes import NO_FILL
from .json_values import is_json, parse
from .layouts import Dimension, Nested
from .schema import LENGTH, ArrayLayout, Field, Leaf

Batch = dict[str, Any]

_DEFAULT_MAX_LENGTH = 64  # for a made-up batch, where the longest row is not recorded
_LONG_LINE = 128  # values
_MIN_VIEW_FRACTION = 256  # an array is copied if it fills less than 1/256 of its segment
_MAX_UNALIGNED_BYTES = 4 << 10  # up to this size, a plain copy of scalars is faster than an aligned one


@dataclass(frozen=True)
class Target:
    """What the framework that receives the arrays can represent."""

    decimals: bool = True  # if False, they become float64
    null_kinds: str = "fmMO"  # the NumPy dtype kinds in which it can represent a null
    cells: frozenset[str] = frozenset()  # the fields that it takes as one array for each row
    ids: frozenset[str] = frozenset()  # the fields that it takes as lists of ids, without their nulls
    joins: bool = False  # it concatenates the features into one matrix
    feeds_transformers: bool = False  # a language model's batch needs the arguments of Transformers' attention
    columns_option: str = "columns"  # its option that chooses columns, for error messages


class FieldDecoder:
    """Decodes one leaf into the layout that the user chose."""

    borrows = False  # its arrays are about to be copied, so they may be read-only views of the message

    def __init__(self, leaf: Leaf, layout: ArrayLayout, target: Target) -> None:
        self._parses_json = is_json(leaf.kind) and "O" in target.null_kinds
        if is_json(leaf.kind) and not self._parses_json:  # a target that takes no Python objects gets the text
            leaf = replace(leaf, kind=pa.string())
        self.leaf, self.name, self._target = leaf, leaf.field.name, target
        self.dtype = leaf.field.numpy_dtype
        if pa.types.is_decimal(leaf.kind) and not target.decimals:
            self.dtype = np.dtype(np.float64)
        self.layout: ArrayLayout = "dense" if layout == "padded" and not leaf.field.shape else layout
        self._server_pads = leaf.padded and layout == "padded"  # it then sends the lengths too
        self.fill = dtypes.natural_fill(self.dtype) if self.dtype.kind in target.null_kinds else NO_FILL
        self._padding = self._filler()
        self._omits_nulls = layout == "sparse" or (layout == "ragged" and not leaf.field.shape)
        self._is_numeric = not leaf.members and (pa.types.is_integer(leaf.kind) or pa.types.is_floating(leaf.kind))

    def _filler(self) -> Any:
        field = self.leaf.field
        if field.filler is None or self.layout != "padded" or self._server_pads:
            return dtypes.padding(self.leaf.kind, self.dtype)
        if dtypes.checked_fill(field.filler, self.leaf.kind, self.dtype) is NO_FILL:
            raise InputError(
                f"column {self.name!r} is padded with {field.filler}, which is not a {field.dtype} value; "
                f"cast it to a wider dtype, or pass pad={ {self.name: {'value': 0}} }"
            )
        return self.dtype.type(field.filler)

    def fields(self) -> Iterator[Field]:
        field = replace(self.leaf.field, numpy_dtype=self.dtype, layout=self.layout, nulls=0)
        if self.layout == "ragged":
            rank = layouts.ragged_rank(field.shape)
            field = replace(field, shape=(None,) * rank + field.shape[rank:])
        yield replace(field, shape=field.shape or (1,)) if self.layout == "sparse" else field
        if self.layout == "padded" and not self._server_pads:
            yield cells.length_field(field, field.shape.count(None))

    @property
    def is_numeric_scalar(self) -> bool:
        return self._is_numeric and self.layout == "dense" and not self.leaf.field.shape

    @property
    def can_view(self) -> bool:
        """Whether `decode_shared` can decode a batch in which the field has no null."""
        shape = self.leaf.field.shape
        is_whole = self.layout == "dense" or self._server_pads
        return type(self) is FieldDecoder and self._is_numeric and None not in shape[1:] and (is_whole or None in shape)

    @property
    def is_zero_copy(self) -> bool:
        """Whether `decode_shared` always applies, and never rearranges values."""
        has_nulls = self.leaf.field.nulls and not self.is_fillable
        return self.can_view and not has_nulls and (self._server_pads or self.layout in ("dense", "ragged"))

    @property
    def is_fillable(self) -> bool:
        """Whether the field has nulls, and filling them on the server would give the same array."""
        is_exact = self.fill is not NO_FILL and self.dtype != np.float16  # the server may round a half differently
        return bool(self.leaf.field.nulls) and self.can_view and self.is_numeric_scalar and is_exact

    @property
    def is_paddable(self) -> bool:
        """Whether padding on the server would give the same arrays."""
        return self.can_view and self.layout == "padded" and not self._server_pads

    def as_padded(self) -> list["FieldDecoder"]:
        """Returns the decoders of the field and of its lengths, for a stream in which the server pads it."""
        padded, (_, lengths) = shallow_copy(self), self.fields()
        padded._server_pads = True
        return [padded, FieldDecoder(Leaf(lengths, lengths.name, (), pa.int32()), "dense", Target())]

    def as_borrowing(self) -> "FieldDecoder":
        borrowing = shallow_copy(self)
        borrowing.borrows = True
        return borrowing

    @property
    def fills_with_nan(self) -> bool:
        return self.fill is not NO_FILL and self.dtype.itemsize > 2 and self.dtype.kind == "f" and math.isnan(self.fill)

    @property
    def has_unfilled_nulls(self) -> bool:
        """Whether the field is known to have nulls that its arrays cannot represent."""
        field = self.leaf.field
        return bool(field.nulls and None not in field.shape and self.fill is NO_FILL and not self._omits_nulls)

    def null_error(self, others: Sequence["FieldDecoder"] = ()) -> InputError:
        fills = {c.name: "" if c.dtype.hasobject else -1 if c.leaf.field.classes else 0 for c in (self, *others)}
        also = f", and so {'do' if others[1:] else 'does'} {', '.join(repr(c.name) for c in others)}" if others else ""
        if self._target.joins:
            nan = ", or fill_nulls=np.nan if the model takes NaN" if self.dtype.kind == "f" else ""
            return InputError(
                f"column {self.name!r} has nulls{also}, and concat=True needs a number for each; "
                f"pass fill_nulls={fills}{nan}, or leave it out of features="
            )
        return InputError(
            f"column {self.name!r} has nulls, which its {self.leaf.field.dtype} values cannot show here{also}; pass "
            f"fill_nulls={fills}, or leave it out of {self._target.columns_option}="
        )

    def decode(self, array: pa.Array, batch: Batch) -> None:
        """Adds the field's arrays to `batch`. Numbers with no null take a fast path that avoids `nest`."""
        rows, shape = len(array), cast(Any, self.leaf.field.shape)
        if self._is_numeric and rows:
            # Arrow has no validity buffer if there is no null.
            buffers = [buffer for buffer in array.buffers() if buffer is not None]
            if (self.layout == "dense" or self._server_pads) and len(buffers) == 1:
                values = np.ndarray((rows, *shape), self.dtype, buffers[0])
                batch[self.name] = values if self.borrows else copy(values)
                return
            if shape == (None,) and len(buffers) == 2 and not array.null_count:
                offsets = np.ndarray(rows + 1, np.int32, buffers[0])
                if self.can_view:
                    return self._add_lists(offsets, buffers[1], 0, None, batch)
                return self.arrange(Nested(rows, [offsets], np.ndarray(offsets[-1], self.dtype, buffers[1])), batch)
        self.arrange(self.nest(array), batch)

    def viewed_shape(self, shared: SharedBatch) -> tuple[int, ...] | None:
        """Returns the array's shape, if that is static and `decode_shared` would only take a view."""
        shape: Any = (shared.rows, *self.leaf.field.shape)
        is_view = self.can_view and None not in shape and self._views(math.prod(shape) * self.dtype.itemsize, shared)
        return shape if is_view else None

    def decode_shared(self, shared: SharedBatch, first: int, last: int, batch: Batch) -> None:
        """Adds views of shared memory to `batch`. `first` and `last` are the offsets of the field's buffers."""
        rows = shared.rows
        shape: Any = self.leaf.field.shape
        if None in shape:
            self._add_lists(np.ndarray(rows + 1, np.int32, shared.memory, first), shared.memory, last, shared, batch)
        else:
            batch[self.name] = self._view_or_copy(np.ndarray((rows, *shape), self.dtype, shared.memory, last), shared)

    def _add_lists(self, offsets: NDArray[Any], memory: Any, at: int, shared: SharedBatch | None, batch: Batch) -> None:
        """Adds lists of numbers with no null, whose values are at an offset in `memory`."""
        rows, inner = len(offsets) - 1, cast(Any, self.leaf.field.shape[1:])
        if self._server_pads:
            values = np.ndarray((rows, offsets.item(1), *inner), self.dtype, memory, at)
            batch[self.name] = self._view_or_copy(values, shared)
            return
        values = np.ndarray((offsets.item(rows), *inner), self.dtype, memory, at)
        if self.layout == "ragged":
            batch[self.name] = Ragged(self._view_or_copy(values, shared), offsets.astype(np.int64))
        else:
            self.arrange(Nested(rows, [offsets, *inner], values.reshape(-1)), batch)

    def _view_or_copy(self, view: NDArray[Any], shared: SharedBatch | None) -> NDArray[Any]:
        if shared is None:
            return view if self.borrows else copy(view)
        if self._views(view.nbytes, shared):
            return view
        return view.copy() if view.nbytes <= _MAX_UNALIGNED_BYTES and not self.leaf.field.shape else copy(view)

    def _views(self, size: int, shared: SharedBatch) -> bool:
        """A small array, such as labels that a loop collects, is copied so that it does not hold a whole segment."""
        return shared.may_view and (self.borrows or size * _MIN_VIEW_FRACTION > len(shared.memory))

    def nest(self, array: pa.Array) -> Nested:
        """Descends through lists and structs to the values. The server leaves no gaps between lists."""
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
        """Fills the nulls, and adds the arrays to `batch` in the field's layout."""
        if nested.missing is not None and not self._omits_nulls and nested.missing.any():
            if self.fill is NO_FILL:
                raise self.null_error()
            nested.values = nested.values.copy()
            nested.values[nested.missing] = self.fill
        self._lay_out(nested, batch)

    def _lay_out(self, nested: Nested, batch: Batch) -> None:
        if self.layout == "dense" or self._server_pads:
            batch[self.name] = layouts.dense(nested)
        elif self.layout == "padded" and self._is_numeric and _has_long_lines(nested):
            batch.update(cells.join(next(self.fields()), cells.split(nested)))
        elif self.layout == "padded":
            batch[self.name], batch[self.name + LENGTH] = layouts.padded(nested, self._padding)
        else:
            batch[self.name] = (layouts.ragged if self.layout == "ragged" else layouts.sparse)(nested)

    def make_up(self, values: Any, rows: int, longest: bool) -> Nested:
        """Makes up rows from `values`, with every dynamic dimension at its longest or at 1."""
        field = self.leaf.field
        dimensions: list[Dimension] = []
        sizes = [rows]
        for size, bound in zip(field.shape, field.max_shape or [_DEFAULT_MAX_LENGTH] * len(field.shape), strict=True):
            extreme = max(bound, 2) if longest else 1
            dimensions.append(np.arange(math.prod(sizes) + 1) * extreme if size is None else size)
            sizes.append(extreme if size is None else size)
        if not len(values):
            values = np.full(1, self._padding, self.dtype)
        return Nested(rows, dimensions, np.resize(values, math.prod(sizes)))


class CellDecoder(FieldDecoder):
    """Gives an array for each row, or None for a null row, as pandas holds them."""

    @property
    def has_unfilled_nulls(self) -> bool:
        return False

    def decode(self, array: pa.Array, batch: Batch) -> None:
        column = np.full(len(array), None, object)
        if len(present := array.drop_null()):
            self.arrange(self.nest(present), batch)
            column[array.is_valid().to_numpy(zero_copy_only=False)] = as_cells(batch[self.name])
        batch[self.name] = column


class IdDecoder(FieldDecoder):
    """Gives a Ragged that leaves out the nulls."""

    @property
    def has_unfilled_nulls(self) -> bool:
        return False

    def arrange(self, nested: Nested, batch: Batch) -> None:
        batch[self.name] = layouts.without_nulls(nested)


class SplitDecoder(FieldDecoder):
    """Gives a list with a view of each row's values, for a later stage that works row by row and joins them."""

    def decode(self, array: pa.Array, batch: Batch) -> None:
        self.arrange(self.nest(array), batch)

    def _lay_out(self, nested: Nested, batch: Batch) -> None:
        batch[self.name] = cells.split(nested)


class FileDecoder(FieldDecoder):
    """Gives a list with a uint8 view of each row's bytes, or None for a null."""

    @property
    def has_unfilled_nulls(self) -> bool:
        return False

    def decode(self, array: pa.Array, batch: Batch) -> None:
        for member in self.leaf.members:
            array = array.flatten()[member]
        batch[self.name] = [np.frombuffer(file.as_buffer(), np.uint8) if file.is_valid else None for file in array]

    def _lay_out(self, nested: Nested, batch: Batch) -> None:
        batch[self.name] = [np.frombuffer(file, np.uint8) for file in nested.values]


class SparseDecoder(FieldDecoder):
    """Decodes a vector that is stored as a struct of indices and values. A null one is empty, or all fill."""

    def __init__(self, leaf: Leaf, layout: ArrayLayout, target: Target) -> None:
        if layout == "ragged":
            raise InputError(f'column {leaf.field.name!r} is sparse; give it the layout "sparse" or "padded"')
        super().__init__(leaf, "sparse" if layout == "sparse" else "dense", target)
        self._size = int(leaf.field.shape[0] or 0)
        self._indices = FieldDecoder(replace(leaf, members=(*leaf.members[:-1], 0)), "ragged", target)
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
        """Only for made-up batches: gives each row one of the values."""
        indices = np.stack([np.arange(nested.rows), np.zeros(nested.rows, np.int64)], axis=1)
        sparse = Sparse(indices, nested.values, (nested.rows, self._size))
        batch[self.name] = sparse if self.layout == "sparse" else sparse.to_dense()

    def make_up(self, values: Any, rows: int, longest: bool) -> Nested:
        return Nested(rows, [], np.resize(np.asarray(values, self.dtype), rows))


def _has_long_lines(nested: Nested) -> bool:
    """Copying each row whole is then faster than placing each value, as for images of different sizes."""
    varying = [offsets for offsets in nested.dimensions if not isinstance(offsets, int)]
    return len(varying) > 1 and len(nested.values) > _LONG_LINE * len(varying[-1])


def as_cells(array: Any) -> NDArray[Any]:
    """Returns a one-dimensional array with an element for each row."""
    if isinstance(array, Ragged):
        return np.fromiter((as_cells(row) if isinstance(row, Ragged) else row for row in array), object, len(array))
    return np.fromiter(array, object, len(array)) if array.ndim > 1 else np.asarray(array)
