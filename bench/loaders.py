"""Times a shuffled epoch of NumPy batches from make_reader, from its peers, and from a table in the trainer's RAM."""

import json
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import pyarrow.parquet as pq

from bench import chart, delivery, report, worker
from bench.contenders import (
    CONTENDERS,
    HUGGING_FACE,
    LANCE,
    NUMPY,
    OURS,
    PYARROW,
    TUNED_NUMPY,
    TUNED_PYARROW,
    Setting,
    Turn,
)
from bench.servers import BINARY, launch, warm
from bench.workloads import DATA, Workload

PEER_TARGETS: dict[str, float] = {"dense": 8, "tabular": 8, "tokens": 5, "jpegs": 2}
RAM_TARGETS: dict[str, float] = {"dense": 0.7, "tabular": 2.5, "tokens": 2}
RIVALS = [
    ((HUGGING_FACE, LANCE), PEER_TARGETS),
    ((PYARROW, NUMPY), RAM_TARGETS),
    ((PYARROW, NUMPY, TUNED_PYARROW, TUNED_NUMPY), RAM_TARGETS),
]

# For the workloads that can be had in two forms, whether each is the ragged one.
LAYOUTS = {
    "tokens": {"tokens, padded": False, "tokens, ragged": True},
    "jpegs": {"jpegs, as bytes objects": False, "jpegs, ragged": True},
}

# These would take most of the run, so they read a single epoch, one leg of it in each round.
SLOW = {("tabular", HUGGING_FACE), ("tabular", LANCE), ("tokens", LANCE)}
WARM_UP_LEGS = 50

Workers = dict[str, Callable[[Turn], delivery.Delivery]]
Rates = dict[str, list[float]]  # by contender


@contextmanager
def line_up(workload: Workload) -> Iterator[tuple[Workers, Path]]:
    """Yields the contenders, and the server's log."""
    # An array of `bytes` objects is indexed without reading one, so NumPy has no rate on jpegs.
    names = [name for name in CONTENDERS if workload.name != "jpegs" or name not in (NUMPY, TUNED_NUMPY)]
    source = workload.file()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=DATA)))
        socket = Path(stack.enter_context(tempfile.TemporaryDirectory()), "socket")
        warm(source, "--cache", folder / "cache")
        serve = ["serve", f"--cache={folder / 'cache'}", f"--listen=unix:{socket}", "--log-format=json"]
        uri, _ = stack.enter_context(launch(BINARY, *serve, log=stack.enter_context((folder / "log").open("w"))))
        setting = Setting(workload, source, folder, uri)
        yield {name: stack.enter_context(worker.start(name, setting)) for name in names}, folder / "log"


def race(workload: Workload, workers: Workers, ragged: bool, rounds: int) -> Rates:
    source, slow = pq.read_table(workload.file()), {name for name in workers if (workload.name, name) in SLOW}
    for name, read in workers.items():
        read(Turn(0, ragged, legs=WARM_UP_LEGS if name in slow else 1))
    os.sync()  # or the first rounds would share the machine with the writing of the copies
    rates: Rates = defaultdict(list)
    unchecked: dict[str, list[delivery.Delivery]] = defaultdict(list)
    for at in range(rounds):
        for name, read in workers.items():
            turn = Turn(1, ragged, at, rounds) if name in slow else Turn(1 + at, ragged)
            delivered = read(turn)
            rates[name].append(delivered.rate)
            unchecked[name].append(delivered)
            if turn.leg == turn.legs - 1:
                try:
                    delivery.check(unchecked.pop(name), workload, source, ragged)
                except RuntimeError as error:
                    raise RuntimeError(f"{name} on {workload.name}: {error}") from None
    return rates


def shared_batches(log: Path) -> int:
    """A reader falls back to gRPC silently, so only the server's log shows which was timed."""
    return sum(json.loads(line).get("shared_batches", 0) for line in log.read_text().splitlines())


def show(workload: Workload, title: str, rates: Rates) -> chart.Panel:
    medians = {name: median(found) for name, found in rates.items()}
    print(f"{title}, as NumPy batches")
    for name, found in rates.items():
        lead = f"  {OURS} is {medians[OURS] / medians[name]:.2f}x" * (name != OURS)
        legs = ", a leg of one epoch a round" * ((workload.name, name) in SLOW)
        report.line(name + legs, f"{report.spread(found):<46}{lead}".rstrip())
    verdicts = []
    bests = {max(rivals, key=lambda name: medians.get(name, 0)): targets for rivals, targets in RIVALS}
    for best, targets in bests.items():
        verdict = report.verdict(medians[OURS] / medians[best], targets.get(workload.name))
        report.ratio_line(f"against {best}", verdict)
        verdicts.append(f"Against {best}: {verdict}")
    return chart.Panel(title, medians, verdicts)


def measure(workload: Workload, rounds: int) -> list[chart.Panel]:
    layouts = LAYOUTS.get(workload.name, {workload.name: False})
    with line_up(workload) as (workers, log):
        panels = [show(workload, title, race(workload, workers, ragged, rounds)) for title, ragged in layouts.items()]
        if sys.platform == "linux" and shared_batches(log) < workload.batches * (1 + rounds) * len(layouts):
            raise RuntimeError(f"{workload.name}: some of {OURS}'s batches did not come through shared memory")
    return panels
