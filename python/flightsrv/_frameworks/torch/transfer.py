"""Passes a worker's batches to the trainer through reusable slots of shared memory.

This is faster than PyTorch, which makes a shared-memory file for each tensor and sends it over a socket.
"""

import io
import mmap
import os
import pickle
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ..._arrays import allocate
from ..._errors import Error
from ..._read.position import SharedFile, Step
from .tensors import pin, to_pinned_tensors, to_tensors

_SLOT_BYTES = 1 << 34  # the file is sparse, so a slot uses only the size of its largest batch
_MAX_INLINE_BYTES = 4 << 10  # smaller arrays stay in the pickle
_ALIGNMENT = 64


class SlotFile:
    """One worker's file of slots. The trainer makes it, and the worker inherits it."""

    def __init__(self, prefetch_factor: int) -> None:
        self._file = SharedFile()
        self._trainers_descriptor = self._file.descriptor
        # DataLoader requests a worker's next batch just before it hands over an earlier one.
        self._slots, self._sent = prefetch_factor + 2, 0

    def send(self, step: Step, is_numpy: bool) -> "PackedStep":
        first = offset = self._sent % self._slots * _SLOT_BYTES
        self._sent, spans, message = self._sent + 1, [], io.BytesIO()

        def stays_in_message(buffer: pickle.PickleBuffer) -> bool:
            nonlocal offset
            view, offset = buffer.raw(), offset + -offset % _ALIGNMENT
            if len(view) < _MAX_INLINE_BYTES or offset + len(view) > first + _SLOT_BYTES:
                return True
            spans.append((offset - first, len(view)))
            while view:
                written = os.pwrite(self._file.descriptor, view, offset)
                view, offset = view[written:], offset + written
            return False

        _Pickler(message, 5, buffer_callback=stays_in_message).dump(step)
        return PackedStep(message.getvalue(), self._trainers_descriptor, first, spans, is_numpy)


@dataclass
class PackedStep:
    """What goes through the DataLoader's queue instead of a Step."""

    message: bytes
    descriptor: int
    slot: int  # its offset in the file
    spans: list[tuple[int, int]]  # each array's offset in the slot, and its size
    is_numpy: bool  # its arrays are not tensors yet

    def open(self) -> Step:
        """Copies the arrays out of the slot, so that the trainer can keep them."""
        buffers = [allocate((size,), np.dtype(np.uint8)) for _, size in self.spans]
        for buffer, (start, _) in zip(buffers, self.spans, strict=True):
            view, offset = buffer.data, self.slot + start
            while view:
                if not (read := os.preadv(self.descriptor, [view], offset)):
                    raise Error("a worker's batch is cut short")
                view, offset = view[read:], offset + read
        step: Step = pickle.loads(self.message, buffers=buffers)
        return step._replace(batch=to_tensors(step.batch)) if self.is_numpy else step

    def pin_memory(self) -> Step:
        """The DataLoader calls this in its pinning thread. It copies the arrays from the slot to pinned memory."""
        if self.spans:
            flags = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)
            slot = mmap.mmap(self.descriptor, sum(self.spans[-1]), flags, offset=self.slot)
            buffers = (np.frombuffer(slot, np.uint8, size, start) for start, size in self.spans)
            step: Step = pickle.loads(self.message, buffers=buffers)
            step = step._replace(batch=(to_pinned_tensors if self.is_numpy else pin)(step.batch))
            with suppress(BufferError):  # an array that cannot be pinned still points into the slot
                slot.close()
                return step
        step = self.open()
        return step._replace(batch=pin(step.batch))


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
