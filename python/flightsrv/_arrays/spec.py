"""Describes the arrays of a batch, from any framework, and infers what several batches have in common."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._errors import InputError
from .containers import Shape
from .layouts import ragged_rank
from .nesting import flatten, map_leaves, rebuild
from .schema import Field


@dataclass(frozen=True)
class ArraySpec:
    """An array's dtype and shape, including the batch dimension."""

    dtype: str  # NumPy's name, with "object" for all text and bytes
    shape: Shape
    sparse: bool = False
    ragged_rank: int = 0

    @classmethod
    def of(cls, value: Any) -> "ArraySpec":
        if not (hasattr(value, "dtype") and hasattr(value, "shape")):
            value = as_array(value)
        shape = tuple(size if isinstance(size, int) else None for size in value.shape)
        sparse = hasattr(value, "dense_shape") or getattr(value, "is_sparse", False)
        return cls(dtype_name(value.dtype), shape, sparse, getattr(value, "ragged_rank", 0))

    @classmethod
    def of_field(cls, field: Field) -> "ArraySpec":
        rank = ragged_rank(field.shape) if field.layout == "ragged" else 0
        return cls(dtype_name(field.numpy_dtype), field.batch_shape, field.layout == "sparse", rank)

    def as_field(self, name: str) -> Field:
        dtype = np.dtype(self.dtype if self.dtype.partition("[")[0] in np.sctypeDict else object)
        layout: Any = "sparse" if self.sparse else "ragged" if self.ragged_rank else "dense"
        return Field(name, self.dtype, self.shape[1:], dtype, layout=layout)

    def __str__(self) -> str:
        return f"{'sparse ' * self.sparse}{'ragged ' * bool(self.ragged_rank)}{self.dtype} {self.shape}"

    def differs_only_in_sizes(self, other: "ArraySpec") -> bool:
        return replace(self, shape=other.shape) == other and len(self.shape) == len(other.shape)

    def admits(self, other: "ArraySpec") -> bool:
        return self.differs_only_in_sizes(other) and all(
            a is None or a == b for a, b in zip(self.shape, other.shape, strict=True)
        )


def dtype_name(dtype: Any) -> str:
    if isinstance(dtype, np.dtype):
        return "object" if dtype.kind in "OSUT" else dtype.name
    name = str(getattr(dtype, "name", dtype)).removeprefix("torch.")
    return "object" if name == "string" else name


def as_array(value: Any) -> Any:
    try:
        if value is not None:
            return np.asarray(value)
    except ValueError:
        pass
    raise InputError(f"a batch holds {value!r:.60}, which is not an array; use arrays, in dicts or tuples")


def differences(
    expected: Mapping[str, ArraySpec],
    found: Mapping[str, ArraySpec],
    fits: Callable[[ArraySpec, ArraySpec], bool] = ArraySpec.admits,
) -> str:
    """Describes the missing, extra and mismatched arrays. Returns "" if there are none."""
    groups = {
        "missing": [name for name in expected if name not in found],
        "extra": [f"{name} is {spec}" for name, spec in found.items() if name not in expected],
        "mismatched": [
            f"{name} is {found[name]}, not {spec}"
            for name, spec in expected.items()
            if name in found and not fits(spec, found[name])
        ],
    }
    return "; ".join(f"{label}: {', '.join(items)}" for label, items in groups.items() if items)


def infer(batches: Iterable[Any], varying_sizes: Iterable[int] = ()) -> Any:
    """Returns an ArraySpec for each array, nested as in the first batch.

    A dimension keeps its size if all batches agree on it, unless it is the first or the size is in `varying_sizes`.
    """
    first, shared, varying_sizes = None, dict[str, ArraySpec](), set(varying_sizes)
    for batch in batches:
        found = {path: ArraySpec.of(leaf) for path, leaf in flatten(batch)}
        if first is None:
            first, shared = map_leaves(lambda *_: 0, batch), found
        if problems := differences(shared, found, ArraySpec.differs_only_in_sizes):
            raise InputError(f"the batches differ in more than sizes ({problems}); give them all one form")
        for path, spec in shared.items():
            sizes = enumerate(zip(spec.shape, found[path].shape, strict=True))
            shape = tuple(a if a == b and axis > 0 and a not in varying_sizes else None for axis, (a, b) in sizes)
            shared[path] = replace(spec, shape=shape)
    if first is None:
        raise InputError("there are no batches to infer from; pass at least one")
    return rebuild(first, iter(shared.values()))
