"""Keeps a map's function from adding up tokens that it means to join.

Other loaders give lists, where `ids + [end]` appends a token. On an array it adds to every id, with no error.
"""

from typing import Any, NoReturn

import numpy as np


class Integers(np.ndarray[Any, Any]):
    """A row's array of integers, which refuses `+` with a list or with another row's."""

    def __add__(self, other: Any) -> Any:
        return _refuse() if isinstance(other, _SEQUENCES) else super().__add__(other)

    def __radd__(self, other: Any) -> Any:
        return _refuse() if isinstance(other, _SEQUENCES) else super().__radd__(other)

    def __iadd__(self, other: Any) -> Any:
        return _refuse() if isinstance(other, _SEQUENCES) else super().__iadd__(other)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """Makes the results of arithmetic plain arrays and scalars."""
        array = np.asarray(array)
        return array if array.ndim else array[()]

    def __repr__(self) -> str:
        return repr(np.asarray(self))


_SEQUENCES = (list, tuple, Integers)


class JoinError(TypeError):
    """It is a mistake in the function, so no row is skipped for it."""


def _refuse() -> NoReturn:
    raise JoinError(
        "a row's integers are a NumPy array, so + would add them up; "
        "to join them, write [*a, *b] or use a.tolist(), and to add them up, write np.add(a, b)"
    )


def guarded(values: list[Any]) -> list[Any]:
    """Returns a column's values, with each flat array of integers as Integers."""
    if not {np.ndarray, dict, list}.intersection(map(type, values)):
        return values
    return list(map(_guarded, values))


def _guarded(value: Any) -> Any:
    if type(value) is np.ndarray:
        return value.view(Integers) if value.ndim == 1 and value.dtype.kind in "iu" else value
    if type(value) is dict:
        return dict(zip(value, guarded(list(value.values())), strict=True))
    return guarded(value) if type(value) is list else value
