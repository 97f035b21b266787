"""Joins lists of ids for `jagged=`, as the server does for a reader that has no transform."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._arrays import LENGTH, ArraySpec, KeyedJagged, Leaf, Ragged, allocate, is_within
from .._errors import InputError

_FILLER = "jagged= would take the filler of {!r} for ids; {}"


def id_fields(names: Iterable[str], leaves: list[Leaf]) -> frozenset[str]:
    """Returns the named fields that hold ids as they are served. A transform may make ids of the others."""
    named = [leaf for name in names for leaf in leaves if is_within(leaf.field.name, name)]
    if padded := next((leaf.field.name for leaf in named if leaf.padded), None):
        raise InputError(_FILLER.format(padded, "leave it out of pad="))
    fields = (leaf.field for leaf in named if leaf.field.layout != "sparse")
    return frozenset(field.name for field in fields if field.numpy_dtype.kind in "iu" and len(field.shape) < 2)


def check_not_filled(fill_nulls: Any, ids: frozenset[str]) -> None:
    for name, fill in fill_nulls.items() if isinstance(fill_nulls, Mapping) else ():
        if name in ids:
            raise InputError(
                f"jagged= leaves out the nulls of {name!r}; to give them an id, "
                f"pass transforms={ {'fill_nulls': {name: fill}} } in place of its entry in fill_nulls="
            )


def join_ids(batch: Mapping[str, Any], keys: list[str]) -> Any:
    """Works on a batch of arrays, or of their ArraySpecs."""
    if any(isinstance(batch[key], ArraySpec) for key in keys):
        dtype = _dtype_for([_checked(key, batch[key]) for key in keys])
        return {"values": ArraySpec(dtype.name, (None,)), "lengths": ArraySpec("int32", (None,))}
    parts = [_lists(key, batch) for key in keys]
    if len(rows := {len(lengths) for _, lengths in parts}) > 1:
        raise InputError(
            f"the fields of jagged= have {min(rows)} and {max(rows)} rows; have the transform give one number"
        )
    values = allocate((sum(len(ids) for ids, _ in parts),), _dtype_for([ids.dtype for ids, _ in parts]))
    np.concatenate([ids for ids, _ in parts], out=values, casting="unsafe")
    return KeyedJagged(tuple(keys), values, np.concatenate([lengths for _, lengths in parts], dtype=np.int32))


def _lists(key: str, batch: Mapping[str, Any]) -> tuple[Any, Any]:
    """Returns a field's ids, and the number of them in each row."""
    value = batch[key]
    if not isinstance(value, Ragged) or value.ragged_rank > 1 or value.dtype.kind not in "iu" or value.ndim > 2:
        _checked(key, ArraySpec.of(value))
    if isinstance(value, Ragged):
        ids, lengths = value.values[value.offsets[0] : value.offsets[-1]], value.lengths
    elif (array := np.asarray(value)).ndim == 2 and key + LENGTH in batch:
        raise InputError(_FILLER.format(key, "have the transform return a flightsrv.Ragged"))
    else:
        ids, lengths = array.reshape(-1), np.full(len(array), 1 if array.ndim == 1 else array.shape[1])
    if ids.dtype == np.uint64 and (largest := int(ids.max(initial=0))) >= 2**63:
        raise InputError(f"the id {largest} of {key!r} does not fit in int64; pass transforms={ {'encode': key} }")
    return ids, lengths


def _checked(key: str, spec: ArraySpec) -> np.dtype[Any]:
    if spec.sparse or len(spec.shape) not in (1, 2) or not spec.dtype.startswith(("int", "uint")):
        raise InputError(
            f"jagged= takes integers and lists of them, but {key!r} is {spec}; "
            'have transforms= "encode", "cast" or "reshape" it'
        )
    return np.dtype(spec.dtype)


def _dtype_for(dtypes: list[np.dtype[Any]]) -> np.dtype[Any]:
    return np.dtype(np.int32 if all(np.can_cast(dtype, np.int32) for dtype in dtypes) else np.int64)
