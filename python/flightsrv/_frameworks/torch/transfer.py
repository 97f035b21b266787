"""Passes a worker's batches to the trainer through reusable slots of shared memory.

This is faster than PyTorch, which makes a shared-memory file for each tensor and sends it over a socket.
"""

import io
import os
import pickle
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..._arrays import allocate
from ..._errors import Error
from ..._read.position import SharedFile, Step
from .tensors import to_tensors

_SLOT_BYTES = 1 << 34  # the file is sparse, so a slot uses only the size of its largest batch
_MAX_INLINE_BYTES = 4 << 10  # smaller arrays stay in the pickle


class SlotFile:
    """One worker's file of slots. The trainer makes it, and the worker inherits it."""

    def __init__(self, prefetch_factor: int) -> None:
        self._file = SharedFile()
        self._trainers_descriptor = self._file.descriptor
        # DataLoader requests a worker's next batch just before it hands over an earlier one.
        self._slots, self._sent = prefetch_factor + 2, 0

    def send(self, step: Step, is_numpy: bool) -> "PackedStep":
        first = offset = self._sent % self._slots * _SLOT_BYTES
        self._sent, sizes, message = self._sent + 1, [], io.BytesIO()

        def stays_in_message(buffer: pickle.PickleBuffer) -> bool:
            nonlocal offset
            view = buffer.raw()
            if len(view) < _MAX_INLINE_BYTES or offset + len(view) > first + _SLOT_BYTES:
                return True
            sizes.append(len(view))
            while view:
                written = os.pwrite(self._file.descriptor, view, offset)
                view, offset = view[written:], offset + written
            return False

        _Pickler(message, 5, buffer_callback=stays_in_message).dump(step)
        return PackedStep(message.getvalue(), self._trainers_descriptor, first, sizes, is_numpy)


@dataclass
class PackedStep:
    """What goes through the DataLoader's queue instead of a Step."""

    message: bytes
    descriptor: int
    offset: int
    sizes: list[int]
    is_numpy: bool  # its arrays are not tensors yet

    def open(self) -> Step:
        """Copies the arrays out of the slot, so that the trainer can keep them."""
        buffers, offset = [allocate((size,), np.dtype(np.uint8)) for size in self.sizes], self.offset
        for buffer in buffers:
            view = buffer.data
            while view:
                if not (read := os.preadv(self.descriptor, [view], offset)):
                    raise Error("a worker's batch is cut short")
                view, offset = view[read:], offset + read
        step: Step = pickle.loads(self.message, buffers=buffers)
        return step._replace(batch=to_tensors(step.batch)) if self.is_numpy else step

    def pin_memory(self) -> Step:
        """The DataLoader calls this in its pinning thread."""
        step = self.open()
        return step._replace(batch=torch.utils.data._utils.pin_memory.pin_memory(step.batch))  # type: ignore[no-untyped-call]


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Pickles tensors and strided arrays with out-of-band buffers, as NumPy does for contiguous arrays."""
        if type(value) is np.ndarray and not value.flags.forc:
            return np.asarray, (np.ascontiguousarray(value),)
        if type(value) is not torch.Tensor or value.layout != torch.strided or value.is_nested:
            return NotImplemented
        if not value.is_cpu or value.requires_grad or value.is_quantized or not value.numel():
            return NotImplemented
        flat = value.resolve_conj().resolve_neg().contiguous().view(-1)
        return _tensor, (flat.as_strided(flat.shape, (1,)).view(torch.uint8).numpy(), value.dtype, tuple(value.shape))


def _tensor(data: Any, dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.from_numpy(data).view(dtype).view(shape)
