"""Turns NumPy batches into PyTorch's tensors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..._arrays import KeyedJagged, Ragged, Sparse, Target, map_leaves, time_as_int64

TARGET = Target(decimals=False, null_kinds="fO", feeds_transformers=True)

# Few of PyTorch's operations support these.
_WIDER = {np.dtype(np.uint16): np.int32, np.dtype(np.uint32): np.int64}
_AS_THEY_ARE = frozenset(map(np.dtype, ["bool", "u1", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]))

Convert = Callable[[NDArray[Any]], torch.Tensor]


def _is_plain(value: Any) -> bool:
    """Returns whether a tensor can share this value's memory."""
    return type(value) is np.ndarray and value.dtype in _AS_THEY_ARE and value.flags.carray


def _sharing(array: NDArray[Any]) -> torch.Tensor:
    """Copies the array only if a tensor cannot share its memory."""
    return torch.from_numpy(array if _is_plain(array) else np.require(array, _WIDER.get(array.dtype), ["C", "W", "A"]))


def _pinned(array: NDArray[Any]) -> torch.Tensor:
    """Widens the array and makes it contiguous in the same copy that pins it."""
    dtype = torch.from_numpy(np.empty(0, _WIDER.get(array.dtype, array.dtype))).dtype
    tensor = torch.empty(array.shape, dtype=dtype, device="cpu", pin_memory=True)
    tensor.numpy()[...] = array
    return tensor


def _tensor(convert: Convert, path: str, value: Any) -> Any:
    if _is_plain(value):
        return convert(value)
    if isinstance(value, KeyedJagged):
        from torchrec import KeyedJaggedTensor

        return KeyedJaggedTensor(keys=list(value.keys), values=convert(value.values), lengths=convert(value.lengths))
    if isinstance(value, Ragged | Sparse) and value.dtype == object:
        return value.tolist() if isinstance(value, Ragged) else value
    if isinstance(value, Ragged):
        if value.ragged_rank > 1:  # a nested tensor has only one ragged dimension
            return _ragged(convert, path, value)
        longest = int(value.lengths.max(initial=0))
        return torch.nested.nested_tensor_from_jagged(
            _tensor(convert, path, value.values), _tensor(convert, path, value.offsets), max_seqlen=longest
        )
    if isinstance(value, Sparse):
        indices, values = torch.from_numpy(value.indices.T.copy()), _tensor(_sharing, path, value.values)
        return torch.sparse_coo_tensor(indices, values, value.dense_shape, is_coalesced=True, check_invariants=False)
    if isinstance(value, list):
        nests = (np.ndarray, dict, list, tuple)
        return [map_leaves(partial(_tensor, convert), item) if isinstance(item, nests) else item for item in value]
    if not isinstance(value, np.ndarray | np.number | np.bool_):
        return value
    array = np.asarray(value)
    if array.dtype.kind in "OSUT":
        return array.tolist()
    return convert(time_as_int64(path, array) if array.dtype.kind in "mM" else array)


def _ragged(convert: Convert, path: str, value: Any) -> Any:
    if not isinstance(value, Ragged):
        return _tensor(convert, path, value)
    return Ragged(_ragged(convert, path, value.values), _tensor(convert, path, value.offsets))


def to_tensors(batch: Any) -> Any:
    """The usual batches take a short cut, because the trainer waits for this."""
    if type(batch) is dict and all(map(_is_plain, batch.values())):
        return dict(zip(batch, map(torch.from_numpy, batch.values()), strict=True))
    if type(batch) is tuple and all(map(_is_plain, batch)):
        return tuple(map(torch.from_numpy, batch))
    return map_leaves(partial(_tensor, _sharing), batch)


def to_pinned_tensors(batch: Any) -> Any:
    """Copies each array once, into pinned memory."""
    return pin(map_leaves(partial(_tensor, _pinned), batch))


def pin(batch: Any) -> Any:
    """Pins what is not pinned yet, as a DataLoader does."""
    return torch.utils.data._utils.pin_memory.pin_memory(batch)  # type: ignore[no-untyped-call]
