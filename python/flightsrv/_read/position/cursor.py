"""A reader's position, as one state machine that the readers of all frameworks drive.

The `position`, which a state saves, is after the last batch that was handed over to the trainer. `next_start` is where
the next iteration starts. These events move it:

    load(position)      to that position
    set_epoch(epoch)    to the start of that epoch, unless it is already in that epoch
    hand_over(…)        to the next epoch, at an epoch's last batch or an iteration's fifth

An iteration that stops before either of those batches is a peek. It does not move `next_start`.
"""

from collections import deque
from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..._client import JSON
from ..._errors import InputError

PAST_THE_END = 2**53  # a step after the end of any epoch
MAX_PEEK = 4  # the most batches in a peek

_REMEMBERED = 256  # positions, for a framework that reads ahead of its trainer


@dataclass(slots=True)
class Position:
    """A position between two batches. It is the same on every shard."""

    dataset: str
    epoch: int
    step: int = 0  # of the next batch
    resume: JSON | None = None
    epochs_done: int = 0  # by this iteration
    ends_epoch: bool = False  # the batch before it was the last of the previous epoch

    @property
    def first_epoch(self) -> int:
        """The epoch in which this iteration began. It differs from `epoch` only if `num_epochs` is above 1."""
        return self.epoch - self.epochs_done


class LastStep(NamedTuple):
    """The rows in an epoch's last step."""

    rows: int  # in this shard's batch
    filler: int  # in all shards together
    genuine: int  # the rows of all shards that are not filler; 0 if there is no filler


class Step(NamedTuple):
    """A batch, and the position after it."""

    after: Position
    batch: Any
    last: LastStep | None = None
    mismatch: str | None = None  # how a transform's output differs from its spec
    next_is_ready: bool = False  # the next batch is in shared memory, and needs no work


Steps = Generator[Step, None, None]


@dataclass
class Progress:
    """What one iteration has handed over."""

    start: Position
    moves: int  # the cursor's number of moves when it began; a later move makes this iteration obsolete
    ahead: int  # how many batches the framework reads ahead of its trainer
    count: int = 0
    is_open: bool = True

    def __post_init__(self) -> None:
        self.recent = deque([self.start], _REMEMBERED)  # its start, and the position after each batch
        self.epoch_start = self.start


class Cursor:
    def __init__(self, start: Position, shuffled: bool, num_epochs: int | None) -> None:
        self.first, self._shuffled, self.num_epochs = start, shuffled, num_epochs
        self._next_start = start
        self._moves = 0
        self._latest: Progress | None = None
        self._earlier: Progress | None = None  # the iteration before the latest, which may still be open
        self._reached: dict[int, int] = {}  # by epoch, the furthest step that was handed over since the last move
        self.loaded: Position | None = None
        self.is_chosen = False  # `load` or `set_epoch` has set next_start since the last iteration began
        self.was_chosen = False  # either has ever been called
        self.ahead = 0  # the `ahead` of the next iteration's Progress

    @property
    def next_start(self) -> Position:
        return self._next_start

    def _set_next_start(self, position: Position) -> None:
        self._next_start = position

    @property
    def current(self) -> Progress | None:
        """The latest iteration, unless that was a peek from inside a loop that is still running."""
        latest, earlier = self._latest, self._earlier
        if latest and earlier and earlier.is_open and not latest.is_open:
            return earlier if latest.count < min(earlier.count, MAX_PEEK + 1) else latest
        return latest

    @property
    def position(self) -> Position:
        """The position after the last batch that the trainer has received."""
        current = self.current
        if not current or not current.count:
            return self.next_start
        position = current.recent[-1 - min(current.ahead, current.count)]
        return self.next_start if position.ends_epoch and not position.epochs_done and not current.ahead else position

    @property
    def epoch(self) -> int:
        """The epoch of the next batch, in the running iteration or else in the next one."""
        return (self.position if self.current and self.current.is_open else self.next_start).epoch

    def has_reached(self, position: Position) -> bool:
        """Returns whether any iteration has handed over the batch before a position."""
        step = PAST_THE_END if position.ends_epoch else position.step
        return self._reached.get(position.epoch - position.ends_epoch, 0) >= step

    @property
    def epoch_start(self) -> Position:
        """Where the iteration entered the current epoch."""
        current, at = self.current, self.position
        is_inside = current and current.count and current.epoch_start.epoch == at.epoch and at.step
        return current.epoch_start if current and is_inside else at

    def after(self, batches: int) -> Position:
        """Returns the position after that many batches of the current iteration."""
        current = self.current or Progress(self.next_start, 0, 0)
        if not 0 <= (back := current.count - batches) < len(current.recent):
            least = current.count + 1 - len(current.recent)
            raise InputError(f"after= must be from {least} to {current.count}, the batches handed over, not {batches}")
        return current.recent[-1 - back]

    def move(self, position: Position) -> None:
        """Sets where the next iteration starts, and makes any running one obsolete."""
        self._set_next_start(position)
        self._latest, self._earlier, self._moves = None, None, self._moves + 1
        self._reached = {}

    def load(self, position: Position) -> None:
        self.move(position)
        self.loaded, self.is_chosen, self.was_chosen = position, True, True

    def set_epoch(self, epoch: int) -> None:
        self.go_to(epoch)
        self.is_chosen = self.was_chosen = True

    def go_to(self, epoch: int) -> None:
        """Moves to an epoch. In the epoch of a loaded state, it keeps the position, even if that is the end."""
        start, current = self.next_start, self.current
        if epoch != start.epoch:
            was_finished = self.is_chosen and start == self.loaded and start.ends_epoch and epoch == start.epoch - 1
            start = Position(start.dataset, epoch, PAST_THE_END if was_finished else 0)
        if current and current.is_open and current.recent[-1].epoch == epoch:
            self._set_next_start(start)  # the running loop stays valid
        else:
            self.move(start)

    def begin(self) -> Progress:
        progress = Progress(self.next_start, self._moves, self.ahead)
        self._latest, self._earlier, self.is_chosen, self.ahead = progress, self.current, False, 0
        return progress

    def hand_over(self, progress: Progress, position: Position) -> None:
        """Records that an iteration has handed over the batch before a position."""
        is_first = progress.recent[-1] is progress.epoch_start
        if position.ends_epoch:
            self._reached[position.epoch - 1] = PAST_THE_END
        elif self._reached.get(position.epoch, 0) < position.step:
            self._reached[position.epoch] = position.step
        progress.recent.append(position)
        progress.count += 1
        if position.ends_epoch:
            progress.epoch_start = position
        if progress.moves != self._moves:
            return
        if progress is not self._latest:
            self._latest, self._earlier = progress, None
        if position.ends_epoch or progress.count == MAX_PEEK + 1 or (is_first and progress.count > MAX_PEEK):
            self._set_next_start(self.start_after(position))

    def start_after(self, position: Position) -> Position:
        """Returns where the next iteration starts, if one that is not a peek stops at a position."""
        if position.ends_epoch:
            return replace(position, epochs_done=0)
        return Position(position.dataset, position.epoch + self._shuffled)

    def for_peek(self) -> "Cursor":
        """Returns a separate cursor, for an iteration that must not move this one."""
        return Cursor(self.next_start, self._shuffled, self.num_epochs)


class TrainerEpochs:
    """Maps a framework's epoch numbers to the reader's epochs.

    The numbers count from the reader's first epoch, or from the position that the user or a state has set. They cannot
    be used directly: Accelerate restarts at 0 after a resume, and Lightning may skip one.
    """

    def __init__(self, cursor: Cursor) -> None:
        self._cursor, self._base = cursor, cursor.first.epoch  # the epoch that number 0 stands for
        self.latest: int | None = None
        self.saved: int | None = None  # the latest number when the loaded state was saved

    def follow(self, number: int, limit: int | None = None, ahead: int = 0) -> None:
        """Moves the cursor for the iteration that a framework is about to begin.

        Args:
            number: The framework's number for the iteration.
            limit: If the framework stops each iteration early, how many epochs one touches.
            ahead: How many batches the framework reads ahead of its trainer.
        """
        cursor, is_first, self.latest = self._cursor, self.latest is None, number
        is_endless, cursor.ahead = cursor.num_epochs is None, ahead
        if is_first and is_endless and (current := cursor.current) and current.is_open and current.count == 1:
            current.ahead = 1  # Lightning reads a batch from a loader with no length before it sets the epoch
        epochs = number * (cursor.num_epochs or limit or 1)
        if not (cursor.is_chosen or (is_first and cursor.was_chosen)):
            cursor.go_to(max(self._base + epochs, cursor.next_start.epoch) if is_endless else self._base + epochs)
            return
        is_later = self.saved is not None and number > self.saved
        if limit and is_later and cursor.next_start == cursor.loaded and cursor.next_start.step:
            cursor.load(cursor.start_after(cursor.next_start))  # the state was saved where the framework stopped
        self._base = cursor.next_start.first_epoch - epochs
