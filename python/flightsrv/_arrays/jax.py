"""Makes batches safe for JAX, which by default silently cuts integers to 32 bits."""

import functools
import sys
from typing import Any

import numpy as np

from .._call_stack import caller_imports
from .._errors import InputError
from .containers import KeyedJagged, Ragged, Sparse
from .nesting import flatten


@functools.cache
def register_with_jax() -> None:
    """Lets our containers pass through `jax.jit` and `jax.device_put`."""
    from jax.tree_util import register_dataclass

    register_dataclass(Ragged, ["values", "offsets"], [])
    register_dataclass(KeyedJagged, ["values", "lengths"], ["keys"])
    register_dataclass(Sparse, ["indices", "values"], ["dense_shape"])


def feeds_jax(*, feeds_keras: bool) -> bool:
    """Returns whether the user's module imports JAX, or the reader feeds Keras and Keras runs on JAX.

    It is not enough that JAX is loaded, because TensorFlow and others import it.
    """
    keras = sys.modules.get("keras") if feeds_keras else None
    return "jax" in sys.modules and (caller_imports("jax") or (keras is not None and keras.backend.backend() == "jax"))


def jax_narrows() -> bool:
    return "jax" in sys.modules and not sys.modules["jax"].config.jax_enable_x64


def check_fits_int32(batch: Any) -> None:
    for path, array in flatten(batch):
        while isinstance(array, Ragged | Sparse | KeyedJagged):
            array = array.values
        if isinstance(array, np.ndarray) and array.dtype.kind in "iu" and array.itemsize == 8 and array.size:
            limits = np.iinfo(f"{array.dtype.kind}4")
            if misfits := [n for n in (int(array.min()), int(array.max())) if not limits.min <= n <= limits.max]:
                raise InputError(
                    f"{path} holds {misfits[0]}, which JAX would change to fit {limits.dtype}; "
                    'have transforms= "encode" it, leave it out, or call jax.config.update("jax_enable_x64", True). '
                    "If it does not go to JAX, have transform= return it with astype(object)"
                )
