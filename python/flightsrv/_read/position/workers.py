"""Keeps the workers of a DataLoader that is not ours in step.

Such a loader tells its dataset nothing: not that an iteration has begun, nor what was handed over.
So the workers of one iteration form a round, in a value that they share with the trainer. The first
to come fixes its start, and together they move the cursor's origin as the trainer's batches would.
"""

import os
from dataclasses import dataclass, field

from ..._errors import InputError
from .cursor import PEEK, Cursor, Point
from .shared_value import SharedValue, trainer_of_worker

_KEPT_ROUNDS = 8
_PREFETCH_FACTOR = 2  # DataLoader's default; a worker cannot see its own


@dataclass
class _Round:
    tag: object
    start: Point
    version: int  # of the origin, which a round may move only if no one else has
    joined: set[int] = field(default_factory=set)
    finished: set[int] = field(default_factory=set)
    restored: dict[int, tuple[Point, bool]] = field(default_factory=dict)
    first: int = 0  # the worker that the loader asks first
    spent: bool = False  # it was restored from the end of an iteration


@dataclass
class _Shared:
    origin: Point
    version: int = 0
    rounds: dict[int, _Round] = field(default_factory=dict)

    def move(self, origin: Point) -> None:
        self.origin, self.version = origin, self.version + 1


class SharedCursor(Cursor):
    """A cursor whose origin the workers see and move."""

    def __init__(self, origin: Point, shuffled: bool, num_epochs: int | None) -> None:
        super().__init__(origin, shuffled, num_epochs)
        self.shared = SharedValue(_Shared(origin))

    @property
    def origin(self) -> Point:
        with self.shared.edit(os.getpid()) as shared:
            return shared.origin

    @property
    def has_had_workers(self) -> bool:
        with self.shared.edit(os.getpid()) as shared:
            return bool(shared.rounds)

    def _set_origin(self, point: Point) -> None:
        with self.shared.edit(os.getpid()) as shared:
            shared.move(point)


class WorkerRound:
    """One worker's part in one round. The tag is the same for all the workers of an iteration."""

    def __init__(self, cursor: SharedCursor, tag: object, worker: int, workers: int, first: Point | None) -> None:
        """`first` takes the place of an origin that has never moved."""
        self._cursor, self._trainer = cursor, trainer_of_worker()
        self.worker, self.workers = worker, workers
        with cursor.shared.edit(self._trainer) as shared:
            if first and not shared.version and not shared.rounds:
                shared.move(first)
            number = max((n for n, r in shared.rounds.items() if r.tag == tag), default=None)
            if number is None or worker in shared.rounds[number].joined:
                number = max(shared.rounds, default=0) + 1
                shared.rounds[number] = _Round(tag, shared.origin, shared.version)
                shared.rounds.pop(number - _KEPT_ROUNDS, None)
            shared.rounds[number].joined.add(worker)
            self._number, self.point = number, shared.rounds[number].start
        self.ended = False  # this worker gave the last batch of the iteration
        self.has_begun = False
        self._reported: Point | None = None

    def restore(self, point: Point, ended: bool) -> None:
        """Takes the point after this worker's last batch. The furthest of them all is the loader's."""
        self.point, self.ended = point, ended
        with self._cursor.shared.edit(self._trainer) as shared:
            current = shared.rounds[self._number]
            current.restored[self.worker] = point, ended
            if len(current.restored) == self.workers:
                _, _, last = max((p.epoch, p.step, worker) for worker, (p, _) in current.restored.items())
                current.start, current.spent = current.restored[last]
                shared.move(current.start)
                current.first, current.version = (last + 1) % self.workers, shared.version

    def plan(self) -> tuple[Point, int] | None:
        """Returns the round's start and this worker's turn in it, unless nothing is left to read."""
        with self._cursor.shared.edit(self._trainer) as shared:
            current = shared.rounds.get(self._number)
        if current is None or current.spent:
            return None
        if 0 < len(current.restored) < self.workers:
            raise InputError(
                "only some workers were given a state; load it with the num_workers that it was saved with"
            )
        return current.start, (self.worker - current.first) % self.workers

    def note(self, batch: int, before: Point) -> None:
        """Says that this worker has made an iteration's batch, counted from 0, which follows a point.

        The loader asks for that batch only when the trainer has taken all but the last few before it.
        """
        if batch >= PEEK + _PREFETCH_FACTOR * self.workers:
            start = self._cursor.start_after(Point(before.dataset, before.epoch))
            if start != self._reported:
                self._reported = start
                self._move_origin(start)

    def finish(self, end: Point, batches: int) -> None:
        """Says that this worker has made the last of its share of an iteration's batches."""
        with self._cursor.shared.edit(self._trainer) as shared:
            current = shared.rounds.get(self._number)
            if current:
                current.finished.add(self.worker)
        if current and len(current.finished) >= min(self.workers, batches):
            self._move_origin(end)

    def _move_origin(self, origin: Point) -> None:
        with self._cursor.shared.edit(self._trainer) as shared:
            current = shared.rounds.get(self._number)
            if current and current.version == shared.version and origin.epoch >= shared.origin.epoch:
                shared.move(origin)
                current.version = shared.version
