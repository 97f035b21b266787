"""A reader's place in its epochs, as one state machine. Every framework's adapter drives this.

Its main state is the origin, where the next iteration starts. These events change it:

    load(point)          that point
    set_epoch(epoch)     the start of that epoch, unless the origin is in it already
    follow(count)        the epoch that a framework's counter stands for
    hand(…, point)       after an epoch's last batch, or more than four batches, the next epoch
"""

import math
from collections import deque
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ._calls import JSON
from ._errors import InputError

PAST_THE_END = 2**53  # as a step
PEEK = 4  # the most batches that an iteration may take and still leave the origin alone

_REMEMBERED = 256  # points, for a framework that reads ahead of its trainer


@dataclass(slots=True)
class Point:
    """A place between two batches. It is the same on every shard."""

    dataset: str
    epoch: int
    step: int = 0  # of the next batch
    resume: JSON | None = None
    lap: int = 0  # the epochs that this iteration has finished
    rolled: bool = False  # it was reached by finishing the epoch before


class LastStep(NamedTuple):
    """The rows in an epoch's last step."""

    rows: int  # in this shard's batch
    filler: int  # in all shards together
    genuine: int  # likewise, but 0 if there is no filler


class Step(NamedTuple):
    after: Point
    batch: Any
    last: LastStep | None = None
    complaint: str | None = None  # of how a transform's output differs from its spec
    next_is_ready: bool = False  # in shared memory, with no work to do on it


@dataclass
class Progress:
    """What one iteration has handed over."""

    start: Point
    moves: int  # of the cursor when it began; after another move, it no longer counts
    ahead: int  # batches that the framework takes before its trainer has used the earlier ones
    count: int = 0
    is_open: bool = True

    def __post_init__(self) -> None:
        self.recent = deque([self.start], _REMEMBERED)  # its start, and the point after each batch
        self.in_epoch_from = self.start


class Cursor:
    def __init__(self, origin: Point, shuffled: bool, num_epochs: int | None) -> None:
        self.first, self._shuffled, self._num_epochs = origin, shuffled, num_epochs
        self._origin = origin
        self._moves = 0
        self._latest: Progress | None = None
        self._earlier: Progress | None = None  # the one that the latest followed, or broke in on
        self._loaded: Point | None = None
        self._epoch_is_set = False  # by the user, for the next iteration
        self._loaded_in: float = math.inf  # the framework's number of the iteration that the state was saved in

        self.followed: int | None = None  # a framework's number of the latest iteration
        self._base = origin.epoch  # the epoch that its number 0 stands for
        self._base_is_open = self._has_followed = False  # the user has moved the origin; a number has come since
        self._ahead = 0  # for the next iteration

    @property
    def origin(self) -> Point:
        return self._origin

    def _set_origin(self, point: Point) -> None:
        self._origin = point

    @property
    def is_chosen(self) -> bool:
        """Whether the user has said where the next iteration starts."""
        return self._epoch_is_set or self._loaded == self.origin

    @property
    def is_untouched(self) -> bool:
        return not self._base_is_open and self.followed is None and self.origin == self.first

    @property
    def _current(self) -> Progress | None:
        """A peek from inside a training loop gives way to the loop."""
        latest, earlier = self._latest, self._earlier
        if latest and earlier and earlier.is_open and not latest.is_open:
            return earlier if latest.count < min(earlier.count, PEEK + 1) else latest
        return latest

    @property
    def position(self) -> Point:
        """The place after the last batch that the trainer has had."""
        current = self._current
        if not current or not current.count:
            return self.origin
        point = current.recent[-1 - min(current.ahead, current.count)]
        return self.origin if point.rolled and not point.lap and not current.ahead else point

    @property
    def epoch_start(self) -> Point:
        """Where the iteration entered the epoch that the position is in."""
        current, position = self._current, self.position
        is_inside = current and current.count and current.in_epoch_from.epoch == position.epoch and position.step
        return current.in_epoch_from if current and is_inside else position

    def after(self, batches: int) -> Point:
        """Returns the point after so many batches of the latest iteration."""
        current = self._current or Progress(self.origin, 0, 0)
        if not 0 <= (back := current.count - batches) < len(current.recent):
            least = current.count + 1 - len(current.recent)
            raise InputError(f"after= must be from {least} to {current.count}, the batches handed over, not {batches}")
        return current.recent[-1 - back]

    def move(self, point: Point) -> None:
        """Sets where the next iteration starts. One that is under way no longer counts."""
        self._set_origin(point)
        self._latest, self._earlier, self._moves = None, None, self._moves + 1

    def load(self, point: Point, followed: int | None = None) -> None:
        self.move(point)
        self._loaded, self._loaded_in = point, math.inf if followed is None else followed
        self._base_is_open, self._has_followed, self._epoch_is_set = True, False, False

    def set_epoch(self, epoch: int) -> None:
        self._go_to(epoch)
        self._base_is_open, self._has_followed, self._epoch_is_set, self._loaded_in = True, False, True, math.inf

    def _go_to(self, epoch: int) -> None:
        """Keeps the place in the epoch that a state was saved in, even if that is its very end."""
        origin, current = self.origin, self._current
        if epoch != origin.epoch:
            is_spent = origin == self._loaded and origin.rolled and epoch == origin.epoch - 1
            origin = Point(origin.dataset, epoch, PAST_THE_END if is_spent else 0)
        if current and current.is_open and current.recent[-1].epoch == epoch:
            self._set_origin(origin)  # the loop may go on, and then still counts
        else:
            self.move(origin)

    def follow(self, count: int, stride: int = 1, ahead: int = 0) -> None:
        """Takes a framework's number of the coming iteration, each of which spans `stride` epochs if it is endless.

        The numbers count from the reader's first epoch. After `load` or `set_epoch` they count from there, since
        some frameworks start from 0 again after a resume, and others skip a number.
        """
        current, origin = self._current, self.origin
        if self.followed is None and self._num_epochs is None and current and current.is_open and current.count == 1:
            current.ahead = 1  # Lightning takes a batch from a loader that has no length before it says the number
        self.followed, self._ahead, epochs = count, ahead, count * (self._num_epochs or stride)
        if self._base_is_open:
            if origin == self._loaded and (origin.step or origin.lap) and count > self._loaded_in:
                self.load(origin := self.start_after(origin))  # the framework has left that iteration early
            self._base, self._has_followed = origin.epoch - origin.lap - epochs, True
        else:
            self._go_to(self._base + epochs if self._num_epochs else max(self._base + epochs, origin.epoch))

    def begin(self) -> Progress:
        progress = Progress(self.origin, self._moves, self._ahead)
        self._latest, self._earlier, self._epoch_is_set, self._ahead = progress, self._current, False, 0
        self._base_is_open &= not self._has_followed
        return progress

    def hand(self, progress: Progress, point: Point) -> None:
        """Notes that an iteration has handed over the batch that lies before a point."""
        is_first = progress.recent[-1] is progress.in_epoch_from
        progress.recent.append(point)
        progress.count += 1
        if point.rolled:
            progress.in_epoch_from = point
        if progress.moves != self._moves:
            return
        if progress is not self._latest:
            self._latest, self._earlier = progress, None
        if point.rolled or progress.count == PEEK + 1 or (is_first and progress.count > PEEK):
            self._set_origin(self.start_after(point))

    def start_after(self, point: Point) -> Point:
        """Returns where the next iteration starts if one that was more than a peek stops at a point."""
        if point.rolled:
            return replace(point, lap=0)
        return Point(point.dataset, point.epoch + self._shuffled)

    def for_peek(self) -> "Cursor":
        """Returns a cursor for an iteration that must leave no mark, however far it reads."""
        return Cursor(self.origin, self._shuffled, self._num_epochs)
