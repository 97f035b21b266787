"""Turns a served batch into a dict of NumPy arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from .._client.batches import Lent, Sent, Served
from .._errors import InputError
from . import dtypes
from .column import Batch, CellColumn, Column, Target
from .dtypes import NO_FILL
from .schema import VALID, Field, Layout, Leaf, Schema, expand
from .sparse_column import SparseColumn

_MANY_COLUMNS = 8
_MOST_POINTED = 128  # columns that take less time than to pass a batch between threads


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


class Decoding:
    """Decodes the batches of one stream."""

    def __init__(self, columns: list[Column], schema: pa.Schema) -> None:
        positions = {name: position for position, name in enumerate(schema.names)}
        self._placed = [(column, positions[column.leaf.column], column.can_point) for column in columns]
        alike: dict[object, list[Column]] = {}
        for column in columns:
            if column.is_plain_scalar and (column.fills_with_nan or not column.leaf.field.nulls):
                alike.setdefault((column.dtype, column.fills_with_nan), []).append(column)
        self._groups = [_Group(group, positions) for group in alike.values() if len(group) >= _MANY_COLUMNS]
        self._grouped = {column for group in self._groups for column in group.columns}
        self._singles = [(column, position) for column, position, _ in self._placed if column not in self._grouped]
        self._keys = dict.fromkeys(field.name for column in columns for field in column.fields())
        self._only_points = len(columns) <= _MOST_POINTED and all(column.only_points for column in columns)

    def only_points(self, served: Served) -> bool:
        """Tells whether a batch takes next to no time."""
        return self._only_points and isinstance(served, Lent) and served.may_keep

    def __call__(self, served: Served) -> Batch:
        batch: Batch = self._keys.copy()  # so that they keep their order
        groups, singles = self._groups, self._singles
        if isinstance(served, Lent) and served.rows:
            groups, singles = self._point(served, batch)
        if groups or singles:
            record = served.record
            for group in groups:
                group.decode(record, batch)
            for column, position in singles:
                column.decode(record.column(position), batch)
        return batch

    def _point(self, lent: Lent, batch: Batch) -> tuple[list[_Group], list[tuple[Column, int]]]:
        """Decodes the columns that need no Arrow, and returns the others."""
        places, left = lent.places, []
        for column, position, can_point in self._placed:
            if can_point and (first := places[2 * position]):
                column.point(lent, first, places[2 * position + 1], batch)
            else:
                left.append((column, position))
        if len(left) < _MANY_COLUMNS:
            return [], left
        groups = [group for group in self._groups if any(batch[column.name] is None for column in group.columns)]
        return groups, [(column, position) for column, position in left if column not in self._grouped]


class Decoder:
    def __init__(self, leaves: list[Leaf], layout: Mapping[str, Layout], fill_nulls: Any, target: Target) -> None:
        names = [leaf.field.name for leaf in leaves]
        chosen = _by_field(layout, names, "layout=")
        self._columns = [_column(leaf, chosen.get(leaf.field.name), target) for leaf in leaves]
        fills = _by_field(fill_nulls, names, "fill_nulls=") if isinstance(fill_nulls, Mapping) else {}
        for column in self._columns:
            wanted = fills.get(column.name, None if column.leaf.field.classes else fill_nulls)  # 0 is a class
            if (fill := dtypes.checked_fill(wanted, column.leaf.kind, column.dtype)) is not NO_FILL:
                column.fill = fill
            elif column.name in fills:
                remedy = f"; for a fraction or NaN, pass transforms={ {'cast': {column.name: 'float32'}} } too"
                raise InputError(
                    f"fill_nulls= gives {wanted!r} for {column.name!r}, which is not a {column.leaf.field.dtype} value"
                    + remedy * (column.dtype.kind in "biu" and isinstance(wanted, float))
                )

    def fields(self) -> list[Field]:
        return [field for column in self._columns for field in column.fields()]

    def keep(self, names: Iterable[str]) -> Schema:
        """Decodes from now on only what these fields need, and returns all that it then gives."""
        wanted = {*names, VALID}
        self._columns = [c for c in self._columns if any(field.name in wanted for field in c.fields())]
        return Schema(self.fields())

    def check_nulls(self) -> None:
        """Fails now, on every rank alike, if a batch would later."""
        if failing := [column for column in self._columns if column.has_unshown_nulls]:
            raise failing[0].null_error(failing[1:])

    @property
    def whole_fills(self) -> dict[str, int]:
        """The integers that take the place of nulls, by field."""
        return {c.name: int(c.fill) for c in self._columns if isinstance(c.fill, int | float) and c.fill % 1 == 0}

    @property
    def columns(self) -> list[str]:
        """The columns that a batch must have, in order."""
        return list(dict.fromkeys(column.leaf.column for column in self._columns))

    @property
    def paddable(self) -> list[str]:
        return [column.name for column in self._columns if column.is_paddable]

    def fit(self, schema: pa.Schema) -> "Decoding":
        columns = []
        for column in self._columns:
            is_padded = column.is_paddable and b"flightsrv.padded" in (schema.field(column.name).metadata or {})
            columns += column.as_padded() if is_padded else [column]
        return Decoding(columns, schema)

    def __call__(self, record: pa.RecordBatch) -> Batch:
        return self.fit(record.schema)(Sent(record.schema, b"", record))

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
