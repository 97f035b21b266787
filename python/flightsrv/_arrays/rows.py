"""Decodes a served batch into Python rows, with the values that they were written with."""

import json
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from .json_values import is_json, parse

# TRL joins these columns of a row with +. That would add up NumPy arrays, so they are lists.
PAIR_COLUMNS = ("prompt_ids", "chosen_ids", "rejected_ids")


def rows_of(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    return _dicts(list(batch.schema), batch.columns, batch.num_rows)


def columns_of(batch: pa.RecordBatch) -> dict[str, list[Any]]:
    return {field.name: _values(field, array) for field, array in zip(batch.schema, batch.columns, strict=True)}


def _dicts(fields: list[pa.Field], arrays: list[pa.Array], count: int) -> list[dict[str, Any]]:
    names, columns = [field.name for field in fields], map(_values, fields, arrays)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)] if names else [{}] * count


def _values(field: pa.Field, array: pa.Array) -> list[Any]:
    if size := (field.metadata or {}).get(b"flightsrv.sparse_size"):
        return [vector and _dense(vector, json.loads(size)) for vector in _values(field.remove_metadata(), array)]
    if isinstance(array, pa.FixedShapeTensorArray):
        return list(_numbers(array.storage.flatten()).reshape(len(array), *array.type.shape))
    if is_json(array.type):
        return parse(array.to_pylist())
    if isinstance(array, pa.StructArray):
        values: Sequence[Any] = _dicts(list(array.type), array.flatten(), len(array))
    elif isinstance(array, pa.MapArray):
        values = [_mapping(entries) for entries in _lists(array)]
    elif _is_list(array):
        values = _lists(array)
        if field.name in PAIR_COLUMNS:
            values = [ids.tolist() if isinstance(ids, np.ndarray) else ids for ids in values]
    else:
        return list(array.to_pylist())
    if not array.null_count:
        return list(values)
    return [value if is_valid else None for value, is_valid in zip(values, array.is_valid().to_pylist(), strict=True)]


def _is_list(array: pa.Array) -> bool:
    return isinstance(array, pa.ListArray | pa.FixedSizeListArray)


def _lists(array: pa.Array) -> list[Any]:
    """Returns each list. A list of numbers with no null, or of arrays of one shape, becomes an array."""
    inner = array.values
    if isinstance(array, pa.FixedSizeListArray):
        offsets = [(array.offset + i) * array.type.list_size for i in range(len(array) + 1)]
    else:
        offsets = array.offsets.to_pylist() if len(array) else []
    shape = _static_shape(inner.type)
    if shape is not None and not _has_nulls(inner):
        numbers = _numbers(_innermost(inner)).reshape(len(inner), *shape)
        return [numbers[start:end] for start, end in pairwise(offsets)]
    elements = _values(array.type.field(0), inner)
    return [_stacked(elements[start:end], inner.type) for start, end in pairwise(offsets)]


def _stacked(elements: list[Any], kind: pa.DataType) -> Any:
    dimensions = []
    while pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        dimensions.append(getattr(kind, "list_size", 0))
        kind = kind.value_type
    if not _is_number(kind) or any(element is None or isinstance(element, list) for element in elements):
        return elements
    if not elements:
        return np.zeros((0, *dimensions), kind.to_pandas_dtype())
    return np.array(elements, kind.to_pandas_dtype()) if len({np.shape(e) for e in elements}) == 1 else elements


def _static_shape(kind: pa.DataType) -> tuple[int, ...] | None:
    """Returns the shape of the elements, if they are numbers or fixed-size arrays of numbers."""
    if not pa.types.is_fixed_size_list(kind):
        return () if _is_number(kind) else None
    inner = _static_shape(kind.value_type)
    return None if inner is None else (kind.list_size, *inner)


def _is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind))


def _has_nulls(array: pa.Array) -> bool:
    return bool(array.null_count) or (_is_list(array) and _has_nulls(array.flatten()))


def _innermost(array: pa.Array) -> pa.Array:
    return _innermost(array.flatten()) if _is_list(array) else array


def _numbers(array: pa.Array) -> Any:
    """Returns a writable copy, which does not keep the Arrow message alive."""
    return array.to_numpy(zero_copy_only=False, writable=True)


def _mapping(entries: list[dict[str, Any]]) -> Any:
    """Returns a dict, or a list of pairs if the keys repeat or cannot be hashed."""
    pairs = [tuple(entry.values()) for entry in entries]
    if any(isinstance(key, dict | list | np.ndarray) for key, _ in pairs) or len(dict(pairs)) < len(pairs):
        return pairs
    return dict(pairs)


def _dense(vector: dict[str, Any], size: int) -> Any:
    dense = np.zeros(size, vector["values"].dtype)
    dense[vector["indices"]] = vector["values"]
    return dense
