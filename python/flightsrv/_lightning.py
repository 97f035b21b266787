"""What a loader needs of Lightning's training loop beyond its hooks."""

import math

from ._callers import lightning_fit_loop
from ._controls import Controls
from ._feed import Feed


def epochs_per_iteration(feed: Feed) -> int:
    """Returns how many epochs of an endless loader Lightning begins within `limit_train_batches`."""
    if feed.epochs.num_epochs is not None or (loop := lightning_fit_loop()) is None:
        return 1
    limit, steps = loop.trainer.limit_train_batches, feed.settle().whole_epoch(feed.cursor.first)
    return math.ceil(limit / steps) if isinstance(limit, int) and limit and steps else 1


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
