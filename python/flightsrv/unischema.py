"""Petastorm's description of a field, for `edit_fields` and `schema_fields`."""

from typing import Any, NamedTuple

__all__ = ["UnischemaField"]


class UnischemaField(NamedTuple):
    name: str
    numpy_dtype: Any
    shape: tuple[int | None, ...]
    codec: Any = None
    nullable: bool = False
