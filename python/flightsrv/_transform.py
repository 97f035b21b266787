"""Applies a user's transform to a batch, and checks its output. Stored pickles name TransformSpec in this module."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from ._arrays import (
    LENGTH,
    SEGMENTS,
    VALID,
    ArraySpec,
    Batch,
    Field,
    Schema,
    differences,
    dtype_name,
    expand,
    flatten,
    is_within,
)
from ._errors import InputError


class TransformSpec:
    """A transform of each batch, with what it does to the schema. It takes Petastorm's arguments.

    Args:
        func: Takes a dict of NumPy arrays, and returns one; for `make_batch_reader` and a Spark converter's
            loaders, a pandas frame. If nothing else is given, the fields are deduced from what it returns.
        edit_fields: The fields that `func` adds or changes, each as `(name, numpy_dtype, shape, nullable)`.
            The shape is one row's.
        removed_fields: Dropped after `func` has run.
        selected_fields: The only fields that are kept, in this order. It excludes `removed_fields`.
    """

    def __init__(
        self,
        func: Callable[[Batch], Any] | None = None,
        edit_fields: Iterable[Sequence[Any] | Field] | None = None,
        removed_fields: Iterable[str] | None = None,
        selected_fields: Iterable[str] | None = None,
    ) -> None:
        self.func = func
        self.edit_fields = list(edit_fields or ())
        self.removed_fields = [removed_fields] if isinstance(removed_fields, str) else list(removed_fields or ())
        self.selected_fields = [selected_fields] if isinstance(selected_fields, str) else selected_fields
        if self.selected_fields is not None:
            self.selected_fields = list(self.selected_fields)
            if self.removed_fields:
                raise InputError("removed_fields and selected_fields exclude each other; give only one")
        if func is not None and not callable(func):
            raise InputError(f"func must be a function, not {func!r}")
        if Schema(map(edited_field, self.edit_fields)) and func is None:
            raise InputError("edit_fields declares what func does, and there is no func; give one")

    def __repr__(self) -> str:
        return f"TransformSpec({', '.join(f'{name}={value!r}' for name, value in vars(self).items() if value)})"


def edited_field(entry: Sequence[Any] | Field) -> Field:
    if isinstance(entry, Field):
        return entry
    try:
        name, dtype, shape, *_ = entry if len(entry) <= 5 and not isinstance(entry, str) else ()
        dtype = np.dtype(object if isinstance(dtype, str) and dtype in ("string", "binary") else dtype)
        sizes = tuple(None if size is None or size == -1 else range(size).stop for size in shape)
    except (TypeError, ValueError):
        raise InputError(
            f"edit_fields has {entry!r}; write (name, numpy_dtype, shape, nullable), "
            "as in ('x', np.float32, (8, 8), False)"
        ) from None
    return ArraySpec(dtype_name(dtype), (None, *sizes)).as_field(name)


class BoundSpec:
    """A TransformSpec, bound to the fields that it receives."""

    def __init__(self, spec: TransformSpec, incoming: list[Field]) -> None:
        self.func = spec.func
        self.edited = Schema(map(edited_field, spec.edit_fields))
        fields = {field.name: field for field in incoming} | dict(self.edited)
        self.checked = spec.func is not None and bool(
            spec.edit_fields or spec.removed_fields or spec.selected_fields is not None
        )
        removed = expand(spec.removed_fields, fields, "removed_fields")
        lengths = [field.name + LENGTH for field in incoming if field.name in removed and field.layout == "padded"]
        self._removed = {*removed, *lengths}
        self._selected: list[str] | None = None
        if spec.selected_fields is not None:
            # Assume that func adds any selected name that is unknown.
            known = [*fields, *(name for name in spec.selected_fields if spec.func and not _covers(name, fields))]
            mask = [VALID] if VALID in fields else []
            self._selected = expand([*spec.selected_fields, *mask], known, "selected_fields")
        self.names = self._selected or [name for name in fields if name not in self._removed]
        if not self.names or self._selected == []:
            raise InputError("the TransformSpec leaves no field; keep at least one")
        self._fields = {name: fields[name] for name in self.names if name in fields}
        self._specs = {repr(name): ArraySpec.of_field(field) for name, field in self._fields.items()}

    def __call__(self, batch: Batch) -> tuple[Batch, str | None]:
        """Returns the output, and a message if it differs from the spec."""
        if self.func is not None:
            batch = _as_batch(self.func(batch))
        if self._selected is not None:
            batch = {name: batch[name] for name in self._selected if name in batch}
        elif self._removed:
            batch = {name: value for name, value in batch.items() if name not in self._removed}
        return batch, self._mismatch(batch) if self.checked else None

    def _mismatch(self, batch: Batch) -> str | None:
        found = {repr(name): ArraySpec.of(value) for name, value in batch.items()}
        undeclared = {
            repr(name): found.get(repr(name), ArraySpec("", ())) for name in self.names if name not in self._fields
        }
        for name in self.edited.keys() & batch.keys():  # edit_fields does not declare a layout
            found[repr(name)] = replace(found[repr(name)], sparse=False, ragged_rank=0)
        if not (problems := differences(self._specs | undeclared, found)):
            return None
        return (
            f"the transform's output differs from its TransformSpec ({problems}); correct edit_fields, "
            "removed_fields or selected_fields, or give only func and have the fields deduced"
        )

    def schema(self, deduce: Callable[[], Mapping[str, ArraySpec]]) -> Schema:
        """Returns the output's fields. It calls `deduce` only if some are not fully declared."""
        if self.func is not None and not self.checked:
            found = deduce()
            return Schema(self._unchanged(name, spec) or spec.as_field(name) for name, spec in found.items())
        # An edited field of dynamic shape may be ragged or sparse.
        unknown = [
            n for n in self.names if n not in self._fields or (n in self.edited and None in self._fields[n].shape)
        ]
        found = deduce() if unknown else {}
        fields = dict(self._fields)
        for name in unknown:
            if name in found:
                seen = found[name].as_field(name)
                fields[name] = replace(fields.get(name, seen), layout=seen.layout)
        return Schema(fields[name] for name in self.names if name in fields)

    def _unchanged(self, name: str, spec: ArraySpec) -> Field | None:
        return self._fields[name] if self._specs.get(repr(name)) == spec else None


def _covers(name: str, fields: Iterable[str]) -> bool:
    return any(is_within(field, name) for field in fields)


def _as_batch(output: Any) -> Batch:
    if isinstance(output, Mapping):
        return dict(output)
    if hasattr(output, "_asdict"):
        return dict(output._asdict())
    if hasattr(output, "columns") and hasattr(output, "to_numpy"):
        return {name: np.array(output[name]) for name in output.columns}
    raise InputError(
        f"a TransformSpec's func returned a {type(output).__name__}; return the dict of arrays, "
        "or pass the function itself as transform= to return anything else"
    )


@dataclass(frozen=True)
class WithMask:
    """Calls a function, and makes sure that its output still marks the filler rows of `remainder="mask"`."""

    function: Callable[[Any], Any]

    def __call__(self, batch: Any) -> Any:
        if not isinstance(batch, dict) or VALID not in batch:
            return self.function(batch)
        valid = batch[VALID]
        if (output := self.function(batch)) is None:
            return None
        if isinstance(output, Mapping):
            arrays = [leaf for _, leaf in flatten({name: value for name, value in output.items() if name != VALID})]
            if VALID not in output:
                output = {**output, VALID: valid if len(valid) in _lengths(arrays) else valid[valid]}
            check_rows(output[VALID], arrays)
        elif not valid.all():
            arrays = [leaf for _, leaf in flatten(output)]
            if len(valid) in _lengths(arrays) and not any(_is_mask(array, valid) for array in arrays):
                raise InputError(
                    f"the function returns a {type(output).__name__} without the mask, so the filler of "
                    f'remainder="mask" would count as rows; return batch["{VALID}"] too, or return a dict'
                )
        return output


def check_not_padded_twice(batch: Any, output: Any) -> Any:
    """Returns a function's output, unless the function passed a padded or packed batch to a tokenizer's `pad`."""
    if not (isinstance(batch, Mapping) and isinstance(output, Mapping) and "attention_mask" in output):
        return output
    is_from_pad = type(output).__name__ == "BatchEncoding" and "attention_mask" not in batch
    got_whole_batch = output.keys() & batch.keys() & {"input_ids" + LENGTH, "input_ids" + SEGMENTS}
    if (is_from_pad and got_whole_batch) or _attends_to_filler(batch, output):
        raise InputError(
            "a tokenizer padded a batch that had filler already, so its attention_mask takes the filler for tokens; "
            "give the collator itself as collate_fn=, or in its place pass "
            'pad={"input_ids": {"mask": "attention_mask"}} or batch_format="causal_lm"'
        )
    return output


def _attends_to_filler(batch: Mapping[str, Any], output: Mapping[str, Any]) -> bool:
    """Returns whether the output's mask covers equally much of each of the batch's rows, and so some filler."""
    segments = batch.get("input_ids" + SEGMENTS)
    lengths: Any = batch.get("input_ids" + LENGTH) if segments is None else (segments > 0).sum(1)
    arrays: list[Any] = [batch.get("input_ids"), output.get("input_ids"), output["attention_mask"]]
    if getattr(lengths, "ndim", 0) != 1 or not all(isinstance(a, list) or getattr(a, "ndim", 0) == 2 for a in arrays):
        return False
    if not any(0 < length < len(arrays[0][0]) for length in lengths.tolist()):  # there is no filler
        return False
    widths = set()
    for cells in zip(*arrays, strict=False):
        row, ids, mask = (cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells)
        if not all(isinstance(cell, list) for cell in (row, ids, mask)):
            return False
        attended = list(compress(ids, mask))
        widths.add(len(attended))
        if len(widths) > 1 or attended != row[: len(attended)]:
            return False
    return any(0 < length < width for width in widths for length in lengths.tolist())


def _lengths(arrays: list[Any]) -> set[int]:
    return {len(array) for array in arrays if isinstance(array, list) or getattr(array, "ndim", 0) > 0}


def _is_mask(array: Any, valid: Any) -> bool:
    """Also accepts weights that are 0 on exactly the filler rows."""
    if getattr(array, "ndim", 0) != 1 or len(array) != len(valid):
        return False
    return bool([value != 0 for value in array.tolist()] == valid.tolist())


def check_rows(valid: Any, arrays: list[Any]) -> None:
    if (lengths := _lengths(arrays)) and len(valid) not in lengths:
        raise InputError(
            'the function changes the number of rows, so the mask of remainder="mask" no longer fits them; '
            f'return a "{VALID}" with a value for each new row'
        )
