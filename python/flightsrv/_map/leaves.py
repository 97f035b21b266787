"""Replaces the values of one field in an Arrow batch, and keeps the lists, structs and nulls around them."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from .._arrays import Leaf


def with_values(batch: pa.RecordBatch, leaf: Leaf, values: Any, metadata: Mapping[bytes, str]) -> pa.RecordBatch:
    """`values` is a flat NumPy array of as many as the field has, or an Arrow array to replace it whole.

    `metadata` is added to the field's."""
    index = batch.schema.get_field_index(leaf.column)
    return batch.set_column(index, *_field(batch.schema.field(index), batch[index], leaf.members, values, metadata))


def _field(
    field: pa.Field, array: pa.Array, members: tuple[int, ...], values: Any, metadata: Mapping[bytes, str]
) -> tuple[pa.Field, pa.Array]:
    array = _array(array, members, values, metadata)
    field = field.with_type(array.type)
    return field if members else field.with_metadata({**(field.metadata or {}), **metadata}), array


def _array(array: pa.Array, members: tuple[int, ...], values: Any, metadata: Mapping[bytes, str]) -> pa.Array:
    if not members and isinstance(values, pa.Array):
        return values
    nulls = array.is_null() if array.null_count else None
    if isinstance(array, pa.FixedShapeTensorArray):
        storage = _array(array.storage, members, values, metadata)
        return pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(storage.type.value_type, array.type.shape), storage)
    if isinstance(array, pa.FixedSizeListArray):
        inner = _array(array.values, members, values, metadata)
        return pa.FixedSizeListArray.from_arrays(inner, array.type.list_size, mask=nulls)
    if isinstance(array, pa.ListArray):
        return pa.ListArray.from_arrays(array.offsets, _array(array.values, members, values, metadata), mask=nulls)
    if isinstance(array, pa.StructArray):
        fields, children, at = list(array.type), [array.field(i) for i in range(array.type.num_fields)], members[0]
        fields[at], children[at] = _field(fields[at], children[at], members[1:], values, metadata)
        return pa.StructArray.from_arrays(children, fields=fields, mask=nulls)
    return pa.array(values, mask=None if nulls is None else nulls.to_numpy(zero_copy_only=False))
