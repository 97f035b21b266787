"""Applies a TransformSpec as Petastorm's batch readers do: to a pandas frame, with an array in each cell."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays import Batch, Field, Schema, as_cells
from .._errors import InputError
from .._transform import BoundSpec, TransformSpec


class FrameTransform:
    """Returns one array for each field, with the rows as its first axis."""

    def __init__(self, spec: TransformSpec, incoming: Schema) -> None:
        assert spec.func is not None
        bound = BoundSpec(spec, list(incoming.values()))
        self._func, self._incoming, self._edited = spec.func, incoming, bound.edited
        members = {name for name in incoming if name.startswith(tuple(f"{whole}." for whole in spec.removed_fields))}
        self._removed, self._has_selection = {*spec.removed_fields, *members}, spec.selected_fields is not None
        self._names = bound.names if self._has_selection else sorted(bound.names, key=self._sort_key)
        self._required = [name for name in self._names if self._has_selection or name in self._edited]

    def _sort_key(self, name: str) -> int:
        """Puts the edited fields last, as in Petastorm's namedtuples."""
        return list(self._edited).index(name) if name in self._edited else -1

    def declared(self) -> list[Field]:
        """Returns the output's fields, as far as they are known without running the function."""
        fields = {**self._incoming, **self._edited}
        return [fields[name] for name in self._names if name in fields]

    def __call__(self, batch: Batch) -> Batch:
        import pandas

        columns = {name: as_cells(array) for name, array in batch.items()}
        # Without dtype=object, pandas would infer a type, and turn a null text into NaN.
        columns |= {
            name: pandas.Series(cells, dtype=object) for name, cells in columns.items() if cells.dtype == object
        }
        frame = self._func(pandas.DataFrame(columns, copy=False))
        if not isinstance(frame, pandas.DataFrame):
            raise InputError(f"the TransformSpec's func returned a {type(frame).__name__}; return the pandas frame")
        if missing := [name for name in self._required if name not in frame]:
            raise InputError(f"the TransformSpec declares {missing}, which its func did not return; correct either")
        names = [name for name in self._names if name in frame]
        if not self._has_selection:
            names += [name for name in frame if name not in self._removed and name not in self._names]
        if not names:
            raise InputError("the TransformSpec leaves no field; keep at least one")
        return {name: self._cast(name, _array(name, _values(frame[name]))) for name in names}

    def _cast(self, name: str, array: NDArray[Any]) -> NDArray[Any]:
        if name not in self._edited:
            was = self._incoming[name].numpy_dtype if name in self._incoming else array.dtype
            return array.astype(was, copy=False) if was.kind == array.dtype.kind == "f" else array
        field = self._edited[name]
        found = array.shape[1:]
        if len(array) and (
            len(found) != len(field.shape) or any(n not in (None, m) for n, m in zip(field.shape, found, strict=True))
        ):
            raise InputError(f"the func gives {name!r} the shape {found}, not {field.shape}; correct edit_fields")
        try:
            with np.errstate(invalid="ignore"):
                cast = array.astype(field.numpy_dtype, copy=False)
            if cast is array or cast.dtype.kind not in "iub" or np.array_equal(cast, array):
                return cast
        except (TypeError, ValueError, OverflowError):
            pass
        raise InputError(f"the func gives {name!r} values that are not {field.dtype}; correct edit_fields")


def _values(series: Any) -> NDArray[Any]:
    """Returns a writable array, in which a missing object is None."""
    if getattr(series.dtype, "tz", None):
        series = series.dt.tz_convert(None)
    values: NDArray[Any] = series.to_numpy(copy=True)
    if values.dtype == object:
        values[series.isna().to_numpy()] = None
    return values


def _array(name: str, cells: NDArray[Any]) -> NDArray[Any]:
    """Reverses `as_cells`. The rows must have one shape."""
    first = next((cell for cell in cells if cell is not None), None) if cells.dtype == object else None
    if isinstance(first, int | float | np.number | np.bool_):
        numbers = np.array([np.nan if cell is None else cell for cell in cells])
        return numbers if numbers.dtype.kind in "biuf" else cells
    if not np.iterable(first) or isinstance(first, str | bytes):
        return cells
    try:
        array = np.stack([_array(name, cell) if isinstance(cell, np.ndarray) else cell for cell in cells])
    except ValueError:
        raise uneven_rows_error(name) from None
    return array.astype(object) if array.dtype.kind in "SU" else array


def uneven_rows_error(name: str) -> InputError:
    return InputError(
        f"the rows of {name!r} differ in shape after the transform, or some are null; fix or remove it there"
    )
