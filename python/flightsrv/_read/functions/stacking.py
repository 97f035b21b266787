"""Makes a batch's column from the values that a row transform has given for it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._arrays import Batch, Field, Shape, cells, copy, dtype_name
from ..._errors import InputError

_SCALARS = {bool, int, float, str, bytes, type(None)}


def as_column(
    name: str, values: list[Any], given: Field | None, keeps_layout: bool, layout: Any
) -> tuple[Field, Batch]:
    """`given` is the field of that name that the function got, and `layout` is what the user has asked for."""
    if given and given.dtype == "json":
        return replace(given, shape=(), layout="dense"), {name: np.fromiter(values, object, len(values))}
    if _SCALARS.issuperset(map(type, values)):
        array = copy(_from_python(name, values, given))
        return _field(name, array.dtype, (), "dense", given), {name: array}
    column = [_as_cell(name, value, given) for value in values]
    arrays = [array for cell in column for array in _arrays_in(cell)]
    dtype = np.result_type(*{array.dtype for array in arrays if array.size} or {arrays[0].dtype})
    # An empty list does not say what shape its entries would have.
    telling = [cell for cell in column if not isinstance(cell, np.ndarray) or cell.size]
    if len(ranks := set(map(_rank, telling))) > 1:
        raise InputError(f"row_transform gives {name!r} {min(ranks)} and {max(ranks)} dimensions; give it one number")
    rank = ranks.pop() if ranks else len(given.shape) if given and keeps_layout else max(map(_rank, column))
    shape: Shape
    if given and keeps_layout and rank == len(given.shape):
        layout, shape = given.layout, given.shape
    elif layout and rank:
        shape = (None, *[None if layout == "padded" else 0] * (rank - 1))
    else:
        layout, shape, telling = "dense", (0,) * rank, [part for cell in column for part in _shapes_in(cell)]
    shape = _with_sizes(name, shape, {cells.extent(cell, rank) for cell in telling})
    empty = np.empty([size or 0 for size in (0, *shape[1:])], dtype)
    field = _field(name, dtype, shape, layout, given)
    return field, cells.join(field, [cell if _rank(cell) == rank else empty for cell in column])


def _with_sizes(name: str, shape: Shape, extents: set[tuple[int, ...]]) -> Shape:
    """Gives each static axis the size that all rows have in it."""
    static = {
        tuple(None if old is None else new for old, new in zip(shape, extent, strict=False)) for extent in extents
    }
    if len(static) > 1:
        remedy = "" if None in shape else f", or pass layout={ {name: 'padded'} }"
        raise InputError(
            f"row_transform gives {name!r} different shapes, such as {min(extents)} and {max(extents)}; "
            f"make them one size{remedy}"
        )
    return static.pop() if static else shape


def _shapes_in(cell: Any) -> list[Any]:
    """A list of arrays of different shapes cannot be stacked, so its parts count against each other."""
    return [cell] if isinstance(cell, np.ndarray) else [part[None] for part in _arrays_in(cell)]


def _field(name: str, dtype: np.dtype[Any], shape: Shape, layout: Any, given: Field | None) -> Field:
    if given and given.numpy_dtype == dtype:
        return replace(given, shape=shape, layout=layout)
    return Field(name, "string" if dtype.hasobject else dtype_name(dtype), shape, dtype, layout=layout)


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
