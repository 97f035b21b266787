"""Does the work of Accelerate's loaders for ours, because those would shard it a second time."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from ..._arrays import Ragged
from ..._errors import InputError
from ..._read import Feed, World
from ..._read.position import Iteration, LastStep


def is_running() -> bool:
    state = sys.modules.get("accelerate.state")
    return bool(state and state.is_initialized())


def prepare(feed: Feed) -> None:
    """Requests batches of one size with the filler last, because a gather can only cut rows off its end."""
    feed.sharding.fix(_data_parallel_world())
    request = feed.epochs.request
    # Batches under max_tokens differ in size anyway, and a padding-free one always has one row.
    is_padding_free = feed.pipeline.format and feed.pipeline.format.padding_free
    is_uneven = request["remainder"] == "spread" and "max_tokens" not in request and not is_padding_free
    feed.epochs = feed.sync_shard().with_keys(gather_order=True, **{"remainder": "repeat"} if is_uneven else {})


def _data_parallel_world() -> World:
    """Ranks that differ only in their tensor- or context-parallel index get the same batches."""
    from accelerate.state import AcceleratorState

    state = AcceleratorState()
    mesh = getattr(state, "ds_device_mesh", None) or getattr(state, "device_mesh", None)
    sizes = dict(zip(mesh.mesh_dim_names, mesh.shape, strict=True)) if mesh else {}
    peers = sizes.get("tp", 1) * sizes.get("cp", 1)
    return World(state.process_index // peers, state.num_processes // peers, "Accelerate")


def active_loader() -> Any:
    """Returns the prepared loader, ours or Accelerate's, that most recently began an iteration."""
    state = sys.modules.get("accelerate.state")
    return state and state.GradientState().active_dataloader


def batches_read_ahead(dataset: object, feed: Feed) -> int | None:
    """Returns how far Accelerate's own loader reads ahead in the dataset, or None if none is reading it.

    It raises if that loader would lose rows.
    """
    loader = active_loader()
    inner = getattr(loader, "dataset", None)
    if inner is not dataset and getattr(inner, "dataset", None) is not dataset:
        return None
    if not hasattr(loader, "iteration"):  # made by skip_first_batches, so it neither shards nor reads ahead
        return None
    feed.sync_shard()
    if feed.sharding.shards > 1:
        raise InputError(
            "this dataset is one shard already, and Accelerate would shard it again and lose rows; write "
            "accelerator.prepare(data.make_torch_dataloader(…)), or for a Trainer either "
            "flightsrv.hf.Trainer(train_dataset=data.make_torch_dataloader(…)) "
            "or transformers.Trainer(train_dataset=data)"
        )
    return 1


def batches_skipped(dataset: Any) -> int:
    loader = active_loader()
    return int(loader.skip_batches) if getattr(loader, "dataset", None) is dataset else 0


def skip(feed: Feed, batches: int) -> bool:
    """Skips an iteration's first batches, unless a loaded state already has. Returns whether any are left."""
    epochs, cursor = feed.sync_shard(), feed.cursor
    start, count = cursor.next_start, epochs.count(cursor.next_start)
    is_all = count is not None and batches >= count
    if start == cursor.loaded and (start.step or start.epochs_done or start.ends_epoch):
        return bool(start.step or start.epochs_done) or not is_all
    cursor.move(epochs.advance(start, min(batches, count or batches)))
    return not is_all


def batches(feed: Feed, iteration: Iteration, finish: Callable[[Any], Any]) -> Iterator[Any]:
    """Puts each batch on the device, and marks an epoch's last for gradient accumulation and `gather_for_metrics`."""
    from accelerate.data_loader import DataLoaderStateMixin
    from accelerate.state import GradientState, PartialState

    device, state = PartialState().device, DataLoaderStateMixin()
    state.gradient_state = GradientState()
    state.begin()
    try:
        with closing(iteration):
            for step in iter(iteration._next_step, None):
                state.genuine_rows = _genuine_rows(feed, step.last)
                state.reset()
                if step.last and feed.epochs.num_epochs:
                    state.end_of_dataloader, state.remainder = True, _rows_to_keep(feed, step.last)
                yield _to_device(finish(step.batch), device)
    finally:
        state.end()


def _genuine_rows(feed: Feed, last: LastStep | None) -> int | None:
    """Returns the rows of this shard's batch that are not filler, or None if it has none or that is unknown."""
    if not last or not last.filler or "max_tokens" in feed.epochs.request:  # its batches differ in size
        return None
    return min(max(last.genuine - feed.sharding.shard * last.rows, 0), last.rows)


def _rows_to_keep(feed: Feed, last: LastStep) -> int:
    """Returns the rows to keep when the last step is gathered. As in Accelerate, 0 means all."""
    request = feed.epochs.request
    if last.filler:
        return last.genuine
    is_short = request["remainder"] == "repeat" and last.rows < (request["batch_size"] or 0)
    return last.rows * feed.sharding.shards if is_short else 0


def _to_device(batch: Any, device: Any) -> Any:
    from accelerate.utils import recursively_apply, send_to_device

    if device.type == "cpu":
        return batch

    def move(ragged: Ragged) -> Ragged:
        return Ragged(_to_device(ragged.values, device), ragged.offsets.to(device))

    batch = recursively_apply(move, batch, test_type=lambda value: isinstance(value, Ragged))
    return send_to_device(batch, device, non_blocking=device.type == "cuda")
