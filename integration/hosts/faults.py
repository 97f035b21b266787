"""The kinds of fault, and seeded schedules of them."""

import itertools
import math
import random
import signal
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass

from .cluster import RANKS, REPLICAS, Cluster, Service
from .job import Job

KINDS = [
    *(f"{verb} replica" for verb in ("kill", "drain", "freeze", "cut", "isolate", "delay")),
    *(f"{verb} rank" for verb in ("kill", "freeze", "cut", "delay")),
    *(f"{verb} store" for verb in ("kill", "cut", "delay")),
    "resize job",
]
DELAY_MS = 25  # in each direction
LONGEST_SECONDS = 70


@dataclass(frozen=True)
class Fault:
    kind: str
    number: int  # of the replica or the rank, or the job's new size
    seconds: float

    def __str__(self) -> str:
        what = {"store": self.kind, "job": f"resize job to {self.number}"}.get(
            self.target, f"{self.kind} {self.number}"
        )
        return f"{what} for {self.seconds:.0f} s" if self.seconds else what

    @property
    def target(self) -> str:
        return self.kind.split()[1]

    def inflict(self, cluster: Cluster, job: Job) -> None:
        with self._condition(cluster, job):
            time.sleep(self.seconds)

    def _condition(self, cluster: Cluster, job: Job) -> AbstractContextManager:
        if self.kind == "resize job":
            return nullcontext(job.resize(self.number))
        if self.kind == "kill rank":
            return nullcontext(job.kill(self.number))
        victim = {"replica": cluster.replicas, "rank": job.ranks, "store": [cluster.store]}[self.target][self.number]
        return {
            "kill": lambda: stopped(victim, signal.SIGKILL),
            "drain": lambda: stopped(victim, signal.SIGTERM),
            "freeze": victim.frozen,
            "cut": lambda: cluster.network.cut(victim.host),
            "isolate": lambda: cluster.network.cut(victim.host, cluster.store.host),  # ranks still reach it
            "delay": lambda: cluster.network.delay(victim.host, DELAY_MS),
        }[self.kind.split()[0]]()


@contextmanager
def stopped(service: Service, number: int) -> Iterator[None]:
    if (status := service.stop(number)) and number == signal.SIGTERM:
        raise service.failure(f"exited with {status} when it was drained")
    yield
    service.start()


class Schedule:
    """Gives rounds of faults. Those of one round start together. Replica 0 and rank 0 are never ended."""

    def __init__(self, seed: int) -> None:
        self._rng, self._size = random.Random(seed), RANKS

    def draw(self, kind: str, seconds: float) -> Fault:
        verb, target = kind.split()
        if target == "job":
            self._size = self._rng.randrange(3, RANKS) if self._size == RANKS else RANKS
            return Fault(kind, self._size, 0)
        count = {"replica": REPLICAS, "rank": self._size, "store": 1}[target]
        number = self._rng.randrange(verb in ("kill", "drain") and count > 1, count)
        return Fault(kind, number, 0 if kind == "kill rank" else seconds)

    def short(self) -> Iterator[list[Fault]]:
        """Has each kind once, and a resize back. The replica freezes for long enough that its ranks leave it."""
        others = [kind for kind in [*KINDS, "resize job"] if kind != "freeze replica"]
        yield [self.draw("freeze replica", 18)]
        for kind in self._rng.sample(others, len(others)):
            yield [self.draw(kind, 3)]

    def endless(self) -> Iterator[list[Fault]]:
        """Has each kind in turn, and after every fourth two faults at once."""
        deck = (kind for _ in itertools.count() for kind in self._rng.sample(KINDS, len(KINDS)))
        for i, kind in enumerate(deck, 1):
            yield [self.draw(kind, self._seconds())]
            if i % 4 == 0:
                targets = self._rng.sample(["replica", "store", self._rng.choice(["rank", "job"])], 2)
                kinds = [self._rng.choice([kind for kind in KINDS if kind.endswith(target)]) for target in targets]
                yield [self.draw(kind, self._seconds()) for kind in kinds]

    def _seconds(self) -> float:
        return math.exp(self._rng.uniform(math.log(2), math.log(LONGEST_SECONDS)))
