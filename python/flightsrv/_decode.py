"""Turns a served batch into a dict of NumPy arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from . import _values
from ._column import Batch, CellColumn, Column, Target
from ._errors import InputError
from ._schema import VALID, Field, Layout, Leaf, Schema, expand
from ._sparse import SparseColumn
from ._values import NO_FILL

_MANY_COLUMNS = 8


class _Group:
    """Decodes many scalar columns of one dtype in one call, since a call for each costs more than their values."""

    def __init__(self, columns: list[Column], positions: dict[str, int]) -> None:
        self.columns = columns
        self._names = [column.name for column in columns]
        self._positions = [positions[name] for name in self._names]
        self._null_to_nan = columns[0].fills_with_nan

    def decode(self, served: pa.RecordBatch, batch: Batch) -> None:
        try:
            tensor = served.select(self._positions).to_tensor(null_to_nan=self._null_to_nan, row_major=False)
        except (pa.ArrowTypeError, pa.ArrowNotImplementedError):  # a null that needs a fill, or an extension type
            for column, position in zip(self.columns, self._positions, strict=True):
                column.decode(served.column(position), batch)
        else:
            batch.update(zip(self._names, map(np.array, tensor.to_numpy().T), strict=True))


class Decoder:
    def __init__(self, leaves: list[Leaf], layout: Mapping[str, Layout], fill_nulls: Any, target: Target) -> None:
        names = [leaf.field.name for leaf in leaves]
        chosen = _by_field(layout, names, "layout=")
        self._columns = [_column(leaf, chosen.get(leaf.field.name), target) for leaf in leaves]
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
        self._plan()
        return Schema(self.fields())

    def check_nulls(self) -> None:
        for column in self._columns:
            column.check_nulls()

    def _plan(self) -> None:
        self._names = self.columns
        positions = {name: position for position, name in enumerate(self._names)}
        alike: dict[object, list[Column]] = {}
        for column in self._columns:
            if column.is_plain_scalar and (column.fills_with_nan or not column.leaf.field.nulls):
                alike.setdefault((column.dtype, column.fills_with_nan), []).append(column)
        self._groups = [_Group(columns, positions) for columns in alike.values() if len(columns) >= _MANY_COLUMNS]
        grouped = {column for group in self._groups for column in group.columns}
        self._singles = [(column, positions[column.leaf.column]) for column in self._columns if column not in grouped]
        self._keys = dict.fromkeys(field.name for field in self.fields())

    @property
    def columns(self) -> list[str]:
        """The columns that a batch must have, in order."""
        return list(dict.fromkeys(column.leaf.column for column in self._columns))

    def __call__(self, served: pa.RecordBatch) -> Batch:
        if served.num_columns != len(self._names):  # a stage has added some that are not needed
            served = served.select(self._names)
        batch: Batch = self._keys.copy()  # so that they keep their order
        for group in self._groups:
            group.decode(served, batch)
        for column, position in self._singles:
            column.decode(served.column(position), batch)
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


def _column(leaf: Leaf, layout: Layout | None, target: Target) -> Column:
    if leaf.field.layout == "sparse":
        return SparseColumn(leaf, layout or "sparse", target)
    kind = CellColumn if leaf.field.name in target.cells and not leaf.members else Column
    return kind(leaf, layout or ("padded" if leaf.padded or None in leaf.field.shape else "dense"), target)


def _by_field(option: Mapping[str, Any], names: list[str], what: str) -> dict[str, Any]:
    """A field's own entry wins over its struct's."""
    return {field: option[name] for name in sorted(option, key=str) for field in expand([name], names, what)}
