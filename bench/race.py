"""Gives loaders turns in rounds, and checks all that they deliver."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import mean, median

import pyarrow.parquet as pq

from bench.audit import FULL_MIXING, Audit
from bench.contenders.contender import Layout
from bench.delivery import Delivery, Turn
from bench.entrant import Entrant

WARM_UP_EPOCHS, WARM_UP_SECONDS = 3, 2  # the warm-up stops at an epoch that takes longer
TURN_SECONDS = 0.3


@dataclass
class Result:
    """What was measured of one loader after its warm-up."""

    epoch_rates: list[float] = field(default_factory=list)
    waits: list[float] = field(default_factory=list)
    rows: int = 0
    seconds: float = 0
    cpu_seconds: float = 0
    gigabytes: float = 0  # of the table, as Arrow holds it
    mixing: float = 0
    epoch_seconds: float | None = None  # so far; None if the epoch began before the rounds

    def add(self, given: Delivery, epoch_rows: int) -> None:
        self.rows += given.rows
        self.seconds += given.seconds
        self.cpu_seconds += given.cpu_seconds
        self.waits += given.waits
        if self.epoch_seconds is not None:
            self.epoch_seconds += given.seconds
        if given.ended_epoch:
            self.epoch_rates += [epoch_rows / self.epoch_seconds] if self.epoch_seconds else []
            self.epoch_seconds = 0

    @property
    def rate(self) -> float:
        """The median of whole epochs, or for a loader that read none, the rate of all its turns together."""
        return median(self.epoch_rates) if self.epoch_rates else self.rows / self.seconds

    @property
    def cpu_per_gigabyte(self) -> float:
        return self.cpu_seconds / self.gigabytes


class Race:
    """Loaders of one workload, which have not yet read in this layout."""

    def __init__(self, entrants: Sequence[Entrant], layout: Layout = "plain") -> None:
        self.entrants, self.layout, self.workload = entrants, layout, entrants[0].setting.workload
        source = pq.read_table(self.workload.file())
        self.row_bytes = source.nbytes / len(source)
        self.audits = {entrant.contender.key: Audit(self.workload, source, layout) for entrant in entrants}

    def take(self, entrant: Entrant, seconds: float, work: float = 0) -> Delivery:
        given = entrant.take(Turn(self.layout, seconds, work))
        self.check(entrant, given)
        return given

    def check(self, entrant: Entrant, given: Delivery) -> None:
        try:
            self.audits[entrant.contender.key].add(given)
        except RuntimeError as error:
            raise RuntimeError(f"{entrant.worker.name}: {error}") from None

    def warm_up(self) -> None:
        for entrant in self.entrants:
            self.take(entrant, 0)  # waits for it to open, which would slow the others' warm-up
        for entrant in self.entrants:
            for _ in range(WARM_UP_EPOCHS):
                if not self.take(entrant, WARM_UP_SECONDS).ended_epoch:
                    break
        os.sync()  # or the first rounds would share the machine with the writing of the copies

    def run(self, rounds: int, seconds: float = TURN_SECONDS, work: float = 0) -> dict[str, Result]:
        """Returns results by the loaders' keys. A loader whose turns take over twice their time skips rounds."""
        results = {key: Result(epoch_seconds=None if audit.sizes else 0) for key, audit in self.audits.items()}
        pairs = list(zip(self.entrants, results.values(), strict=True))
        for entrant, result in pairs:
            result.cpu_seconds -= entrant.children_cpu_seconds()
        for at in range(rounds):
            for entrant, result in pairs:
                if result.seconds <= 2 * seconds * at or not result.rows:
                    result.add(self.take(entrant, seconds, work), self.workload.rows)
        for entrant, result in pairs:
            result.cpu_seconds += entrant.children_cpu_seconds()
            result.gigabytes = result.rows * self.row_bytes / 1e9
            audit = self.audits[entrant.contender.key]
            result.mixing = mean(audit.mixings)
            if entrant.contender.shuffles_all and result.mixing < FULL_MIXING:
                raise RuntimeError(f"{entrant.worker.name}: the batches are not drawn from the whole dataset")
            if entrant.missed_shared_memory(audit.ended_batches):
                raise RuntimeError(f"{entrant.worker.name}: some batches did not come through shared memory")
        return results
