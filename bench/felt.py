"""Measures what each loader costs a trainer: the wait for a batch, the CPU, the memory, and a cold start."""

import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from statistics import median
from typing import Any

import numpy as np

from bench import entrant, loaders, memory, report
from bench.contenders import in_ram, ours
from bench.contenders.contender import Contender, Setting
from bench.delivery import Turn
from bench.race import Race, Result
from bench.workloads import Workload

COLD_STARTS, CPU_ROUNDS = 3, 5
STEP_SECONDS, TURN_SECONDS = 0.005, 0.5
RANKS, RANK_SECONDS = 4, 3
WAIT_TARGETS = {"dense": 0.25}  # for flightsrv in PyTorch, against NumPy


def race(pairs: Sequence[tuple[Contender, Setting]], rounds: int, work: float) -> dict[str, Result]:
    with ExitStack() as stack:
        starts = [entrant.start(contender, replace(setting, paced=work > 0)) for contender, setting in pairs]
        racing = Race([stack.enter_context(start) for start in starts])
        racing.warm_up()
        return racing.run(rounds, TURN_SECONDS, work)


def cold_start(contender: Contender, setting: Setting) -> float:
    """Returns the seconds from starting Python to holding the first batch."""
    began = time.monotonic()
    with entrant.start(contender, setting) as started:
        return started.take(Turn("plain", 0)).first_batch_at - began


def memory_of_ranks(contender: Contender, setting: Setting) -> memory.Share:
    """Returns the most that all ranks' processes held together, while each read its shard again and again."""
    with ExitStack() as stack:
        ranks = [
            stack.enter_context(entrant.start(contender, replace(setting, rank=rank, ranks=RANKS)))
            for rank in range(1 if contender.starts_ranks else RANKS)
        ]

        def read(seconds: float) -> list[Any]:
            for rank in ranks:
                rank.worker.send(Turn("plain", seconds))
            return [ids for rank in ranks for ids in rank.worker.receive().ids]

        def share() -> memory.Share:
            return memory.share([process.pid for rank in ranks for process in rank.processes()])

        ids = read(0)  # leaves opening out, since a peak there would depend on how the ranks overlap
        deadline = time.monotonic() + RANK_SECONDS
        with memory.sampling(share, 0.2) as samples:
            ids += read(RANK_SECONDS)
            while (left := deadline - time.monotonic()) > 0:
                read(left)
        if len(np.unique(np.concatenate(ids))) != sum(map(len, ids)):
            raise RuntimeError(f"{contender.name}: two ranks read the same row")
        return max(samples)


def microseconds(result: Result, percentile: int) -> float:
    return float(np.percentile(result.waits, percentile)) * 1e6


def measure(workload: Workload, contenders: Sequence[Contender], rounds: int) -> None:
    print(loaders.versions(contenders), flush=True)
    with ExitStack() as stack:
        pairs = [(one, stack.enter_context(entrant.prepared(one, workload))) for one in contenders]
        print("Timing the CPU and the waits", file=sys.stderr)
        busy, working = race(pairs, min(rounds, CPU_ROUNDS), work=0), race(pairs, rounds, work=STEP_SECONDS)
        print("Timing cold starts", file=sys.stderr)
        starts = [[cold_start(*pair) for pair in pairs] for _ in range(min(rounds, COLD_STARTS))]
        print(f"Measuring the memory of {RANKS} ranks", file=sys.stderr)
        shares = [memory_of_ranks(*pair) for pair in pairs]

    rows = []
    for contender, seconds, share in zip(contenders, zip(*starts, strict=True), shares, strict=True):
        flat_out, stepping = busy[contender.key], working[contender.key]
        figures = [microseconds(stepping, 50), microseconds(stepping, 99)]
        figures += [flat_out.cpu_per_gigabyte, share.allocated_mib, share.mapped_mib, median(seconds)]
        rows.append([contender.name, loaders.shuffle(contender, [flat_out]), *map(report.figure, figures)])
    header = ["Loader", "Shuffles all rows", "Wait for a batch, µs", "Its p99, µs"]
    header += ["CPU seconds for a GB", f"Memory of {RANKS} ranks, MiB", "And mapped files, MiB", "Cold start, seconds"]
    report.table(f"On {workload.name}, with steps of {STEP_SECONDS * 1000:g} ms for the waits", header, rows)
    if {ours.TORCH.key, in_ram.NUMPY.key} <= working.keys():
        print()
        waits = working[ours.TORCH.key].waits, working[in_ram.NUMPY.key].waits
        report.ratio(
            "the wait in PyTorch, against NumPy's indexing", *waits, WAIT_TARGETS.get(workload.name), at_most=True
        )
