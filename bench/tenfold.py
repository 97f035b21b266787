"""Compares a workload with one of ten times the rows: the rate, the server's memory, and the time to resume."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

import flightsrv
from bench import report
from bench.memory import allocated_mib, sampling
from bench.servers import BINARY, connect, launch, upload
from bench.workloads import DATA, Workload

RATE_TARGET, MEMORY_TARGET, RESUME_TARGET = 0.7, 1, 1.5
TABULAR_RATE_TARGET = 0.6  # its rows are so short that a larger table costs more for each
FIRST_BATCHES = 10  # in each round, since one takes only milliseconds


@dataclass
class Trial:
    """One size, on a server of its own, and what has been measured of it."""

    workload: Workload
    data: flightsrv.Converter
    pid: int
    rates: list[float] = field(default_factory=list)
    peaks: list[float] = field(default_factory=list)
    starts: list[float] = field(default_factory=list)
    resumes: list[float] = field(default_factory=list)
    state: dict[str, Any] = field(default_factory=dict)
    first_ids: Any = None
    resumed_ids: Any = None

    def reader(self, epoch: int, **options: Any) -> flightsrv.Reader:
        return self.data.make_reader(batch_size=self.workload.batch_size, epoch=epoch, **options)

    def warm_up(self) -> None:
        """Reads an epoch, and keeps the state at 90% and the ids with which a start and a resume must begin."""
        reader = self.reader(0)
        step, batches = len(reader) * 9 // 10, (batch["id"].copy() for batch in reader)
        ids = list(islice(batches, step))
        self.state = reader.state_dict()
        ids += batches
        self.workload.check_epoch(ids)
        self.first_ids, self.resumed_ids = ids[0], ids[step]

    def time_leg(self, epoch: int, leg: int = 0, legs: int = 1) -> list[Any]:
        """Reads one in every `legs` batches of an epoch, and returns their ids."""
        with sampling(lambda: allocated_mib(self.pid), 0.01) as mib:
            began = time.perf_counter()
            ids = [batch["id"].copy() for batch in self.reader(epoch, batches={"start": leg, "stride": legs})]
            seconds = time.perf_counter() - began
        self.rates.append(sum(map(len, ids)) / seconds)
        self.peaks.append(max(mib))
        return ids

    def time_first_batches(self) -> None:
        self.starts.append(self.first_batch(None, self.first_ids))
        self.resumes.append(self.first_batch(self.state, self.resumed_ids))

    def first_batch(self, state: dict[str, Any] | None, expected: Any) -> float:
        """Returns the milliseconds from asking for a reader to holding its first batch."""
        time.sleep(0.02)  # lets the server finish with the last stream, which was abandoned
        began = time.perf_counter()
        with self.reader(0) as reader:
            if state is not None:
                reader.load_state_dict(state)
            batches = iter(reader)  # held, so that closing it is not timed
            ids = next(batches)["id"]
            seconds = time.perf_counter() - began
            if not np.array_equal(ids, expected):
                raise RuntimeError(f"{self.workload.name}: a reader began with the wrong batch")
        return seconds * 1000


@contextmanager
def prepared(workload: Workload) -> Iterator[Trial]:
    with tempfile.TemporaryDirectory(dir=DATA) as folder, tempfile.TemporaryDirectory() as sockets:
        serve = [
            BINARY,
            "serve",
            "--cache",
            f"{folder}/cache",
            "--disk-dir",
            folder,
            "--listen",
            f"unix:{sockets}/socket",
        ]
        with connect(*serve[:-1], "127.0.0.1:0") as client:  # another server, so that converting is not in the peak
            upload(client, workload)
        with launch(*serve) as (uri, pid):
            # Or a large table's copy by rows might still be written during the rounds.
            subprocess.run([BINARY, "preload", workload.name, "--server", uri], capture_output=True, check=True)
            trial = Trial(workload, flightsrv.open(workload.name, server=uri), pid)
            trial.warm_up()
            yield trial


def measure(workload: Workload, rounds: int) -> None:
    with prepared(workload) as small, prepared(replace(workload, rows=10 * workload.rows)) as large:
        os.sync()  # or the first rounds would share the machine with the writing of the datasets
        ids = []
        for at in range(rounds):
            small.workload.check_epoch(small.time_leg(1 + at))
            ids += large.time_leg(1, at, rounds)  # a whole epoch in each round would take minutes
        large.workload.check_epoch(ids)
        for _ in range(rounds * FIRST_BATCHES):
            small.time_first_batches()
            large.time_first_batches()
    for trial in (small, large):
        print(f"{workload.name} with {trial.workload.rows:,} rows, through make_reader")
        report.line("rate", report.spread(trial.rates))
        report.line("the server's peak allocated memory", report.spread(trial.peaks, "MiB", 1))
        report.line("first batch, starting", report.spread(trial.starts, "ms", 2))
        report.line("first batch, resuming at 90%", report.spread(trial.resumes, "ms", 2))
        report.ratio("resuming against starting", trial.resumes, trial.starts, RESUME_TARGET, at_most=True)
    print(f"{workload.name}, ten times the rows against one")
    report.ratio("rate", large.rates, small.rates, TABULAR_RATE_TARGET if workload.name == "tabular" else RATE_TARGET)
    if all(small.peaks):  # measured only on Linux
        report.ratio("peak allocated memory", large.peaks, small.peaks, MEMORY_TARGET, at_most=True)
    report.ratio("time to resume", large.resumes, small.resumes, RESUME_TARGET, at_most=True)
