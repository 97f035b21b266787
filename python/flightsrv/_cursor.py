"""Where a reader is: the point that its next iteration starts from, and what it has handed over."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ._calls import JSON
from ._errors import Error, warn

_FEW_BATCHES = 4  # Keras peeks at two, and may prefetch two more
_PAST_THE_END = 2**53


@dataclass(slots=True)
class Point:
    """A place between two batches. It is the same on every shard."""

    dataset: str
    epoch: int
    step: int = 0  # of the next batch
    resume: JSON | None = None
    lap: int = 0  # the epochs that this iteration has finished
    rolled: bool = False  # it was reached by finishing the epoch before


class Step(NamedTuple):
    after: Point
    batch: Any
    complaint: str | None = None  # of how a transform's output differs from its spec


class Cursor:
    def __init__(self, origin: Point) -> None:
        self._origin = origin
        self._handed: Point | None = None
        self._count = 0  # of batches handed over since the origin
        self._loaded = False  # and not iterated since
        self.moves = 0
        self._warned: set[str] = set()

    @property
    def origin(self) -> Point:
        return self._origin

    def _set_origin(self, point: Point) -> None:
        self._origin = point

    @property
    def position(self) -> Point:
        return self._handed or self.origin

    def move(self, point: Point, loaded: bool = False) -> None:
        """Sets where the next iteration starts. One that is under way no longer counts."""
        self._set_origin(point)
        self._handed, self._count, self._loaded = None, 0, loaded
        self.moves += 1

    def set_epoch(self, epoch: int) -> None:
        """Keeps the place in the epoch that a state was saved in, even if that is its very end."""
        origin = self.origin
        if epoch == origin.epoch:
            self.move(origin, self._loaded)
        elif self._loaded and origin.rolled and epoch == origin.epoch - 1:
            self.move(Point(origin.dataset, epoch, _PAST_THE_END))
        else:
            self.move(Point(origin.dataset, epoch))

    def begin(self) -> Point:
        if self._count > _FEW_BATCHES:
            self.warn_once(
                "abandoned",
                f"an iteration stopped after {self._count} batches of epoch {self.origin.epoch}, and this one repeats "
                "them; call set_epoch() for a new order, or load_state_dict(state_dict()) to go on from there",
            )
        self._handed, self._count, self._loaded = None, 0, False
        return self.origin

    def hand(self, point: Point) -> None:
        self._handed, self._count = point, self._count + 1
        if point.rolled:
            self._set_origin(replace(point, lap=0))
            self._handed, self._count = point if point.lap else None, 0

    def warn_once(self, subject: str, message: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            warn(message)


class Iteration:
    """Hands batches to the trainer, and tells the cursor of each."""

    def __init__(self, cursor: Cursor, steps: Iterator[Step], end: Point | None) -> None:
        self._cursor, self._moves, self._end = cursor, cursor.moves, end
        self._steps: Iterator[Step] | None = steps
        self.ended = False  # its last batch has been handed over

    def __iter__(self) -> "Iteration":
        return self

    def __next__(self) -> Any:
        if self._steps is None:
            if self.ended:
                raise StopIteration
            raise Error("this iteration was closed, or has failed; start another, from state_dict() to lose nothing")
        try:
            step = next(self._steps, None)
        except BaseException:
            self.close()
            raise
        if step is None:
            if not self.ended and self._end:  # the last epoch was empty
                self._hand(self._end)
            self.close()
            raise StopIteration
        if step.complaint:
            self._cursor.warn_once("spec", step.complaint)
        self._hand(step.after)
        return step.batch

    def _hand(self, point: Point) -> None:
        self.ended = point.rolled and point == self._end
        if self._moves == self._cursor.moves:
            self._cursor.hand(point)

    def close(self) -> None:
        steps, self._steps = self._steps, None
        if hasattr(steps, "close"):
            steps.close()  # type: ignore[union-attr]
