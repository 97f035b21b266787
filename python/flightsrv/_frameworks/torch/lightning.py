"""Keeps our loader and Lightning's training loop in step, where Lightning has no hook for that."""

import math
from typing import Any

from ..._call_stack import lightning_fit_loop
from ..._read import BaseReader, Feed


def follow(feed: Feed, epoch: int) -> None:
    """Follows an epoch number that Lightning, or any other caller, gave to the loader's sampler."""
    if (loop := lightning_fit_loop()) is None:
        return feed.trainer_epochs.follow(epoch)
    _count_epoch_as_started(loop)
    limit, steps = loop.trainer.limit_train_batches, feed.sync_shard().whole_epoch(feed.cursor.first)
    epochs = math.ceil(limit / steps) if isinstance(limit, int) and steps else None if limit == 1 else 1
    feed.trainer_epochs.follow(0 if loop.trainer.overfit_batches else epoch, epochs)


def _count_epoch_as_started(loop: Any) -> None:
    """Corrects a count that Lightning leaves one short when it resumes from an epoch's last batch.

    Otherwise it treats each later checkpoint as one between epochs, and does not restore the loader's state from it.
    """
    progress = loop.epoch_progress
    if loop.restarted_mid_epoch and progress.current.ready == progress.current.processed:
        progress.increment_ready()
        progress.increment_started()


def align_batch_count(loader: BaseReader) -> None:
    """Corrects Lightning's count of the epoch's batches, after it has restored a loader's state.

    Lightning ends the epoch when its count reaches `len(loader)`. If the earlier run had other batches, its count would
    end the epoch early and lose rows, or never end it and skip validation.
    """
    loop, feed = lightning_fit_loop(), loader._feed
    if loop is None or feed.epochs.num_epochs is None:
        return
    counts, start = loop.epoch_loop.batch_progress.current, feed.cursor.next_start
    if not counts.ready or len(loop._combined_loader.flattened) > 1 or loop._combined_loader.limits != [len(loader)]:
        return  # the loader's length is not what ends the epoch
    left = feed.epochs.count(start) if start.step or start.epochs_done else 0
    change = len(loader) - (left or 0) - counts.ready
    for name in ("ready", "started", "processed", "completed"):
        setattr(counts, name, getattr(counts, name) + change)
