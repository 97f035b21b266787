"""Tracks the position across the workers of a user's own DataLoader.

Such a loader does not notify its dataset when an iteration begins or a batch is handed over. So the workers of one
iteration form a round, in a value that they share with the trainer. The first worker to arrive sets the round's start,
and the workers move the cursor's `next_start` as they make batches.
"""

import os
from dataclasses import dataclass, field

from ..._client import JSON
from ..._errors import InputError
from .cursor import MAX_PEEK, Cursor, Position
from .shared_value import SharedValue, trainer_of_worker

_KEPT_ROUNDS = 8
_PREFETCH_FACTOR = 2  # DataLoader's default; a worker cannot see its own


@dataclass
class _Round:
    tag: object
    start: Position
    version: int  # of next_start; a round may move that only if nothing else has
    joined: set[int] = field(default_factory=set)
    finished: set[int] = field(default_factory=set)
    restored: dict[int, tuple[Position, bool]] = field(default_factory=dict)
    first: int = 0  # the worker that the loader asks first
    nothing_left: bool = False  # it was restored from the end of an iteration


@dataclass
class _Shared:
    next_start: Position
    version: int = 0
    rounds: dict[int, _Round] = field(default_factory=dict)
    order: JSON | None = None  # as it was last settled or restored, for the workers of later rounds

    def move(self, next_start: Position) -> None:
        self.next_start, self.version = next_start, self.version + 1


class SharedCursor(Cursor):
    """A cursor whose `next_start` the workers can read and move."""

    def __init__(self, next_start: Position, shuffled: bool, num_epochs: int | None) -> None:
        super().__init__(next_start, shuffled, num_epochs)
        self.shared = SharedValue(_Shared(next_start))

    @property
    def next_start(self) -> Position:
        with self.shared.edit(os.getpid()) as shared:
            return shared.next_start

    @property
    def has_had_workers(self) -> bool:
        with self.shared.edit(os.getpid()) as shared:
            return bool(shared.rounds)

    def share_order(self, order: JSON | None, trainer: int) -> None:
        with self.shared.edit(trainer) as shared:
            shared.order = order

    def _set_next_start(self, position: Position) -> None:
        with self.shared.edit(os.getpid()) as shared:
            shared.move(position)


class WorkerRound:
    """One worker's part in a round. All workers of an iteration have the same tag."""

    def __init__(self, cursor: SharedCursor, tag: object, worker: int, workers: int, first: Position | None) -> None:
        """`first` replaces `next_start`, if that has never moved."""
        self._cursor, self._trainer = cursor, trainer_of_worker()
        self.worker, self.workers = worker, workers
        with cursor.shared.edit(self._trainer) as shared:
            if first and not shared.version and not shared.rounds:
                shared.move(first)
            number = max((n for n, r in shared.rounds.items() if r.tag == tag), default=None)
            if number is None or worker in shared.rounds[number].joined:
                number = max(shared.rounds, default=0) + 1
                shared.rounds[number] = _Round(tag, shared.next_start, shared.version)
                shared.rounds.pop(number - _KEPT_ROUNDS, None)
            shared.rounds[number].joined.add(worker)
            self._number, self.position = number, shared.rounds[number].start
            self.order = shared.order
        self.ended = False  # this worker gave the last batch of the iteration
        self.has_begun = False
        self._reported: Position | None = None

    def restore(self, position: Position, ended: bool) -> None:
        """Takes the position after this worker's last batch. The loader resumes from the furthest of these."""
        self.position, self.ended = position, ended
        with self._cursor.shared.edit(self._trainer) as shared:
            current = shared.rounds[self._number]
            current.restored[self.worker] = position, ended
            if len(current.restored) == self.workers:
                _, _, last = max((p.epoch, p.step, worker) for worker, (p, _) in current.restored.items())
                current.start, current.nothing_left = current.restored[last]
                shared.move(current.start)
                current.first, current.version = (last + 1) % self.workers, shared.version

    def share_order(self, order: JSON | None) -> None:
        self._cursor.share_order(order, self._trainer)

    def assignment(self) -> tuple[Position, int] | None:
        """Returns the round's start and the index of this worker's first batch, or None if nothing is left."""
        with self._cursor.shared.edit(self._trainer) as shared:
            current = shared.rounds.get(self._number)
        if current is None or current.nothing_left:
            return None
        if 0 < len(current.restored) < self.workers:
            raise InputError(
                "only some workers were given a state; load it with the num_workers that it was saved with"
            )
        return current.start, (self.worker - current.first) % self.workers

    def record_batch(self, batch: int, before: Position) -> None:
        """Records that this worker has made an iteration's batch of this index, which starts at `before`.

        The loader requests a batch only when the trainer has taken all but the last few before it.
        """
        if batch >= MAX_PEEK + _PREFETCH_FACTOR * self.workers:
            start = self._cursor.start_after(Position(before.dataset, before.epoch))
            if start != self._reported:
                self._reported = start
                self._move_next_start(start)

    def finish(self, end: Position, batches: int) -> None:
        """Records that this worker has made the last of its batches. `batches` counts those of all workers."""
        with self._cursor.shared.edit(self._trainer) as shared:
            current = shared.rounds.get(self._number)
            if current:
                current.finished.add(self.worker)
        if current and len(current.finished) >= min(self.workers, batches):
            self._move_next_start(end)

    def _move_next_start(self, next_start: Position) -> None:
        with self._cursor.shared.edit(self._trainer) as shared:
            current = shared.rounds.get(self._number)
            if current and current.version == shared.version and next_start.epoch >= shared.next_start.epoch:
                shared.move(next_start)
                current.version = shared.version
