"""What a loader needs of Lightning's training loop beyond its hooks."""

import math
from typing import Any

from ..._call_stack import lightning_fit_loop
from ..._read.controls import Controls
from ..._read.feed import Feed


def follow(feed: Feed, epoch: int) -> None:
    """Takes an epoch that was given to the loader's sampler, by Lightning or by anyone else."""
    if (loop := lightning_fit_loop()) is None:
        return feed.numbering.follow(epoch)
    _count_epoch_as_started(loop)
    limit, steps = loop.trainer.limit_train_batches, feed.settle().whole_epoch(feed.cursor.first)
    epochs = math.ceil(limit / steps) if isinstance(limit, int) and steps else None if limit == 1 else 1
    feed.numbering.follow(0 if loop.trainer.overfit_batches else epoch, epochs)


def _count_epoch_as_started(loop: Any) -> None:
    """Mends a count that Lightning leaves one short when it resumes from an epoch's last batch.

    It would take each later checkpoint for one between epochs, and not restore the loader's state from it.
    """
    progress = loop.epoch_progress
    if loop.restarted_mid_epoch and progress.current.ready == progress.current.processed:
        progress.increment_ready()
        progress.increment_started()


def align_batch_count(loader: Controls) -> None:
    """Corrects Lightning's count of the epoch's batches, when it has restored a loader's state.

    Lightning ends the epoch when its count reaches `len(loader)`. A count of the earlier run's batches would end it
    too soon, and lose rows, or never, and skip validation. No hook reaches that count without a callback.
    """
    loop, feed = lightning_fit_loop(), loader._feed
    if loop is None or feed.epochs.num_epochs is None:
        return
    counts, origin = loop.epoch_loop.batch_progress.current, feed.cursor.origin
    if not counts.ready or len(loop._combined_loader.flattened) > 1 or loop._combined_loader.limits != [len(loader)]:
        return  # the loader's length is not what ends the epoch
    left = feed.epochs.count(origin) if origin.step or origin.lap else 0
    change = len(loader) - (left or 0) - counts.ready
    for name in ("ready", "started", "processed", "completed"):
        setattr(counts, name, getattr(counts, name) + change)
