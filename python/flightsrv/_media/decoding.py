"""What Image, Audio and Video have in common."""

import importlib
import random
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays import Shape

Array = NDArray[Any]
NewArray = Callable[[tuple[int, ...]], Array]


class Decoding(ABC):
    """Turns one row's file into an array. The values of a reader's `decode=` are of this class."""

    @property
    @abstractmethod
    def dtype(self) -> np.dtype[Any]: ...

    @property
    @abstractmethod
    def shape(self) -> Shape:
        """One row's shape in a batch, with None where that depends on the batch."""

    @property
    @abstractmethod
    def padded_axes(self) -> tuple[int, ...]:
        """The axes in which a row may be smaller than the batch. It is then padded with zeros, and has a length."""

    @abstractmethod
    def decode(self, file: NDArray[np.uint8], draw: random.Random, new: NewArray) -> Array:
        """Fills the array that `new(shape)` gives, and returns it. Several threads call this at once.

        All randomness must come from `draw.random()`, the only method that gives the same numbers on every Python.
        """


def require(extra: str, *modules: str) -> None:
    """Imports an extra's libraries now, so that a missing one is not reported as a file that cannot be decoded."""
    for module in modules:
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                f"this needs the module {module}; run pip install 'flightsrv[{extra}]'", name=module
            ) from error
