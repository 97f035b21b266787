"""Preserves the mask of `remainder="mask"` through a user's function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .._arrays import VALID, flatten
from .._errors import InputError


@dataclass(frozen=True)
class WithMask:
    """Calls a function, and makes sure that its output still marks the filler rows."""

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
