"""Converts values that share no Arrow type to JSON, and back."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

JSON_TYPE = pa.json_()
# Chat templates print the objects under these keys as JSON, so 1 must not become 1.0 in them.
CHAT_KEYS = frozenset({"tools", "tool_calls", "function_call"})


def is_json(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.JsonType)


def has_json(kind: pa.DataType) -> bool:
    return is_json(kind) or any(has_json(kind.field(i).type) for i in range(kind.num_fields))


def to_json(cells: Iterable[Any]) -> pa.Array:
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain).encode
    texts = pa.array([None if cell is None else encode(cell) for cell in cells], pa.string())
    return pa.ExtensionArray.from_storage(JSON_TYPE, texts)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "__array__") and (array := np.asanyarray(value)).dtype.kind in "biufUO":
        return array.tolist()
    raise TypeError(
        f"its values differ in their keys or types, so they are stored as JSON, which holds no {type(value).__name__}"
    )


def parse(texts: Iterable[str | None]) -> list[Any]:
    return [None if text is None else json.loads(text) for text in texts]


def parse_within(value: Any, kind: pa.DataType) -> Any:
    """Parses the JSON inside one element of `to_pylist()`."""
    if value is None or not has_json(kind):
        return value
    if is_json(kind):
        return json.loads(value)
    if pa.types.is_struct(kind):
        return {field.name: parse_within(value[field.name], field.type) for field in kind}
    return [parse_within(item, kind.value_type) for item in value]
