"""Applies a TransformSpec as Petastorm's batch readers do: to a pandas frame, with an array in each cell."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays.column import Batch, as_cells
from .._arrays.schema import Field, Schema
from .._errors import InputError
from .._transform.transform_spec import Declared, TransformSpec, edited_field


class FrameTransform:
    """Its output has one array for each field, of whole rows."""

    def __init__(self, spec: TransformSpec, incoming: Schema) -> None:
        assert spec.func is not None
        self._func, self._incoming = spec.func, incoming
        self._edited = Schema(map(edited_field, spec.edit_fields))
        members = {name for name in incoming if name.startswith(tuple(f"{whole}." for whole in spec.removed_fields))}
        self._removed, self._is_closed = {*spec.removed_fields, *members}, spec.selected_fields is not None
        names = Declared(spec, list(incoming.values())).names
        self._names = names if self._is_closed else sorted(names, key=self._place)
        self._required = [name for name in self._names if self._is_closed or name in self._edited]

    def _place(self, name: str) -> int:
        """Petastorm puts the edited fields last, which shows in a namedtuple."""
        return list(self._edited).index(name) if name in self._edited else -1

    def declared(self) -> list[Field]:
        """Returns the fields that the output has, as far as that is known without running the function."""
        fields = {**self._incoming, **self._edited}
        return [fields[name] for name in self._names if name in fields]

    def __call__(self, batch: Batch) -> Batch:
        import pandas

        columns = {name: as_cells(array) for name, array in batch.items()}
        # Left to itself, pandas would look into objects, and make NaN of a null text.
        columns |= {
            name: pandas.Series(cells, dtype=object) for name, cells in columns.items() if cells.dtype == object
        }
        frame = self._func(pandas.DataFrame(columns, copy=False))
        if not isinstance(frame, pandas.DataFrame):
            raise InputError(f"the TransformSpec's func returned a {type(frame).__name__}; return the pandas frame")
        if missing := [name for name in self._required if name not in frame]:
            raise InputError(f"the TransformSpec declares {missing}, which its func did not return; correct either")
        names = [name for name in self._names if name in frame]
        if not self._is_closed:
            names += [name for name in frame if name not in self._removed and name not in self._names]
        if not names:
            raise InputError("the TransformSpec leaves no field; keep at least one")
        return {name: self._conform(name, _array(name, _values(frame[name]))) for name in names}

    def _conform(self, name: str, array: NDArray[Any]) -> NDArray[Any]:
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
    """Returns an array that may be written to, in which a missing object is None."""
    if getattr(series.dtype, "tz", None):
        series = series.dt.tz_convert(None)
    values: NDArray[Any] = series.to_numpy(copy=True)
    if values.dtype == object:
        values[series.isna().to_numpy()] = None
    return values


def _array(name: str, cells: NDArray[Any]) -> NDArray[Any]:
    """Undoes `as_cells`, if the rows have one shape."""
    first = next((cell for cell in cells if cell is not None), None) if cells.dtype == object else None
    if isinstance(first, int | float | np.number | np.bool_):
        numbers = np.array([np.nan if cell is None else cell for cell in cells])
        return numbers if numbers.dtype.kind in "biuf" else cells
    if not np.iterable(first) or isinstance(first, str | bytes):
        return cells
    try:
        array = np.stack([_array(name, cell) if isinstance(cell, np.ndarray) else cell for cell in cells])
    except ValueError:
        raise uneven(name) from None
    return array.astype(object) if array.dtype.kind in "SU" else array


def uneven(name: str) -> InputError:
    return InputError(
        f"the rows of {name!r} differ in shape after the transform, or some are null; mend or remove it there"
    )
