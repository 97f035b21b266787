"""Times a loader, in its own process."""

import time
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bench.arrays import Batch
from bench.contenders.contender import Contender, Layout, Setting

SAMPLED_ROWS = 32  # of an epoch; few, since copying them is timed


@dataclass(frozen=True)
class Turn:
    """Asks a loader to read on until its epoch ends, or for `seconds` after the first batch that it gives."""

    layout: Layout
    seconds: float
    work: float = 0  # seconds of sleep after each batch, as if waiting for a GPU


@dataclass
class Delivery:
    """What a loader gave in one turn."""

    ids: list[Any] = field(default_factory=list)  # of each batch
    sample: list[dict[str, Any]] = field(default_factory=list)  # whole rows
    waits: list[float] = field(default_factory=list)  # for each batch but the first, if there was work
    first_batch_at: float = 0  # by time.monotonic
    seconds: float = 0
    cpu_seconds: float = 0  # of this process alone
    ended_epoch: bool = False

    @property
    def rows(self) -> int:
        return sum(map(len, self.ids))


class Trainer:
    """Keeps only copies and drops each batch, as a trainer does, so that a loader can reuse its memory."""

    def __init__(self, contender: Contender, setting: Setting) -> None:
        self.loader = contender.open(setting)
        self.stride = max(1, setting.workload.batches // SAMPLED_ROWS)
        self.epoch, self.layout = -1, "plain"
        self.steps: Iterator[tuple[int, Batch]] | None = None

    def __call__(self, turn: Turn) -> Delivery:
        given, counts, clock = Delivery(), [], time.monotonic
        cpu, began = time.process_time(), clock()
        if self.steps is None or turn.layout != self.layout:
            self.epoch, self.layout = self.epoch + 1, turn.layout
            self.steps = enumerate(self.loader(self.epoch, turn.layout))
        asked = deadline = 0.0
        for step, batch in self.steps:
            now = clock()
            if not deadline:
                given.first_batch_at, deadline = now, now + turn.seconds
            elif turn.work:
                given.waits.append(now - asked)
            given.ids.append(np.asarray(batch["id"]).copy())
            if turn.layout == "packed":
                counts.append(batch["id_length"].copy())
            if step % self.stride == 0:
                row = step % len(given.ids[-1])
                given.sample.append({name: copy(cell(column, row)) for name, column in batch.items()})
            if now >= deadline:
                break
            if turn.work:
                time.sleep(turn.work)
                asked = clock()
        else:
            self.steps, given.ended_epoch = None, True
        given.seconds, given.cpu_seconds = clock() - began, time.process_time() - cpu
        if counts:
            given.ids = [ids[np.arange(ids.shape[1]) < n[:, None]] for ids, n in zip(given.ids, counts, strict=True)]
        return given


def cell(column: Any, row: int) -> Any:
    if hasattr(column, "offsets"):
        return column.values[column.offsets[row] : column.offsets[row + 1]]
    return np.asarray(column)[row]
