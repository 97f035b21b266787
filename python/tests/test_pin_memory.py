"""With pin_memory, the trainer's process copies each array once. Ordinary memory stands in for pinned memory."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
import torch

import flightsrv
from flightsrv._frameworks.torch import tensors

pytestmark = [
    pytest.mark.filterwarnings("ignore:This DataLoader will create"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]

ROWS, BATCH = 6000, 600


def mapping_of(address):
    for line in Path("/proc/self/maps").read_text().splitlines():
        if address in range(*(int(end, 16) for end in line.split()[0].split("-"))):
            return line
    raise AssertionError


class Accelerator:
    """Records where each copy to pinned memory came from."""

    def __init__(self, patch):
        self.pinned, self.sources, self._empty = {}, [], torch.empty
        from_array = tensors._pinned

        def recorded(array):
            self.sources.append((mapping_of(array.ctypes.data), array.flags.writeable))
            return from_array(array)

        patch.setattr(tensors, "_pinned", recorded)
        patch.setattr(torch, "empty", self.empty)
        patch.setattr(torch.Tensor, "pin_memory", lambda tensor: self.pin(tensor))
        patch.setattr(torch.cuda, "is_available", lambda: True)
        for name, answer in [("is_available", True), ("current_device_index", 0), ("set_device_index", None)]:
            patch.setattr(torch.accelerator, name, lambda *_, answer=answer: answer)

    def empty(self, *shape, pin_memory=False, **options):
        tensor = self._empty(*shape, **options)
        if pin_memory:
            self.pinned[tensor.data_ptr()] = tensor
        return tensor

    def has(self, tensor):
        return (tensor.values() if tensor.is_nested else tensor).data_ptr() in self.pinned

    def pin(self, tensor):
        if self.has(tensor):
            return tensor
        self.sources.append((mapping_of(tensor.data_ptr()), True))
        return self.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor)


@pytest.fixture(scope="module")
def data(environment):
    rng = np.random.default_rng(0)
    columns = {f"n{i}": rng.integers(0, 99, ROWS) for i in range(9)}
    columns["wide"] = rng.integers(0, 60_000, (ROWS, 40)).astype(np.uint16)
    columns["tokens"] = [rng.integers(0, 99, length, np.int32) for length in rng.integers(1, 30, ROWS)]
    return flightsrv.make_converter(columns)


def spelled_out(batch):
    return {
        name: (t.dtype, [row.tolist() for row in t.unbind()] if t.is_nested else t.tolist())
        for name, t in batch.items()
    }


def read_pinned(data, patch, **options):
    """Checks the batches, and returns the sources of their copies."""
    expected = list(map(spelled_out, data.make_torch_dataloader(batch_size=BATCH, **options)))
    accelerator = Accelerator(patch)
    batches = list(data.make_torch_dataloader(batch_size=BATCH, pin_memory=True, **options))
    assert list(map(spelled_out, batches)) == expected
    assert all(accelerator.has(tensor) for batch in batches for tensor in batch.values())
    assert len(accelerator.sources) == sum(1 + tensor.is_nested for batch in batches for tensor in batch.values())
    return accelerator.sources


def test_arrays_go_straight_from_shared_memory(data, monkeypatch):
    assert all("memfd:flightsrv " in mapping for mapping, _ in read_pinned(data, monkeypatch))


def test_arrays_go_straight_from_a_grpc_message(data, monkeypatch):
    options = {"shared_memory": False, "pad": {"tokens": {}}}
    accelerator_sources = read_pinned(data, monkeypatch, **options)
    assert not any(is_writable for _, is_writable in accelerator_sources)


@pytest.mark.parametrize("shared_memory", [True, False])
def test_a_ragged_column_is_pinned(data, monkeypatch, shared_memory):
    read_pinned(data, monkeypatch, layout={"tokens": "ragged"}, shared_memory=shared_memory)


def doubled_in_place(batch):
    batch["n0"] *= 2
    return batch


def test_a_transform_can_write_to_its_batch(data, monkeypatch):
    read_pinned(data, monkeypatch, transform=doubled_in_place, shared_memory=False)


@pytest.mark.parametrize("function", ["transform", "collate_fn"])
def test_arrays_go_straight_from_a_workers_slot(data, monkeypatch, function):
    sources = read_pinned(
        data, monkeypatch, columns=["n0", "wide", "tokens"], num_workers=2, **{function: doubled_in_place}
    )
    in_slots = [mapping for mapping, _ in sources if "memfd:flightsrv-workers" in mapping]
    assert len(in_slots) == 3 * ROWS // BATCH  # the lengths are small enough to stay in the pickle


@dataclasses.dataclass
class Opaque:
    array: np.ndarray


def test_what_cannot_be_pinned_outlives_its_slot(data, monkeypatch):
    expected = [batch["n0"].tolist() for batch in data.make_reader(batch_size=BATCH)]
    Accelerator(monkeypatch)
    options = {"num_workers": 1, "collate_fn": lambda batch: Opaque(batch["n0"].numpy()), "pin_memory": True}
    batches = list(data.make_torch_dataloader(batch_size=BATCH, **options))
    assert [batch.array.tolist() for batch in batches] == expected
