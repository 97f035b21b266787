"""Makes the batches of our DataLoader: in workers if there is a function of the user's to run, and else here."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from ..._read.feed import Feed
from ..._read.position.cursor import Point, Step
from ..._read.position.shared_value import SharedValue, trainer_of_worker
from ..._transform.mask import KeepingMask
from .dataset import steps_in_process
from .tensors import to_tensors
from .transfer import Handoff, Parcel


def unchanged(batch: Any) -> Any:
    return batch


class Workers:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._persistent: DataLoader[Any] | None = None
        self._iterations = 0

    def __reduce__(self) -> Any:
        return Workers, (self._feed,)

    def steps(self, start: Point, options: dict[str, Any]) -> Iterator[Step]:
        """Takes DataLoader's options."""
        collate = None if options["collate_fn"] is unchanged else KeepingMask(options["collate_fn"])
        if options["num_workers"] and (collate or self._feed.pipeline.calls_user):
            return self._in_workers(start, collate, options)
        steps = steps_in_process(self._feed, start)
        if collate or options["pin_memory"]:
            return _finished_here(steps, collate or unchanged, options["pin_memory"])
        return steps

    def _in_workers(
        self, start: Point, collate: Callable[[Any], Any] | None, options: dict[str, Any]
    ) -> Iterator[Step]:
        feed, inner = self._feed, self._persistent
        feed.epochs.count(start)  # once here, rather than in every worker
        if inner is None:
            handoffs = [Handoff(options["prefetch_factor"] or 2) for _ in range(options["num_workers"])]
            work = _Work(feed, collate, handoffs)
            options = options | {"collate_fn": unchanged, "batch_size": None}
            inner = DataLoader(work, **options)
        assert isinstance(inner.dataset, _Work)
        with inner.dataset.task.edit(os.getpid()) as task:
            task[:] = [start, feed.epochs]
        if not inner.persistent_workers:
            return _ending_workers(iter(inner))
        self._persistent, self._iterations = inner, self._iterations + 1
        return self._while_latest(iter(inner), self._iterations)

    def _while_latest(self, parcels: Iterator[Any], iteration: int) -> Iterator[Step]:
        """Persistent workers serve one iteration at a time, so an earlier one is cut short."""
        while iteration == self._iterations and (parcel := next(parcels, None)) is not None:
            yield _opened(parcel)

    def close(self) -> None:
        if self._persistent is not None:
            _end_workers(self._persistent._iterator)
            self._persistent = None


class _Work(IterableDataset[Parcel]):
    """A worker's share of the steps. Each has the point after it, by which the cursor knows what was handed over."""

    def __init__(self, feed: Feed, collate: Callable[[Any], Any] | None, handoffs: list[Handoff]) -> None:
        self._feed, self._collate, self._handoffs = feed, collate, handoffs
        self.task: SharedValue[list[Any]] = SharedValue([])

    def __iter__(self) -> Iterator[Parcel]:
        info, feed, collate = get_worker_info(), self._feed, self._collate
        assert info is not None
        with self.task.edit(trainer_of_worker()) as task:
            start, feed.epochs = task
        for step in feed.finished(feed.decoded(start, threading.Event(), info.id, info.num_workers)):
            if collate:
                step = step._replace(batch=collate(to_tensors(step.batch)))
            yield self._handoffs[info.id].send(step, is_numpy=not collate)


class _Given(IterableDataset[Step]):
    def __init__(self, steps: Iterator[Step]) -> None:
        self._steps = steps

    def __iter__(self) -> Iterator[Step]:
        return self._steps


def _finished_here(steps: Any, collate: Callable[[Any], Any], pin_memory: bool) -> Iterator[Step]:
    with closing(steps):
        collated = (step._replace(batch=collate(step.batch)) for step in steps)
        if pin_memory:
            yield from DataLoader(_Given(collated), batch_size=None, collate_fn=unchanged, pin_memory=True)
        else:
            yield from collated


def _opened(parcel: Parcel | Step) -> Step:
    return parcel.open() if isinstance(parcel, Parcel) else parcel  # pinning has opened it


def _ending_workers(parcels: Iterator[Any]) -> Iterator[Step]:
    try:
        yield from map(_opened, parcels)
    finally:
        _end_workers(parcels)


def _end_workers(iterator: object) -> None:
    """Does not leave it to garbage collection, which a traceback can put off."""
    getattr(iterator, "_shutdown_workers", lambda: None)()
