"""Makes our DataLoader's batches: in workers if there is a function to run or a file to decode, or else here."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from ..._read import Feed
from ..._read.position import Position, SharedValue, Step, trainer_of_worker
from . import collators
from .dataset import steps_in_process
from .tensors import to_pinned_tensors, to_tensors
from .transfer import PackedStep, SlotFile


def unchanged(batch: Any) -> Any:
    return batch


class Workers:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._persistent: DataLoader[Any] | None = None
        self._iterations = 0

    def __reduce__(self) -> Any:
        return Workers, (self._feed,)

    def steps(self, start: Position, options: dict[str, Any]) -> Iterator[Step]:
        collate = None if options["collate_fn"] is unchanged else collators.for_feed(options["collate_fn"], self._feed)
        pipeline = self._feed.pipeline
        if options["num_workers"] and (collate or pipeline.calls_user or pipeline.decode.has_files):
            return self._in_workers(start, collate, options)
        if options["pin_memory"] and not collate and torch.cuda.is_available():
            return _pinned_steps(self._feed, start)
        steps = steps_in_process(self._feed, start)
        if collate or options["pin_memory"]:
            return _collate_and_pin(steps, collate or unchanged, options["pin_memory"])
        return steps

    def _in_workers(
        self, start: Position, collate: Callable[[Any], Any] | None, options: dict[str, Any]
    ) -> Iterator[Step]:
        feed, inner = self._feed, self._persistent
        feed.epochs.count(start)  # caches the count, so that each worker need not request it
        if inner is None:
            slot_files = [SlotFile(options["prefetch_factor"] or 2) for _ in range(options["num_workers"])]
            work = _WorkerDataset(feed, collate, slot_files)
            options = options | {"collate_fn": unchanged, "batch_size": None}
            inner = DataLoader(work, **options)
        assert isinstance(inner.dataset, _WorkerDataset)
        with inner.dataset.task.edit(os.getpid()) as task:
            task[:] = [start, feed.epochs]
        if not inner.persistent_workers:
            return _ending_workers(iter(inner))
        self._persistent, self._iterations = inner, self._iterations + 1
        return self._while_latest(iter(inner), self._iterations)

    def _while_latest(self, packed_steps: Iterator[Any], iteration: int) -> Iterator[Step]:
        """Stops when a later iteration begins, because persistent workers serve only one at a time."""
        while iteration == self._iterations and (packed := next(packed_steps, None)) is not None:
            yield _opened(packed)

    def close(self) -> None:
        if self._persistent is not None:
            _end_workers(self._persistent._iterator)
            self._persistent = None


class _WorkerDataset(IterableDataset[PackedStep]):
    """A worker's share of the steps. Each carries its position, so the cursor moves only when it is handed over."""

    def __init__(self, feed: Feed, collate: Callable[[Any], Any] | None, slot_files: list[SlotFile]) -> None:
        self._feed, self._collate, self._slot_files = feed, collate, slot_files
        self.task: SharedValue[list[Any]] = SharedValue([])

    def __iter__(self) -> Iterator[PackedStep]:
        info, feed, collate = get_worker_info(), self._feed, self._collate
        assert info is not None
        with self.task.edit(trainer_of_worker()) as task:
            start, feed.epochs = task
        for step in feed.finished(feed.decoded(start, None, info.id, info.num_workers)):
            if collate:
                step = step._replace(batch=collate(to_tensors(step.batch)))
            yield self._slot_files[info.id].send(step, is_numpy=not collate)


class _IteratorDataset(IterableDataset[Step]):
    def __init__(self, steps: Iterator[Step]) -> None:
        self._steps = steps

    def __iter__(self) -> Iterator[Step]:
        return self._steps


def _pinned_steps(feed: Feed, start: Position) -> Iterator[Step]:
    """Copies each array straight from its message to pinned memory, unless a user's function must own it first."""
    stop = threading.Event()
    decoded = feed.decoded(start, stop, borrows=not feed.pipeline.calls_user)
    return feed.finished(feed.prefetched(decoded, stop), to_pinned_tensors)


def _collate_and_pin(steps: Any, collate: Callable[[Any], Any], pin_memory: bool) -> Iterator[Step]:
    with closing(steps):
        collated = (step._replace(batch=collate(step.batch)) for step in steps)
        if pin_memory:
            yield from DataLoader(_IteratorDataset(collated), batch_size=None, collate_fn=unchanged, pin_memory=True)
        else:
            yield from collated


def _opened(packed: PackedStep | Step) -> Step:
    return packed.open() if isinstance(packed, PackedStep) else packed  # the pinning thread has opened it


def _ending_workers(packed_steps: Iterator[Any]) -> Iterator[Step]:
    try:
        yield from map(_opened, packed_steps)
    finally:
        _end_workers(packed_steps)


def _end_workers(iterator: object) -> None:
    """Stops them now, because a traceback can delay garbage collection."""
    getattr(iterator, "_shutdown_workers", lambda: None)()
