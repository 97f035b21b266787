"""Makes a batch's column from the values that a row transform has given for it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._arrays import Batch, Field, cells, copy, dtype_name
from ..._errors import InputError

_SCALARS = {bool, int, float, str, bytes, type(None)}


@dataclass
class Stacker:
    """Stacks one column, batch after batch."""

    name: str
    given: Field | None  # the field of that name that the function gets
    keeps_layout: bool  # of that field
    layout: Any  # as the user has asked for it
    field: Field | None = None  # of the latest batch that had any value

    def __call__(self, values: list[Any]) -> Batch:
        name, given = self.name, self.given
        if given and given.dtype == "json":
            self.field = replace(given, shape=(), layout="dense")
            return {name: np.fromiter(values, object, len(values))}
        if _SCALARS.issuperset(map(type, values)):
            array = copy(_from_python(name, values, given))
            self.field = self._field(array.dtype, (), "dense")
            return {name: array}
        column = [_as_cell(name, value, given) for value in values]
        if filled := [cell for cell in column if not isinstance(cell, np.ndarray) or cell.size]:
            field = self.field = self._field_of(filled)
        else:  # empty lists do not say what type and shape their entries would have
            known = self.field or (given if self.keeps_layout else None)
            field = known if known and known.layout != "dense" else self._field_of(column)
        if field.layout == "dense":
            self._check_sizes({array.shape for cell in column for array in _arrays_in(cell)} | {field.shape})
        empty = np.empty([size or 0 for size in (0, *field.shape[1:])], field.numpy_dtype)
        return cells.join(field, [cell if _rank(cell) == len(field.shape) else empty for cell in column])

    def _field_of(self, column: list[Any]) -> Field:
        if len(ranks := set(map(_rank, column))) > 1:
            raise InputError(
                f"row_transform gives {self.name!r} {min(ranks)} and {max(ranks)} dimensions; give it one number"
            )
        (rank,), given = ranks, self.given
        arrays = [array for cell in column for array in _arrays_in(cell)]
        dtype = np.result_type(*{array.dtype for array in arrays if array.size} or {arrays[0].dtype})
        if given and self.keeps_layout and rank == len(given.shape):
            layout, varies = given.layout, [size is None for size in given.shape]
            if dtype.kind == given.numpy_dtype.kind == "f":  # as it is in a batch that has no values
                dtype = given.numpy_dtype
        elif self.layout and rank:
            layout, varies = self.layout, [axis == 0 or (self.layout == "padded" and rank > 2) for axis in range(rank)]
        else:
            layout, varies = "dense", [False] * rank
        extents = (zip(cells.extent(cell, rank), varies, strict=True) for cell in column)
        shapes = {tuple(None if is_dynamic else size for size, is_dynamic in extent) for extent in extents}
        self._check_sizes(shapes)
        return self._field(dtype, shapes.pop(), layout)

    def _check_sizes(self, shapes: set[Any]) -> None:
        if len(shapes) > 1:
            first, *_, last = sorted(shapes, key=str)
            remedy = (
                " in all but the first dimension" if None in first else f", or pass layout={ {self.name: 'padded'} }"
            )
            raise InputError(
                f"row_transform gives {self.name!r} different shapes, such as {first} and {last}; "
                f"make them one size{remedy}"
            )

    def _field(self, dtype: np.dtype[Any], shape: Any, layout: Any) -> Field:
        if self.given and self.given.numpy_dtype == dtype:
            return replace(self.given, shape=shape, layout=layout)
        return Field(self.name, "string" if dtype.hasobject else dtype_name(dtype), shape, dtype, layout=layout)


def _as_cell(name: str, value: Any, given: Field | None) -> Any:
    if type(value) in _SCALARS:
        return _from_python(name, [value], given).reshape(())
    if not isinstance(value, list | tuple):
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
        return array.astype(object) if array.dtype.kind in "SUT" else array
    if _SCALARS.issuperset(map(type, value)):
        return _from_python(name, list(value), given)
    parts = [_as_cell(name, part, given) for part in value]
    is_regular = all(isinstance(part, np.ndarray) and part.shape == parts[0].shape for part in parts)
    return np.stack(parts) if is_regular else parts


def _from_python(name: str, values: list[Any], given: Field | None) -> NDArray[Any]:
    """Python's numbers have no width, so they keep that of the column that they replace."""
    kinds = set(map(type, values))
    if not kinds <= {bool, int, float}:  # NumPy's own strings would lose any zeros at their end
        return np.array(values, object)
    kept = "f" if float in kinds else "iuf" if int in kinds else "b" if kinds else "biufO"
    if given is None or given.numpy_dtype.kind not in kept:
        return np.array(values)
    try:
        with np.errstate(over="raise"):
            array = np.array(values, given.numpy_dtype)
        if array.dtype.kind == "f" or array.tolist() == values:  # NumPy 1 wraps integers around
            return array
    except (OverflowError, FloatingPointError):
        pass
    raise InputError(
        f"row_transform gives {name!r} a number that does not fit in that column's {given.dtype}; "
        "return a wider NumPy type for every row, such as np.int64(value) or np.float64(value)"
    )


def _arrays_in(cell: Any) -> Iterator[NDArray[Any]]:
    if isinstance(cell, np.ndarray):
        yield cell
    else:
        for part in cell:
            yield from _arrays_in(part)


def _rank(cell: Any) -> int:
    return cell.ndim if isinstance(cell, np.ndarray) else 1 + max(map(_rank, cell))
