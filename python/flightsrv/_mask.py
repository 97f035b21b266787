"""Keeps the mask of `remainder="mask"` through a user's function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ._errors import InputError
from ._nesting import flatten
from ._schema import VALID


class _WatchedBatch(dict[str, Any]):
    """Notes whether a function has read the mask, and so deals with the filler itself."""

    mask_was_read = False

    def __getitem__(self, name: str) -> Any:
        self.mask_was_read |= name == VALID
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self.mask_was_read |= name == VALID
        return super().get(name, default)

    def pop(self, name: str, *default: Any) -> Any:
        self.mask_was_read |= name == VALID
        return super().pop(name, *default)


@dataclass(frozen=True)
class KeepingMask:
    """Calls a function, and adds the mask to a dict that it returns without one."""

    function: Callable[[Any], Any]

    def __call__(self, batch: Any) -> Any:
        if not isinstance(batch, dict) or VALID not in batch:
            return self.function(batch)
        valid, watched = batch[VALID], _WatchedBatch(batch)
        output = self.function(watched)
        is_handled = watched.mask_was_read or output is None
        if isinstance(output, _WatchedBatch):
            output = dict(output)
        leaves = [leaf for _, leaf in flatten(output)]
        if is_handled or (isinstance(output, Mapping) and VALID in output) or any(leaf is valid for leaf in leaves):
            return output
        if not isinstance(output, Mapping):
            raise InputError(
                f'the function returns a {type(output).__name__} without the mask, so the filler of remainder="mask" '
                f'would count as rows; return batch["{VALID}"] too, or return a dict'
            )
        check_rows(valid, leaves)
        return {**output, VALID: valid}


def check_rows(valid: Any, arrays: list[Any]) -> None:
    sizes = {len(array) for array in arrays if isinstance(array, list) or getattr(array, "ndim", 0) > 0}
    if len(valid) not in sizes:
        raise InputError(
            f'the function changes the number of rows, so the mask of remainder="mask" no longer fits them; '
            f'return a "{VALID}" with a value for each new row'
        )
