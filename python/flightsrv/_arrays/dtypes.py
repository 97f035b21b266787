"""Converts Arrow values, and the fills for their nulls, to NumPy."""

import datetime
import decimal
import numbers
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .._errors import InputError

NO_FILL: Any = Ellipsis  # None is a valid fill, and an object() would not survive pickling


def to_numpy(array: pa.Array, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Returns a flat array, which may share memory with Arrow's. Its values at nulls are undefined."""
    kind, count = array.type, len(array)
    if count == 0 or pa.types.is_null(kind):
        return np.zeros(count, dtype)
    values: NDArray[Any]
    if pa.types.is_decimal(kind) and dtype.kind == "f":
        # Go through text, because Arrow's direct cast does not give the nearest float.
        values = array.cast(pa.string()).cast(pa.float64()).to_numpy(zero_copy_only=False)
        if kind.scale <= 0:
            _check_whole_decimals(array, values)
    elif is_text(kind) or _is_bytes(kind):
        values = array.to_numpy(zero_copy_only=False)
    elif dtype.hasobject:
        values = np.fromiter(array.to_pylist(), object, count)
    elif dtype.kind == "b":
        bits = np.unpackbits(np.frombuffer(array.buffers()[1], np.uint8), bitorder="little")
        values = bits[array.offset : array.offset + count].view(bool)
    elif dtype.kind in "mM" and kind.bit_width == 32:
        values = np.frombuffer(array.buffers()[1], np.int32, count, array.offset * 4).astype(dtype)
    else:
        values = np.frombuffer(array.buffers()[1], dtype, count, array.offset * dtype.itemsize)
    return values


def _check_whole_decimals(decimals: pa.Array, floats: NDArray[Any]) -> None:
    """Fails if one was rounded, because databases store ids as decimals with no fraction."""
    for i in np.flatnonzero(np.abs(floats) >= 2**53):
        if (exact := decimals[int(i)].as_py()) != int(floats[i]):
            raise InputError(
                f"the decimal {exact} would become {floats[i]:.0f} as a float64; "
                'have transforms= "cast" its column to int64, or to float64 if it may be rounded'
            )


def time_as_int64(path: str, array: NDArray[Any]) -> NDArray[np.int64]:
    """Converts times for a framework that has no dtype for them."""
    if np.isnat(array).any():
        raise InputError(f"{path} holds NaT, which an int64 cannot show; replace it in the transform")
    return array.view(np.int64)


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _is_bytes(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind))


def padding(kind: pa.DataType, dtype: np.dtype[Any]) -> Any:
    if not dtype.hasobject:
        return np.zeros((), dtype)[()]
    if pa.types.is_decimal(kind):
        return decimal.Decimal(0)
    return "" if is_text(kind) else b"" if _is_bytes(kind) else None


def natural_fill(dtype: np.dtype[Any]) -> Any:
    """Returns the dtype's own value for a null, such as NaN, or else NO_FILL."""
    if dtype.kind in "mM":
        return np.array("NaT", dtype)[()]
    return {"f": np.nan, "O": None}.get(dtype.kind, NO_FILL)


def checked_fill(value: Any, kind: pa.DataType, dtype: np.dtype[Any]) -> Any:
    """Converts a user's fill to the field's type. Returns NO_FILL if it does not fit."""
    if is_text(kind):
        return value if isinstance(value, str) else NO_FILL
    if _is_bytes(kind):
        return value.encode() if isinstance(value, str) else value if isinstance(value, bytes) else NO_FILL
    if dtype.kind in "mM":
        return _checked_time(value, dtype)
    if not isinstance(value, numbers.Real | decimal.Decimal | np.bool_) or pa.types.is_interval(kind):
        return NO_FILL
    if dtype.hasobject:
        return decimal.Decimal(str(value if isinstance(value, decimal.Decimal) else value + 0))
    if dtype.kind == "f":
        return NO_FILL if float(np.finfo(dtype).max) < abs(float(value)) < np.inf else float(value)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    number: Any = value.item() if isinstance(value, np.generic) else value
    return int(number) if number == number and low <= number <= high and number == int(number) else NO_FILL


def _checked_time(value: Any, dtype: np.dtype[Any]) -> Any:
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        value = value.astimezone(datetime.timezone.utc).replace(tzinfo=None)
    try:
        if isinstance(value, str) and dtype.kind == "M":
            return _checked_time(datetime.datetime.fromisoformat(value.replace("Z", "+00:00")), dtype)
        if not isinstance(value, int | np.integer | np.datetime64 | datetime.date | datetime.timedelta):
            return NO_FILL
        return np.array(value).astype(dtype)[()]
    except (TypeError, ValueError):
        return NO_FILL
