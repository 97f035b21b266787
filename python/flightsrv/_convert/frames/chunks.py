"""Sizes the chunks of a source, and finds types that fit the values of all chunks."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ..._arrays import JSON_TYPE, has_json, is_json, is_text, parse_within
from .cells import as_type, column_errors

CHUNK_BYTES = 4 << 20
_SAMPLED_CELLS = 64


def rows_in_chunk(rows: int, their_bytes: int) -> int:
    return max(1, rows * CHUNK_BYTES // max(their_bytes, 1))


def estimate_bytes(value: Any) -> int:
    if isinstance(value, str | bytes):
        return 8 + len(value)
    if isinstance(value, Mapping):
        return sum(map(estimate_bytes, value.values()))
    if isinstance(value, Sequence) or (isinstance(value, np.ndarray) and value.dtype == object and value.ndim > 0):
        if len(value) == 0 or isinstance(value[0], int):
            return 8 + 8 * len(value)
        some = value[:: max(1, len(value) // _SAMPLED_CELLS)]
        return sum(map(estimate_bytes, some)) * len(value) // len(some)
    if hasattr(value, "element_size"):  # a sparse tensor of PyTorch has no nbytes
        return int(value.numel() * value.element_size())
    try:
        return int(getattr(value, "nbytes", 8))
    except pa.ArrowTypeError:  # Arrow cannot tell how much of its buffers a view uses
        return int(value.get_total_buffer_size())


def without_views(kind: pa.DataType) -> pa.DataType:
    """Replaces string and binary views, because each chunk of one would be sent with the buffers of all chunks.

    List views stay, because Arrow's cast of those loses values.
    """
    if pa.types.is_string_view(kind):
        return pa.large_string()
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, without_views(kind.value_type), kind.ordered)
    fields = [kind.field(i) for i in range(kind.num_fields)]
    plain = [field.with_type(without_views(field.type)) for field in fields]
    if plain == fields:
        return kind
    if pa.types.is_map(kind):
        return pa.map_(*plain[0].type)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(plain[0], kind.list_size)
    return pa.large_list(plain[0]) if _is_list(kind) else pa.struct(plain) if pa.types.is_struct(kind) else kind


def unify(name: str, kinds: list[pa.DataType]) -> pa.Field:
    """Returns a field that is wide enough for chunks of all these types."""
    kind, *others = kinds
    with column_errors(name):
        for other in others:
            kind = _wider(kind, other, is_column=True)
    return pa.field(name, kind)


def _wider(a: pa.DataType, b: pa.DataType, is_column: bool = False) -> pa.DataType:
    """Returns a type that fits both, by the same rules as `from_cells`."""
    if a == b or pa.types.is_null(b):
        return a
    if pa.types.is_null(a):
        return b
    if _is_list(a) and _is_list(b):
        element = _wider(a.value_type, b.value_type)
        return element if is_json(element) else pa.large_list(element)
    if pa.types.is_struct(a) and pa.types.is_struct(b):
        if {field.name for field in a} != {field.name for field in b}:
            return JSON_TYPE
        return pa.struct({field.name: _wider(field.type, b.field(field.name).type) for field in a})
    if pa.types.is_dictionary(a) or pa.types.is_dictionary(b):
        a, b = (kind.value_type if pa.types.is_dictionary(kind) else kind for kind in (a, b))
        return _wider(a, b, is_column)
    if {a, b} == {pa.int64(), pa.uint64()}:  # Python's ints become uint64 only if they are too large for int64
        return pa.uint64()
    # Arrow would promote text to bytes, and a decimal to a float.
    if is_text(a) == is_text(b) and pa.types.is_decimal(a) == pa.types.is_decimal(b):
        schemas = [pa.schema([("", a)]), pa.schema([("", b)])]
        with suppress(pa.ArrowException):
            return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    if is_column and not any(is_json(kind) or kind.num_fields for kind in (a, b)):
        raise TypeError(f"some rows are {a} and others {b}")
    return JSON_TYPE


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and not pa.types.is_map(kind)


def cast_chunk(array: pa.Array | pa.ChunkedArray, field: pa.Field) -> pa.Array | pa.ChunkedArray:
    """Casts a chunk to a field's type. It fails if that would round an integer."""
    with column_errors(field.name):
        if array.type == field.type:
            return array
        if has_json(field.type):
            return as_type([parse_within(value, array.type) for value in array.to_pylist()], field.type)
        return array.cast(field.type)
