"""Converts a column of Python values or NumPy rows to Arrow, without changing any value."""

import datetime
import math
import numbers
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..._arrays import CHAT_KEYS, has_json, is_json, offsets_of, to_json
from ..._errors import InputError


@contextmanager
def column_errors(column: str) -> Iterator[None]:
    """Turns a conversion error into an InputError that names the column."""
    try:
        yield
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"column {column!r}: {error}; give its values one plain type, or leave it out") from None


def is_tensor(value: object) -> bool:
    """Returns whether NumPy can view a value: an array, a framework's tensor or an image."""
    if isinstance(value, np.generic):
        return _is_ml_dtype(value.dtype)
    return hasattr(value, "__array__") or hasattr(value, "__array_interface__")


def _is_ml_dtype(dtype: np.dtype[Any]) -> bool:
    """Returns whether it is one of JAX's and TensorFlow's extra dtypes, such as bfloat16, float8 and int4."""
    return dtype.type.__module__.startswith("ml_dtypes")


def as_numpy(tensor: Any) -> NDArray[Any]:
    """Converts a tensor. A sparse one becomes dense, and a dtype that Arrow lacks is widened."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(tensor, torch.Tensor):
        if tensor.is_floating_point() and tensor.dtype not in (torch.float16, torch.float64):
            tensor = tensor.float()
        return np.asarray((tensor.dequantize() if tensor.is_quantized else tensor.to_dense()).numpy(force=True))
    array = tensor if isinstance(tensor, np.ma.MaskedArray) else np.asarray(tensor)
    if _is_ml_dtype(array.dtype):
        return array.astype(np.int8 if "int" in array.dtype.name else np.float32, casting="same_kind")
    return array


def from_numpy(rows: NDArray[Any]) -> pa.Array:
    """Converts an array whose first axis is the rows."""
    flat = rows.reshape(-1)
    if flat.dtype == object:
        array = from_cells(flat.tolist())
    elif flat.dtype.kind in "SUT":  # Arrow would cut each value at its first zero byte
        array = _unchunked(pa.array(flat.tolist(), pa.binary() if flat.dtype.kind == "S" else pa.string()))
    else:
        array = _unchunked(pa.array(flat.astype(_arrow_dtype(flat.dtype), casting="safe", copy=False)))
    for axis in range(rows.ndim - 1, 0, -1):
        kind = pa.list_(array.type, rows.shape[axis])
        array = pa.Array.from_buffers(kind, math.prod(rows.shape[:axis]), [None], children=[array])
    return array


def _arrow_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Returns a dtype that Arrow reads correctly. Arrow has fewer time units, and ignores multiples such as "10s"."""
    if dtype.kind not in "mM":
        return dtype.newbyteorder("=")
    unit, _ = np.datetime_data(dtype)
    if unit in ("Y", "M", "W", "D", "h", "m", "generic"):
        unit = "D" if dtype.kind == "M" and unit.isupper() else "s"
    return np.dtype(f"{dtype.kind}8[{unit}]")


def from_cells(cells: Sequence[Any], *, nan_is_null: bool = False, name: str = "") -> pa.Array:
    """Converts values of any type and depth. None is null, and so is NaN among text or arrays."""
    return _convert(cells, nan_is_null=nan_is_null, in_chat=name in CHAT_KEYS, is_column=True)


def _convert(cells: Sequence[Any], *, in_chat: bool, nan_is_null: bool = False, is_column: bool = False) -> pa.Array:
    if any(is_tensor(sample) or _is_null(sample) or isinstance(sample, PurePath) for sample in _one_per_type(cells)):
        cells = list(map(_plain, cells))
    kinds = set(map(_kind, _one_per_type(cells)))
    if "number" in kinds and (len(kinds) > 1 or nan_is_null):
        cells = [None if isinstance(cell, float) and math.isnan(cell) else cell for cell in cells]
        kinds = set(map(_kind, _one_per_type(cells)))
    if len(kinds) > 1:  # Arrow would turn True into 1.0, or a datetime into a date
        if is_column and not kinds & {"array", "dict"}:  # mixed scalars are usually a mistake
            raise TypeError(f"it mixes values of the kinds {' and '.join(sorted(kinds))}")
        return to_json(cells)
    match next(iter(kinds), None):
        case "array":
            return _from_arrays(cells, in_chat)
        case "dict":
            return to_json(cells) if in_chat else _from_dicts(cells)
        case "number":
            return _from_numbers(cells)
        case "datetime" | "timedelta" | "time":
            return _from_times(cells)
    return _unchunked(pa.array(cells))


def as_type(cells: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """Converts values to a type that is known to fit them. The type may contain JSON."""
    if is_json(kind):
        return to_json(cells)
    if not has_json(kind):
        return _convert(cells, in_chat=False).cast(kind)
    cells = [cell if _kind(cell) in ("array", "dict") else None for cell in cells]  # NaN is null here
    if pa.types.is_struct(kind):
        fields = [as_type(_members(cells, field.name), field.type) for field in kind]
        return pa.StructArray.from_arrays(fields, fields=list(kind), mask=_missing(cells))
    return _lists(cells, as_type(_elements(cells), kind.value_type))


def has_widened_ints(cells: Sequence[Any], kind: pa.DataType) -> bool:
    """Returns whether converting the cells to this type turned any int into a float."""
    if pa.types.is_struct(kind):
        return any(has_widened_ints(_members(cells, field.name), field.type) for field in kind)
    if pa.types.is_large_list(kind) and "double" in str(kind):
        return has_widened_ints(_elements([cell for cell in cells if isinstance(cell, list)]), kind.value_type)
    return bool(pa.types.is_floating(kind)) and int in set(map(type, cells))


def _members(cells: Sequence[Any], name: str) -> list[Any]:
    dicts = [cell if isinstance(cell, Mapping) else {} for cell in cells]
    key = next((key for key in next(filter(None, dicts), ()) if str(key) == name), name)
    return [cell.get(key) for cell in dicts]


def _elements(cells: Sequence[Any]) -> list[Any]:
    return [value for cell in cells if cell is not None for value in cell]


def _one_per_type(cells: Sequence[Any]) -> list[Any]:
    samples = dict(zip(map(type, cells), cells, strict=True))
    return [sample for sample in samples.values() if sample is not None]


def _is_null(cell: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return cell is np.ma.masked or (pandas is not None and (cell is pandas.NA or cell is pandas.NaT))


def _plain(cell: Any) -> Any:
    """Converts a tensor to a NumPy array or scalar, a path to text, and any kind of null to None."""
    if isinstance(cell, PurePath):
        return str(cell)
    if is_tensor(cell):
        cell = as_numpy(cell)
        cell = cell if cell.ndim else cell[()]
    return None if _is_null(cell) else cell


_KINDS: list[tuple[Any, str]] = [
    (str, "text"),
    ((bool, np.bool_), "bool"),
    (np.timedelta64, "timedelta"),
    ((numbers.Real, np.floating), "number"),
    ((bytes, bytearray, memoryview), "bytes"),
    ((datetime.datetime, np.datetime64), "datetime"),
    (datetime.timedelta, "timedelta"),
    (Mapping, "dict"),
    ((list, tuple, np.ndarray), "array"),
]


def _kind(cell: Any) -> str:
    return next((name for types, name in _KINDS if isinstance(cell, types)), type(cell).__name__)


def _from_numbers(cells: Sequence[Any]) -> pa.Array:
    if len(_one_per_type(cells)) > 1:  # Arrow would turn a float16 into an int if there are ints too
        cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
    try:
        return pa.array(cells)
    except OverflowError:
        return pa.array(cells, pa.uint64())


def _from_times(cells: Sequence[Any]) -> pa.Array:
    present = [cell for cell in cells if cell is not None]
    if all(isinstance(cell, np.generic) for cell in present):
        missing = np.array("NaT", present[0].dtype)[()]
        return from_numpy(np.array([missing if cell is None else cell for cell in cells]))
    zoned = {getattr(cell, "tzinfo", None) is not None for cell in present}
    if len(zoned) > 1:
        raise TypeError("it mixes times that have a zone with times that have none")
    if True in zoned and isinstance(present[0], datetime.time):
        raise TypeError("a time of day cannot keep its zone")
    array = pa.array(cells)
    if any(getattr(cell, "nanosecond", 0) or getattr(cell, "nanoseconds", 0) for cell in present):  # from pandas
        kind = pa.timestamp("ns", array.type.tz) if pa.types.is_timestamp(array.type) else pa.duration("ns")
        return pa.array(cells, kind)
    return array


def _from_arrays(cells: Sequence[Any], in_chat: bool) -> pa.Array:
    rows = [cell for cell in cells if cell is not None]
    filled = [row for row in rows if len(row)] or rows
    forms = {(row.dtype, row.ndim) if isinstance(row, np.ndarray) and row.dtype != object else None for row in filled}
    is_tensors = len(forms) == 1 and None not in forms
    values = _from_tensors(filled) if is_tensors else _convert(_elements(rows), in_chat=in_chat)
    if is_json(values.type):  # a list of JSON values is stored as one JSON value
        return to_json(cells)
    return _lists(cells, values)


def _from_tensors(rows: list[NDArray[Any]]) -> pa.Array:
    """Concatenates arrays of one dtype and rank along their first axis."""
    join = np.ma.concatenate if any(isinstance(row, np.ma.MaskedArray) for row in rows) else np.concatenate
    values = from_numpy(join([row.reshape(-1) for row in rows]))
    shapes = np.array([row.shape for row in rows])
    for axis in range(shapes.shape[1] - 1, 0, -1):
        lengths = np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1))
        values = pa.LargeListArray.from_arrays(offsets_of(lengths), values)
    return values


def _from_dicts(cells: Sequence[Any]) -> pa.Array:
    keys = next(cell for cell in cells if cell is not None).keys()
    if not keys or any(cell is not None and cell.keys() != keys for cell in cells):
        return to_json(cells)
    fields = [
        _convert([None if cell is None else cell[key] for cell in cells], in_chat=key in CHAT_KEYS) for key in keys
    ]
    return pa.StructArray.from_arrays(fields, list(map(str, keys)), mask=_missing(cells))


def _lists(cells: Sequence[Any], values: pa.Array) -> pa.Array:
    lengths = [0 if cell is None else len(cell) for cell in cells]
    return pa.LargeListArray.from_arrays(offsets_of(lengths), values, mask=_missing(cells))


def _missing(cells: Sequence[Any]) -> pa.Array | None:
    missing = [cell is None for cell in cells]
    return pa.array(missing) if any(missing) else None


def _unchunked(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
