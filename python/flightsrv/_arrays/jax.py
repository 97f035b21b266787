"""Stops integers on their way to JAX that it would change: by default it keeps only their lowest 32 bits."""

import sys
from typing import Any

import numpy as np

from .._call_stack import caller_imports
from .._errors import InputError
from .containers import Ragged, Sparse
from .nesting import flatten


def is_in_use(*, feeds_keras: bool) -> bool:
    """TensorFlow and others import JAX too, so it counts only if the user's module or Keras computes with it.

    Keras may be imported for something else, and it is fed by a reader that has features= or label=.
    """
    keras = sys.modules.get("keras") if feeds_keras else None
    return "jax" in sys.modules and (caller_imports("jax") or (keras is not None and keras.backend.backend() == "jax"))


def is_narrowing() -> bool:
    return "jax" in sys.modules and not sys.modules["jax"].config.jax_enable_x64


def check_integers(batch: Any) -> None:
    for path, array in flatten(batch):
        while isinstance(array, Ragged | Sparse):
            array = array.values
        if isinstance(array, np.ndarray) and array.dtype.kind in "iu" and array.itemsize == 8 and array.size:
            limits = np.iinfo(f"{array.dtype.kind}4")
            if misfits := [n for n in (int(array.min()), int(array.max())) if not limits.min <= n <= limits.max]:
                raise InputError(
                    f"{path} holds {misfits[0]}, which JAX would change to fit {limits.dtype}; "
                    'have transforms= "encode" it, leave it out, or call jax.config.update("jax_enable_x64", True). '
                    "If it does not go to JAX, have transform= return it with astype(object)"
                )
