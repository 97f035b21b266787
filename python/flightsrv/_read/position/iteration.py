"""One pass over a reader."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ..._call_stack import keras_is_building
from ..._errors import Error
from .cursor import MAX_PEEK, Position, Progress, Step

if TYPE_CHECKING:
    from ..feed import Feed


class Iteration(Iterator[Any]):
    """Hands batches to the trainer, and records each in the cursor.

    It starts at its first `next`, because Lightning calls `iter` before it sets the epoch.
    """

    def __init__(self, feed: "Feed", steps_from: Callable[[Position], Iterator[Step]]) -> None:
        self._feed, self._steps_from, self._cursor = feed, steps_from, feed.cursor
        self._progress: Progress | None = None
        self._steps: Iterator[Step] | None = None
        self._is_closed = False
        self._has_ended = False  # its last batch has been handed over
        self._lock = threading.Lock()

    def __del__(self) -> None:
        if self._progress:
            self._progress.is_open = False

    def __next__(self) -> Any:
        return self._next_step().batch

    def _next_step(self) -> Step:
        with self._lock:
            try:
                step = self._take()
            except BaseException:
                self.close()
                raise
            if step is None:
                self._finish()
                raise StopIteration
            self._hand_over(step.after)
            return step

    def _take(self) -> Step | None:
        if self._progress is None and not self._is_closed:
            self._start()
        steps, progress = self._steps, self._progress
        if steps is None or progress is None or self._is_closed:
            return None
        if (step := next(steps, None)) is not None:
            if step.mismatch or step.last:
                self._feed.warn_about(step)
            # Skip this for a peek, because one rank may peek alone.
            if progress.count == MAX_PEEK or (progress.count < MAX_PEEK and step.after == self._end):
                self._feed.compare_epochs(progress.start)
        return step

    def _start(self) -> None:
        self._feed.sync_shard()
        self._feed.check_replicas()
        if keras_is_building():
            self._cursor = self._cursor.for_peek()
        self._progress = self._cursor.begin()
        self._end = self._feed.epochs.end(self._progress.start)
        self._steps = self._steps_from(self._progress.start)

    def _finish(self) -> None:
        """Ends the iteration. It raises if the steps ended early, as they do when another thread closes them."""
        progress = self._progress
        was_interrupted = self._is_closed or progress is None or progress.recent[-1] is not progress.epoch_start
        self.close()
        if not self._has_ended:
            if was_interrupted or self._end is None:
                raise Error(
                    "this iteration was closed, or has failed; start another, from state_dict() to lose nothing"
                )
            self._hand_over(self._end)  # the last epoch was empty
        if progress:
            progress.ahead = 0

    def _hand_over(self, position: Position) -> None:
        assert self._progress is not None
        self._has_ended = position.ends_epoch and position == self._end
        self._cursor.hand_over(self._progress, position)

    def close(self) -> None:
        self._is_closed, steps, self._steps = True, self._steps, None
        if self._progress:
            self._progress.is_open = False
        with suppress(ValueError):  # another thread is running the generator, and will drop it
            getattr(steps, "close", lambda: None)()
