"""The IterableDataset, which also works under a user's own DataLoader."""

import os
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from torch.utils.data import IterableDataset, default_collate, get_worker_info

from ..._call_stack import collator_of_loader, trainers_epoch
from ..._errors import InputError
from ..._read import BaseReader, Feed, whole_number
from ..._read.position import MAX_PEEK, Iteration, Position, SharedCursor, Step, WorkerRound
from . import accelerate
from .collators import takes_rows
from .tensors import to_tensors

_WHOLE_BATCHES = "this dataset yields whole batches; give its DataLoader batch_size=None"


def steps_in_process(feed: Feed, start: Position) -> Iterator[Step]:
    """Makes plain tensors in the background. A transform runs here, or its random numbers would race with the model's.

    So does the making of nested tensors, which PyTorch numbers without a lock.
    """
    stop, pipeline = threading.Event(), feed.pipeline
    if not pipeline.calls_user and all(field.layout in ("dense", "padded") for field in pipeline.incoming.values()):
        return feed.prefetched(feed.finished(feed.decoded(start, stop), to_tensors), stop)
    return feed.finished(feed.prefetched(feed.decoded(start, stop), stop), to_tensors)


class TorchDataset(BaseReader, IterableDataset[Any]):
    """Whole batches of tensors, for a DataLoader or StatefulDataLoader that has `batch_size=None`."""

    def __init__(self, feed: Feed) -> None:
        assert isinstance(feed.cursor, SharedCursor)
        self._feed, self._cursor = feed, feed.cursor
        self._round: WorkerRound | None = None  # in a worker
        self._rounds = 0
        self._first_for_workers: Position | None = None
        self._is_copy = False

    def __getstate__(self) -> dict[str, Any]:
        """Saves what a spawned worker cannot find out, since it lacks the trainer's process group and call stack."""
        self._feed.sharding.update()
        return {**vars(self), "_first_for_workers": self._trainers_start(), "_is_copy": True}

    def __getattribute__(self, name: str) -> Any:
        """Hides the `__len__` of an endless dataset, because Keras would call it."""
        if name == "__len__" and self._feed.epochs.num_epochs is None:
            raise AttributeError(name)
        return super().__getattribute__(name)

    def set_epoch(self, epoch: int) -> None:
        if (ahead := accelerate.batches_read_ahead(self, self._feed)) is None:
            super().set_epoch(epoch)
        else:  # this is Accelerate's count of iterations, which restarts at 0 after a resume
            self._feed.trainer_epochs.follow(whole_number("epoch", epoch, 0), ahead=ahead)

    def _trainers_start(self) -> Position | None:
        """Returns the start of the epoch that a trainer has resumed in, unless this dataset has moved already."""
        first, num_epochs = self._cursor.first, self._feed.epochs.num_epochs
        is_untouched = self._cursor.next_start == first and not self._cursor.was_chosen
        if num_epochs and is_untouched and self._feed.trainer_epochs.latest is None and (epoch := trainers_epoch()):
            return Position(first.dataset, first.epoch + epoch * num_epochs)
        return None

    def _move_to_trainers_start(self) -> None:
        if start := self._trainers_start():
            self._cursor.move(start)

    def __iter__(self) -> Iterator[Any]:
        if (collate := collator_of_loader(has_batch_size=True)) is default_collate:
            raise InputError(_WHOLE_BATCHES)
        if collate:  # a custom collate_fn may split the batches again
            self._feed.warn_once("batched", _WHOLE_BATCHES)
        if takes_rows(collator_of_loader(has_batch_size=False)):
            raise InputError(
                "this collate_fn takes rows, and would take the filler of whole batches for tokens; "
                "pass it to make_torch_dataloader, which gives it the rows"
            )
        if get_worker_info() is None:
            self._move_to_trainers_start()
            return _Resumable(self._feed.iterate(lambda start: steps_in_process(self._feed, start)))
        current = self._next_round()
        current.has_begun = True
        return self._work(current)

    def _next_round(self) -> WorkerRound:
        info = get_worker_info()
        assert info is not None
        if self._round is None or self._round.has_begun:
            if self._is_copy:  # a spawned worker's environment may count nodes, not ranks
                self._feed.sharding.fix()
            self._feed.sync_shard()
            self._feed.hold.take()
            self._rounds += 1
            tag, first = (info.seed - info.id, self._rounds), self._first_for_workers or self._trainers_start()
            self._round = WorkerRound(self._cursor, tag, info.id, info.num_workers, first)
            self._feed.take_order(self._round.order)
        return self._round

    def _work(self, current: WorkerRound) -> Iterator[Any]:
        if (assignment := current.assignment()) is None:
            return
        feed, (start, first_batch) = self._feed, assignment
        end, total = feed.epochs.end(start), feed.epochs.count(start) or 0
        share = len(range(first_batch, total, current.workers))
        if end and not total:
            current.finish(end, total)
        feed.check_replicas()
        steps = feed.finished(feed.decoded(start, None, first_batch, current.workers), to_tensors)
        for made, step in enumerate(steps):
            if feed.epochs.choice.is_open and (made == MAX_PEEK or (end and made + 1 == share)):
                feed.check_replicas(is_last=True)
                current.share_order(feed.settled_order)
            if current.worker == 0 or step.last:
                feed.warn_about(step)
            current.record_batch(first_batch + made * current.workers, current.position)
            current.position, current.ended = step.after, step.after == end
            if end and made + 1 == share:
                current.finish(end, total)
            yield step.batch

    def state_dict(self, *, after: int | None = None) -> dict[str, Any]:
        if get_worker_info() is None:
            if self._cursor.has_had_workers:
                raise InputError(
                    "a DataLoader's workers do not tell the dataset what was handed over, so its state could lose or "
                    "repeat rows; use make_torch_dataloader, or the state of a StatefulDataLoader; or between epochs, "
                    "save dataset.epoch and resume with set_epoch"
                )
            return super().state_dict(after=after)
        current = self._round or self._next_round()
        return {**self._feed.save(current.position), "ended": current.ended, "workers": current.workers}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if (info := get_worker_info()) is None:
            super().load_state_dict(state)
            return self._cursor.share_order(self._feed.settled_order, os.getpid())
        if (saved := state.get("workers", info.num_workers)) != info.num_workers:
            raise InputError(
                f"the state was saved with num_workers={saved}, not {info.num_workers}; load it with {saved}"
            )
        current = self._next_round()
        current.restore(self._feed.restore(state), state.get("ended", False))
        current.share_order(self._feed.settled_order)


class _Resumable(Iterator[Any]):
    """Lets a StatefulDataLoader save whether an iteration has ended. The dataset's own state does not say."""

    def __init__(self, iteration: Iteration) -> None:
        self._iteration = iteration

    def __next__(self) -> Any:
        return next(self._iteration)

    def state_dict(self) -> dict[str, bool]:
        return {"ended": self._iteration._has_ended}

    def load_state_dict(self, state: Mapping[str, bool]) -> None:
        if state["ended"]:
            self._iteration._has_ended = True
            self._iteration.close()
