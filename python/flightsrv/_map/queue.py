"""Chooses which piece to try next, when other processes may be mapping the same ones."""

import random
from collections import deque
from collections.abc import Callable, Iterator
from typing import Protocol

from .._client import JSON

# After so many pieces in a row that others have, one new list from the server is cheaper than asking for each.
_MAX_MISSES = 64


class PieceQueue:
    """A runner iterates over it, and notes the answer to each piece's claim."""

    def __init__(self, pieces: list[JSON], advance: Callable[[int], object]) -> None:
        self.advance = advance  # counts input rows as done
        self.finished: list[JSON] = []
        self._waiting, self._taken = deque(pieces), list[JSON]()
        self._misses = 0
        self._random = random.SystemRandom()  # ranks often have one seed

    def __iter__(self) -> Iterator[JSON]:
        while self._waiting and not self._is_stale():
            yield self._waiting.popleft()

    def _is_stale(self) -> bool:
        return self._misses >= _MAX_MISSES and len(self._waiting) > _MAX_MISSES

    def note(self, piece: JSON, state: str) -> None:
        (self._taken if state == "taken" else self.finished).append(piece)
        if state == "done":
            self.advance(piece["rows"])
        if state == "granted":
            self._misses = 0
        else:  # the pieces that follow are likely to be that process's too
            self._misses += 1
            self._waiting.rotate(self._random.randrange(len(self._waiting) + 1))

    def retry(self) -> bool:
        """Queues the pieces that others were working on, and returns whether there is any to ask for."""
        if self._is_stale():
            return False
        self._waiting.extend(self._taken)
        self._taken, self._misses = [], 0
        return bool(self._waiting)


class Runner(Protocol):
    """Maps pieces somewhere."""

    def run(self, queue: PieceQueue) -> None: ...

    def close(self) -> None: ...
