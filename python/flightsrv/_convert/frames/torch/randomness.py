"""Detects a dataset that augments its rows at random. A conversion would keep one draw for all epochs."""

import pickle
import random
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...._errors import InputError
from ..rows import snapshot

FROZEN = "so every epoch would get the one draw that is stored"
REMEDY = (
    "make the dataset without its random transform, and augment as you read, with "
    'decode={"image": flightsrv.Image(224, crop="random", flip=True)} or row_transform='
)


def generator_states() -> bytes:
    """Returns the states of the global generators of Python, NumPy and PyTorch."""
    torch = sys.modules.get("torch")
    return pickle.dumps((random.getstate(), np.random.get_state(), torch and torch.get_rng_state().numpy()))


def check_repeats(read: Callable[[], Mapping[str, Any]], number: int, repeats: int) -> None:
    """Fails unless a row is the same each time.

    The generators reveal a transform that seldom changes a row, and the values one that has a generator of its own.
    A dataset that seeds the generators with the row's index passes.
    """
    first, states = snapshot(read()), generator_states()
    for _ in range(repeats):
        if not _is_same(first, snapshot(read())) or generator_states() != states:
            raise InputError(
                f"the dataset draws random numbers for row {number}, {FROZEN}; {REMEDY}. To store one draw on "
                'purpose, pass a generator, as in ({"image": x, "label": y} for x, y in dataset)'
            )


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_is_same(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_is_same, a, b))
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return (
            _is_same(a.tolist(), b.tolist()) if a.dtype == object else (a.shape, a.tobytes()) == (b.shape, b.tobytes())
        )
    if type(a) is not type(b):
        return False
    is_opaque = a.__class__.__eq__ is object.__eq__  # it cannot be stored, and gets an error of its own later
    return bool(a is b or is_opaque or a == b or (a != a and b != b))  # NaN does not equal itself
