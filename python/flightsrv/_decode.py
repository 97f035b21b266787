"""Turns a served batch into a dict of NumPy arrays."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pyarrow as pa

from . import _layout, _values
from ._arrays import copy
from ._errors import InputError
from ._layout import Dimension, Nested
from ._schema import LENGTH, VALID, Field, Layout, Leaf, Schema, expand
from ._values import NO_FILL

Batch = dict[str, Any]

_UNKNOWN_BOUND = 64  # for a probe of a map, whose longest is not recorded


@dataclass(frozen=True)
class Target:
    """What the framework that takes the arrays can hold."""

    decimals: bool = True  # or else they become float64
    null_kinds: str = "fmMO"  # the kinds of dtype in which it can mark a null


class _Column:
    """Decodes one leaf."""

    def __init__(self, leaf: Leaf, layout: Layout, target: Target) -> None:
        self.leaf, self.name = leaf, leaf.field.name
        self.dtype = leaf.field.numpy_dtype
        if pa.types.is_decimal(leaf.kind) and not target.decimals:
            self.dtype = np.dtype(np.float64)
        self.layout: Layout = "dense" if layout == "padded" and not leaf.field.shape else layout
        self.fill = _values.natural_fill(self.dtype) if self.dtype.kind in target.null_kinds else NO_FILL
        self._padding = _values.padding(leaf.kind, self.dtype)
        self._omits_nulls = layout == "sparse" or (layout == "ragged" and not leaf.field.shape)
        self._is_plain = not leaf.members and (pa.types.is_integer(leaf.kind) or pa.types.is_floating(leaf.kind))

    def fields(self) -> Iterator[Field]:
        field = replace(self.leaf.field, numpy_dtype=self.dtype, layout=self.layout, nulls=0)
        if self.layout == "ragged":
            rank = _layout.ragged_rank(field.shape)
            field = replace(field, shape=(None,) * rank + field.shape[rank:])
        yield replace(field, shape=field.shape or (1,)) if self.layout == "sparse" else field
        if self.layout == "padded":
            dynamic = field.shape.count(None)
            yield Field(self.name + LENGTH, "int32", (dynamic,) if dynamic > 1 else (), np.dtype(np.int32))

    def check_nulls(self) -> None:
        """Fails now, on every rank alike, if the description shows that a batch would fail later."""
        field = self.leaf.field
        if field.nulls and None not in field.shape and self.fill is NO_FILL and not self._omits_nulls:
            raise self._null_error()

    def _null_error(self) -> InputError:
        example = '""' if self.dtype.hasobject else 0
        return InputError(
            f"column {self.name!r} has nulls, which its {self.leaf.field.dtype} values cannot show here; pass "
            f"fill_nulls={{{self.name!r}: {example}}} or layout={{{self.name!r}: 'sparse'}}, "
            "or leave it out of columns="
        )

    def decode(self, array: pa.Array, batch: Batch) -> None:
        """Takes numbers with no null straight from their buffers, at a fraction of the cost of `nest`."""
        rows, shape = len(array), cast(Any, self.leaf.field.shape)
        if self._is_plain and rows:
            # Arrow gives no buffer for validity where there is no null.
            buffers = [buffer for buffer in array.buffers() if buffer is not None]
            if self.layout == "dense" and len(buffers) == 1:
                batch[self.name] = copy(np.ndarray((rows, *shape), self.dtype, buffers[0]))
                return
            if shape == (None,) and len(buffers) == 2 and not array.null_count:
                offsets = np.ndarray(rows + 1, np.int32, buffers[0])
                return self.arrange(Nested(rows, [offsets], np.ndarray(offsets[-1], self.dtype, buffers[1])), batch)
        self.arrange(self.nest(array), batch)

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
            else:
                return Nested(rows, dimensions, _values.to_numpy(array, self.dtype), missing)

    def arrange(self, nested: Nested, batch: Batch) -> None:
        if nested.missing is not None and not self._omits_nulls and nested.missing.any():
            if self.fill is NO_FILL:
                raise self._null_error()
            nested.values = nested.values.copy()
            nested.values[nested.missing] = self.fill
        if self.layout == "dense":
            batch[self.name] = _layout.dense(nested)
        elif self.layout == "padded":
            batch[self.name], batch[self.name + LENGTH] = _layout.padded(nested, self._padding)
        else:
            batch[self.name] = (_layout.ragged if self.layout == "ragged" else _layout.sparse)(nested)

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


class Decoder:
    def __init__(self, leaves: list[Leaf], layout: Mapping[str, Layout], fill_nulls: Any, target: Target) -> None:
        names = [leaf.field.name for leaf in leaves]
        chosen = _by_field(layout, names, "layout=")
        self._columns = [
            _Column(leaf, chosen.get(name, "padded" if None in leaf.field.shape else "dense"), target)
            for name, leaf in zip(names, leaves, strict=True)
        ]
        fills = _by_field(fill_nulls, names, "fill_nulls=") if isinstance(fill_nulls, Mapping) else {}
        for column in self._columns:
            wanted = fills.get(column.name, fill_nulls)
            if (fill := _values.checked_fill(wanted, column.leaf.kind, column.dtype)) is not NO_FILL:
                column.fill = fill
            elif column.name in fills:
                raise InputError(
                    f"fill_nulls= gives {wanted!r} for {column.name!r}, which is not a {column.leaf.field.dtype} value"
                )

    def fields(self) -> list[Field]:
        return [field for column in self._columns for field in column.fields()]

    def keep(self, names: Iterable[str]) -> Schema:
        """Decodes from now on only what these fields need, and returns all that it then gives."""
        wanted = {*names, VALID}
        self._columns = [c for c in self._columns if any(field.name in wanted for field in c.fields())]
        for column in self._columns:
            column.check_nulls()
        return Schema(self.fields())

    @property
    def columns(self) -> list[str]:
        """The columns that a batch must have, in order."""
        return list(dict.fromkeys(column.leaf.column for column in self._columns))

    def __call__(self, served: pa.RecordBatch) -> Batch:
        batch: Batch = {}
        for column in self._columns:
            column.decode(served.column(column.leaf.column), batch)
        return batch

    def probe(self, served: pa.RecordBatch | None, rows: int, longest: bool) -> Batch:
        """Makes a batch out of the values of another, with every dynamic dimension shortest or longest."""
        batch: Batch = {}
        for column in self._columns:
            values: Any = ()
            if served is not None:
                nested = column.nest(served.column(column.leaf.column))
                values = nested.values if nested.missing is None else nested.values[~nested.missing]
            column.arrange(column.stretch(values, rows, longest), batch)
        return batch


def _by_field(option: Mapping[str, Any], names: list[str], what: str) -> dict[str, Any]:
    """A field's own entry wins over its struct's."""
    return {field: option[name] for name in sorted(option, key=str) for field in expand([name], names, what)}
