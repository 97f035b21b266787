"""Does for our loader what Accelerate's own loaders do, since those would shard a shard again."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from ..._arrays.containers import Ragged
from ..._errors import InputError
from ..._read.feed import Feed
from ..._read.launchers import World
from ..._read.position.cursor import LastStep
from ..._read.position.iteration import Iteration


def is_running() -> bool:
    state = sys.modules.get("accelerate.state")
    return bool(state and state.is_initialized())


def prepare(feed: Feed) -> None:
    """Asks for batches of one size with the filler last, since a gather can cut rows off only at its end."""
    feed.sharding.fix(_data_parallel_world())
    request = feed.epochs.request
    is_uneven = request["remainder"] == "spread" and "max_tokens" not in request  # those differ in size anyway
    feed.epochs = feed.settle().with_keys(gather_order=True, **{"remainder": "repeat"} if is_uneven else {})


def _data_parallel_world() -> World:
    """Ranks that differ only in their tensor- or context-parallel index get the same batches."""
    from accelerate.state import AcceleratorState

    state = AcceleratorState()
    mesh = getattr(state, "ds_device_mesh", None) or getattr(state, "device_mesh", None)
    sizes = dict(zip(mesh.mesh_dim_names, mesh.shape, strict=True)) if mesh else {}
    peers = sizes.get("tp", 1) * sizes.get("cp", 1)
    return World(state.process_index // peers, state.num_processes // peers, "Accelerate")


def active_loader() -> Any:
    """Returns the prepared loader, ours or Accelerate's, whose iteration began last."""
    state = sys.modules.get("accelerate.state")
    return state and state.GradientState().active_dataloader


def batches_read_ahead(dataset: object, feed: Feed) -> int | None:
    """Returns how far Accelerate's own loader reads ahead in the dataset, or None if none is reading it.

    It fails if that loader would lose rows.
    """
    loader = active_loader()
    inner = getattr(loader, "dataset", None)
    if inner is not dataset and getattr(inner, "dataset", None) is not dataset:
        return None
    if not hasattr(loader, "iteration"):  # skip_first_batches made it, and it neither shards nor reads ahead
        return None
    feed.settle()
    if feed.sharding.shards > 1:
        raise InputError(
            "this dataset is one shard already, and Accelerate would shard it again and lose rows; write "
            "accelerator.prepare(data.make_torch_dataloader(…)), or for a Trainer either "
            "flightsrv.hf.Trainer(train_dataset=data.make_torch_dataloader(…)) "
            "or transformers.Trainer(train_dataset=data)"
        )
    return 1


def batches_skipped(dataset: Any) -> int:
    """Returns the batches that `skip_first_batches` will drop from the iteration that begins."""
    loader = active_loader()
    return int(loader.skip_batches) if getattr(loader, "dataset", None) is dataset else 0


def skip(feed: Feed, batches: int) -> bool:
    """Moves past an iteration's first batches, and tells whether any are left. A loaded state is past them already."""
    epochs, cursor = feed.settle(), feed.cursor
    origin, count = cursor.origin, epochs.count(cursor.origin)
    is_all = count is not None and batches >= count
    if origin == cursor.loaded and (origin.step or origin.lap or origin.rolled):
        return bool(origin.step or origin.lap) or not is_all
    cursor.move(epochs.advance(origin, min(batches, count or batches)))
    return not is_all


def batches(feed: Feed, iteration: Iteration, finish: Callable[[Any], Any]) -> Iterator[Any]:
    """Puts each batch on the device, and tells gradient accumulation and `gather_for_metrics` of an epoch's last."""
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
    """Returns the rows of this shard's batch that come before its filler, if that is known to be fewer than all."""
    if not last or not last.filler or "max_tokens" in feed.epochs.request:  # whose batches differ in size
        return None
    return min(max(last.genuine - feed.sharding.shard * last.rows, 0), last.rows)


def _rows_to_keep(feed: Feed, last: LastStep) -> int:
    """Returns the rows that count in a gather of the last step. As in Accelerate, 0 stands for a full step."""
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
