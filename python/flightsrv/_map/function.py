"""Calls a map's function on one batch, and converts what it returns to Arrow."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from operator import is_
from typing import Any

import numpy as np
import pyarrow as pa

from .._arrays import columns_of, to_json
from .._client import JSON
from .._convert.frames.cells import column_errors, is_tensor
from .._convert.frames.frame import column_of, is_instance
from .._errors import InputError
from .integers import JoinError, guarded

ROW = "_row"  # the column with each row's index, which a function may ask for

_BATCHES = "the function gets a batch, with a list for each column, and returns a list for each new one"
_INSPECTED = 4  # members of each list or dict
_IMMUTABLE = {int, float, str, bytes, bool, type(None)}


class FunctionError(Exception):
    """Wraps what the user's function has raised, as its cause."""


class UnstorableError(Exception):
    """The function has returned values that no column can hold."""


@dataclass(frozen=True)
class Output:
    returned: list[str]
    rows: int
    arrays: dict[str, pa.Array]  # the returned columns, without those that are unchanged
    metadata: dict[str, dict[Any, Any] | None]  # of their fields


@dataclass(frozen=True)
class ArrowFunction:
    """One of our own functions, which takes and gives a record batch."""

    function: Callable[[pa.RecordBatch], pa.RecordBatch]

    def __call__(self, batch: pa.RecordBatch, store: Collection[str] = (), as_json: Collection[str] = ()) -> Output:
        result = _call(self.function, batch)
        names = result.schema.names
        arrays = dict(zip(names, result.columns, strict=True))
        return Output(names, result.num_rows, arrays, {field.name: field.metadata for field in result.schema})


@dataclass(frozen=True)
class PythonFunction:
    """A user's function, which takes a dict of lists."""

    function: Callable[[dict[str, list[Any]]], Any]
    inputs: Mapping[str, JSON]  # the description of each column

    def __call__(self, batch: pa.RecordBatch, store: Collection[str] = (), as_json: Collection[str] = ()) -> Output:
        """Columns in `store` never count as unchanged."""
        given = {name: guarded(values) for name, values in columns_of(batch).items()}
        before = {name: list(values) for name, values in given.items()}
        columns = _as_columns(_call(self.function, dict(given)))
        arrays, metadata, lengths = {}, {}, {}
        if ROW not in self.inputs and ROW in given and columns.get(ROW) is given[ROW]:
            del columns[ROW]
        for name, values in columns.items():
            is_same_list = name in given and values is given[name] and name not in store
            if is_same_list and _is_unchanged(values, before[name], batch, name):
                lengths[name] = batch.num_rows
                continue
            _check_is_column(name, values, given)
            array = _as_array(name, values, name in as_json)
            arrays[name], metadata[name] = _like_input(array, self.inputs.get(name))
            lengths[name] = len(array)
        if len(set(lengths.values())) > 1:
            (short, few), *_, (long, many) = sorted(lengths.items(), key=lambda item: item[1])
            raise InputError(f"it returns {few} values of {short!r}, but {many} of {long!r}; make them equal")
        return Output(list(columns), next(iter(lengths.values()), 0), arrays, metadata)


def _call(function: Callable[[Any], Any], batch: Any) -> Any:
    try:
        return function(batch)
    except JoinError as error:
        raise InputError(str(error)) from error
    except MemoryError:  # it says nothing about the row
        raise
    except Exception as error:
        raise FunctionError from error


def _as_columns(result: Any) -> dict[str, Any]:
    if isinstance(result, pa.Table | pa.RecordBatch):
        return dict(zip(result.column_names, result.columns, strict=True))
    if is_instance(result, "pandas", "DataFrame") or is_instance(result, "polars", "DataFrame"):
        return {str(name): result[name] for name in result.columns}
    if not isinstance(result, Mapping):
        kind = "None" if result is None else f"a {type(result).__name__}"
        raise InputError(f'it returns {kind}; {_BATCHES}, as in {{"n": [1, 2]}}')
    return {str(name): values for name, values in result.items()}


def _check_is_column(name: str, values: Any, given: dict[str, list[Any]]) -> None:
    """Catches a function that was written for one row at a time."""
    is_list = isinstance(values, Sequence) and not isinstance(values, str | bytes)
    if not is_list and not (is_tensor(values) and getattr(values, "ndim", 1) > 0):
        raise InputError(f"{name!r} is a single {type(values).__name__}; {_BATCHES}")
    if is_list and (whole := _input_within(list(values[:_INSPECTED]), given)):
        raise InputError(
            f"a value of {name!r} holds the whole list of {whole!r}; {_BATCHES}. "
            f"If you mean to put a batch in one row, copy it with list(batch[{whole!r}])"
        )


def _input_within(value: Any, given: dict[str, list[Any]]) -> str | None:
    if isinstance(value, dict | list | tuple):
        for member in islice(value.values() if isinstance(value, dict) else value, _INSPECTED):
            names = (name for name, values in given.items() if member is values) if type(member) is list else iter(())
            if found := next(names, None) or _input_within(member, given):
                return found
    return None


def _as_array(name: str, values: Any, as_json: bool) -> pa.Array:
    try:
        if not as_json:
            return column_of(name, values)
        with column_errors(name):
            return to_json(values.to_pylist() if isinstance(values, pa.Array | pa.ChunkedArray) else values)
    except InputError as error:  # one row may be the cause
        raise FunctionError from UnstorableError(str(error))


def _is_unchanged(values: list[Any], before: list[Any], batch: pa.RecordBatch, name: str) -> bool:
    """Returns whether the function has left a list as it got it, so that the column need not be stored again."""
    if len(values) != len(before) or not all(map(is_, values, before)):
        return False
    return _IMMUTABLE.issuperset(map(type, values)) or are_equal(values, columns_of(batch.select([name]))[name])


def are_equal(a: Any, b: Any, tolerance: float = 0) -> bool:
    """Compares values of any depth. NaN equals NaN, and an array equals a list of its numbers."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and not tolerance:
        return a.dtype == b.dtype and a.shape == b.shape and a.tobytes() == b.tobytes()
    a, b = (value.tolist() if isinstance(value, np.ndarray | np.generic) else value for value in (a, b))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(are_equal(a[key], b[key], tolerance) for key in a)
    if isinstance(a, list | tuple) and isinstance(b, list | tuple):
        return len(a) == len(b) and all(are_equal(x, y, tolerance) for x, y in zip(a, b, strict=True))
    if isinstance(a, float) and isinstance(b, float):
        return (math.isnan(a) and math.isnan(b)) or math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance / 10)
    return bool(a == b)


def _like_input(array: pa.Array, column: JSON | None) -> tuple[pa.Array, dict[str, str] | None]:
    """Gives numbers the dtype of the input column that they replace, if they fit it exactly.

    The function gets Python's ints and floats, so even values that it only passes on would otherwise be widened.
    """
    if column is None or not column["dtype"].startswith(("int", "uint", "float")):
        return array, None
    kind, metadata = pa.from_numpy_dtype(column.get("stored_as", column["dtype"])), {}
    if "stored_as" in column:
        metadata["flightsrv.served_as"] = column["dtype"]
    if "filler" in column:
        metadata["flightsrv.filler"] = str(column["filler"])
    is_tokens = bool(metadata) and isinstance(array.type, pa.LargeListType | pa.FixedSizeListType)
    if (array.type.value_type if is_tokens else array.type) == (pa.int64() if "int" in str(kind) else pa.float64()):
        with suppress(pa.ArrowException):
            narrow = array.cast(pa.large_list(kind) if is_tokens else kind)
            if is_tokens or np.array_equal(_floats(narrow), _floats(array), equal_nan=True):
                return narrow, metadata or None
    return array, None


def _floats(array: pa.Array) -> Any:
    return array.to_numpy(zero_copy_only=False).astype(np.float64)
