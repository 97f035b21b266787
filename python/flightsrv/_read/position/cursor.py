"""A reader's place in its epochs, as one state machine. Every framework's adapter drives this.

Its main state is the origin, where the next iteration starts. These events move it:

    load(point)          to that point
    set_epoch(epoch)     to the start of that epoch, unless it is in that epoch already
    hand(…, point)       to the next epoch, with an epoch's last batch or an iteration's fifth

The position, which a state saves, is the point after the last batch that was handed over.
"""

from collections import deque
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..._client.calls import JSON
from ..._errors import InputError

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

    @property
    def first_epoch(self) -> int:
        """The epoch in which this iteration began. It differs from `epoch` only if `num_epochs` is above 1."""
        return self.epoch - self.lap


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
        self.first, self._shuffled, self.num_epochs = origin, shuffled, num_epochs
        self._origin = origin
        self._moves = 0
        self._latest: Progress | None = None
        self._earlier: Progress | None = None  # the one that the latest followed, or broke in on
        self._reached: dict[int, int] = {}  # by epoch, the furthest step that was handed over since the last move
        self.loaded: Point | None = None
        self.is_chosen = False  # `load` or `set_epoch` has chosen where the next iteration starts
        self.was_chosen = False  # or where any earlier one did
        self.ahead = 0  # the `ahead` of the next iteration's Progress

    @property
    def origin(self) -> Point:
        return self._origin

    def _set_origin(self, point: Point) -> None:
        self._origin = point

    @property
    def current(self) -> Progress | None:
        """A peek from inside a training loop gives way to the loop."""
        latest, earlier = self._latest, self._earlier
        if latest and earlier and earlier.is_open and not latest.is_open:
            return earlier if latest.count < min(earlier.count, PEEK + 1) else latest
        return latest

    @property
    def position(self) -> Point:
        """The place after the last batch that the trainer has had."""
        current = self.current
        if not current or not current.count:
            return self.origin
        point = current.recent[-1 - min(current.ahead, current.count)]
        return self.origin if point.rolled and not point.lap and not current.ahead else point

    @property
    def epoch(self) -> int:
        """The epoch of the next batch: of the loop that is under way, or else of the next one."""
        return (self.position if self.current and self.current.is_open else self.origin).epoch

    def has_reached(self, point: Point) -> bool:
        """Tells whether some iteration has handed over the batch that lies before a point."""
        return self._reached.get(point.epoch - point.rolled, 0) >= (PAST_THE_END if point.rolled else point.step)

    @property
    def epoch_start(self) -> Point:
        """Where the iteration entered the epoch that the position is in."""
        current, position = self.current, self.position
        is_inside = current and current.count and current.in_epoch_from.epoch == position.epoch and position.step
        return current.in_epoch_from if current and is_inside else position

    def after(self, batches: int) -> Point:
        """Returns the point after so many batches of the latest iteration."""
        current = self.current or Progress(self.origin, 0, 0)
        if not 0 <= (back := current.count - batches) < len(current.recent):
            least = current.count + 1 - len(current.recent)
            raise InputError(f"after= must be from {least} to {current.count}, the batches handed over, not {batches}")
        return current.recent[-1 - back]

    def move(self, point: Point) -> None:
        """Sets where the next iteration starts. One that is under way no longer counts."""
        self._set_origin(point)
        self._latest, self._earlier, self._moves = None, None, self._moves + 1
        self._reached = {}

    def load(self, point: Point) -> None:
        self.move(point)
        self.loaded, self.is_chosen, self.was_chosen = point, True, True

    def set_epoch(self, epoch: int) -> None:
        self.go_to(epoch)
        self.is_chosen = self.was_chosen = True

    def go_to(self, epoch: int) -> None:
        """Keeps the place in the epoch that a state was saved in, even if that is its very end."""
        origin, current = self.origin, self.current
        if epoch != origin.epoch:
            is_spent = self.is_chosen and origin == self.loaded and origin.rolled and epoch == origin.epoch - 1
            origin = Point(origin.dataset, epoch, PAST_THE_END if is_spent else 0)
        if current and current.is_open and current.recent[-1].epoch == epoch:
            self._set_origin(origin)  # the loop may go on, and then still counts
        else:
            self.move(origin)

    def begin(self) -> Progress:
        progress = Progress(self.origin, self._moves, self.ahead)
        self._latest, self._earlier, self.is_chosen, self.ahead = progress, self.current, False, 0
        return progress

    def hand(self, progress: Progress, point: Point) -> None:
        """Notes that an iteration has handed over the batch that lies before a point."""
        is_first = progress.recent[-1] is progress.in_epoch_from
        if not self.has_reached(point):
            self._reached[point.epoch - point.rolled] = PAST_THE_END if point.rolled else point.step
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
        return Cursor(self.origin, self._shuffled, self.num_epochs)
